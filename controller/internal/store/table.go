package store

import (
	"encoding/json"
	"iter"
	"maps"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

// Table is the keys NAME/KEY, whose values are all of one type. Declare one as a
// package-level variable; every Store then keeps it in its view. Values that it
// returns are shared, and must not be changed.
type Table[V any] struct {
	name   string
	encode func(V) ([]byte, error)
	decode func([]byte) (V, error)
}

// declared makes the rows of each Table, by name. It is written only while
// packages are initialised.
var declared = map[string]func() rows{}

// JSONTable declares a table of values that are stored as JSON.
func JSONTable[V any](name string) *Table[V] {
	return declare(name,
		func(value V) ([]byte, error) { return json.Marshal(value) },
		func(data []byte) (value V, err error) {
			err = json.Unmarshal(data, &value)
			return value, err
		})
}

// ProtoTable declares a table of messages: ProtoTable[weftv1.Entry](name) holds
// values of type *weftv1.Entry.
func ProtoTable[T any, M interface {
	*T
	proto.Message
}](name string) *Table[M] {
	return declare(name,
		func(value M) ([]byte, error) { return proto.Marshal(value) },
		func(data []byte) (M, error) {
			value := M(new(T))
			return value, proto.Unmarshal(data, value)
		})
}

func declare[V any](name string, encode func(V) ([]byte, error), decode func([]byte) (V, error)) *Table[V] {
	if declared[name] != nil {
		panic("store: two tables are named " + name)
	}
	t := &Table[V]{name: name, encode: encode, decode: decode}
	declared[name] = func() rows { return &rowsOf[V]{table: t, values: map[string]V{}, changed: make(chan struct{})} }
	return t
}

// Get returns a value, and whether there is one.
func (t *Table[V]) Get(v *View, key string) (V, bool) {
	value, ok := t.rows(v).values[key]
	return value, ok
}

// All yields the values by key, in no order.
func (t *Table[V]) All(v *View) iter.Seq2[string, V] { return maps.All(t.rows(v).values) }

// Len returns how many All yields.
func (t *Table[V]) Len(v *View) int { return len(t.rows(v).values) }

// Changed returns a channel that is closed at this table's next change, and when
// a new term replaces the view.
func (t *Table[V]) Changed(v *View) <-chan struct{} { return t.rows(v).changed }

// Read is Get for a change that depends on the value, or on there being none. It
// does not show what the change itself has written.
func (t *Table[V]) Read(tx *Txn, key string) (V, bool) {
	tx.depend(t.name + "/" + key)
	return t.Get(tx.view, key)
}

// Put stores a value.
func (t *Table[V]) Put(tx *Txn, key string, value V) {
	data, err := t.encode(value)
	tx.put(t.name+"/"+key, data, err)
}

// PutFor stores a value that is deleted when the term ends.
func (t *Table[V]) PutFor(tx *Txn, term *Term, key string, value V) {
	data, err := t.encode(value)
	tx.put(t.name+"/"+key, data, err, clientv3.WithLease(clientv3.LeaseID(term.Replica)))
}

// Remove deletes a value, if it is there.
func (t *Table[V]) Remove(tx *Txn, key string) {
	tx.depend(t.name + "/" + key)
	if _, stored := tx.view.modified[t.name+"/"+key]; stored {
		tx.remove(t.name + "/" + key)
	}
}

// RemoveSome deletes up to [MaxChanges] values that are stale.
func (t *Table[V]) RemoveSome(tx *Txn, stale func(key string, value V) bool) {
	room := MaxChanges
	for key, value := range t.All(tx.view) {
		if room > 0 && stale(key, value) {
			t.Remove(tx, key)
			room--
		}
	}
}

func (t *Table[V]) rows(v *View) *rowsOf[V] {
	return v.tables[t.name].(*rowsOf[V]) // declare pairs the name with the type.
}

// rows is a Table's part of one View.
type rows interface {
	put(key string, data []byte) error
	remove(key string)
	// announce closes and replaces the channel that Changed returns.
	announce()
}

type rowsOf[V any] struct {
	table   *Table[V]
	values  map[string]V
	changed chan struct{}
}

func (r *rowsOf[V]) put(key string, data []byte) error {
	value, err := r.table.decode(data)
	if err == nil {
		r.values[key] = value
	}
	return err
}

func (r *rowsOf[V]) remove(key string) { delete(r.values, key) }

func (r *rowsOf[V]) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}
