package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
	"github.com/weftfabric/weft/test/stored"
)

func TestAllThatAReleaseStoredIsRead(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("../../../test/stored/testdata/*/etcd*.txt")
	if len(files) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, file := range files {
		keys, err := stored.ReadKeys(file)
		if err != nil || len(keys) == 0 {
			t.Fatalf("%s has %d keys: %v", file, len(keys), err)
		}
		for _, key := range keys {
			if err := readWhole(key); err != nil {
				t.Errorf("%s: %s: %v", file, key.Name, err)
			}
		}
	}
}

// rosterCatcher keeps the one value that a view does not.
type rosterCatcher struct {
	Observer
	roster *weftv1.JoinGroupResponse
}

func (c *rosterCatcher) GroupFormed(roster *weftv1.JoinGroupResponse) { c.roster = roster }

// readWhole puts a key in a view, and fails unless the view then has all of its value.
func readWhole(key stored.Key) error {
	view, catcher := newView(), &rosterCatcher{Observer: noObserver{}}
	if err := view.put(key.Name, key.Value, key.Revision, catcher); err != nil {
		return err
	}
	table, rest, _ := strings.Cut(key.Name, "/")
	first, second, _ := strings.Cut(rest, "/")
	switch table {
	case nodesTable:
		return holds(view.nodes[rest], key.Value)
	case sessionsTable:
		return holds(view.Session(first, second), key.Value)
	case groupsTable:
		return holds(view.groups[rest], key.Value)
	case ackedTable, lastNodeIDKey:
		return holds(view.numbers[key.Name], key.Value)
	case trimmedKey:
		return holds(view.history.trimmed.String(), []byte(strconv.Quote(string(key.Value))))
	case directoryTable:
		if entry := view.Entry(first, second); NameOf(entry) == second {
			return holds(entry, key.Value)
		}
		return errors.New("the entry would now have another key")
	case eventsTable:
		return holds(&weftv1.EventBatch{Events: view.history.batches[0].events}, key.Value)
	case formedTable:
		return holds(catcher.roster, key.Value)
	case replicasTable, electionTable: // They have no value.
		return nil
	}
	if rows, ok := view.tables[table].(interface{ holds(string, []byte) error }); ok {
		return rows.holds(rest, key.Value)
	}
	return errors.New("no table has that name")
}

func (r *rowsOf[V]) holds(key string, data []byte) error { return holds(r.values[key], data) }

// holds fails if a value lacks part of the data that it was read from.
func holds[V any](value V, data []byte) error {
	if message, ok := any(value).(proto.Message); ok {
		return protorange.Range(message.ProtoReflect(), func(at protopath.Values) error {
			if part, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok && len(part.GetUnknown()) > 0 {
				return fmt.Errorf("%v has fields that are no longer known", at.Path)
			}
			return nil
		})
	}
	written, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return contains(written, data)
}

// contains fails unless got is the JSON value want, but for fields that were added.
func contains(got, want json.RawMessage) error {
	gotParts, wantParts := partsOf(got), partsOf(want)
	if len(wantParts) == 0 && !bytes.Equal(got, want) && (gotParts == nil || wantParts == nil) {
		return fmt.Errorf("%s is read as %q", want, got)
	}
	for name, part := range wantParts {
		check := contains
		if name == "config" {
			check = sameConfiguration
		}
		if err := check(gotParts[name], part); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// partsOf returns the fields of an object or the items of an array, and else nil.
func partsOf(value json.RawMessage) (parts map[string]json.RawMessage) {
	var items []json.RawMessage
	if json.Unmarshal(value, &parts) != nil && json.Unmarshal(value, &items) == nil {
		parts = map[string]json.RawMessage{}
		for i, item := range items {
			parts[strconv.Itoa(i)] = item
		}
	}
	return parts
}

// sameConfiguration compares messages, as their maps are encoded in any order.
func sameConfiguration(got, want json.RawMessage) error {
	var messages [2]weftv1.Configuration
	for i, text := range []json.RawMessage{got, want} {
		var data []byte
		if err := errors.Join(json.Unmarshal(text, &data), proto.Unmarshal(data, &messages[i])); err != nil {
			return err
		}
	}
	if !proto.Equal(&messages[0], &messages[1]) {
		return fmt.Errorf("%v is read as %v", &messages[1], &messages[0])
	}
	return holds(&messages[0], nil)
}
