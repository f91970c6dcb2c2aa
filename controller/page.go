package controller

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/controller/internal/store"
)

const (
	defaultPageItems = 500
	maxPageItems     = 1000
	// maxPageBytes keeps a page well under gRPC's default limit of 4 MiB.
	maxPageBytes = 1 << 20
)

// fillPage takes a page of items, and returns the token of its last one and
// whether more follow.
func fillPage[T any, M proto.Message](size int32, items iter.Seq2[T, M]) (page []M, last T, more bool) {
	limit, bytes := int(min(cmp.Or(size, defaultPageItems), maxPageItems)), 0
	for token, item := range items {
		if len(page) == limit || bytes > maxPageBytes {
			return page, last, true
		}
		page, last = append(page, item), token
		bytes += proto.Size(item)
	}
	return page, last, false
}

// listPage is fillPage for a list whose last page has no token.
func listPage[M proto.Message](size int32, items iter.Seq2[string, M]) (page []M, next string) {
	page, last, more := fillPage(size, items)
	if !more {
		return page, ""
	}
	return page, last
}

// sortedFrom returns the keys that are not below first, in order.
func sortedFrom[V any](items iter.Seq2[string, V], first string) []string {
	var keys []string
	for key := range items {
		if key >= first {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// unexpired yields the messages of a table's live records, in order of the ids
// that follow after.
func unexpired[V interface{ expired() bool }, M proto.Message](v *store.View, table *store.Table[V], after string, message func(V, string) M) iter.Seq2[string, M] {
	return func(yield func(string, M) bool) {
		for _, id := range sortedFrom(table.All(v), after+"\x00") {
			if record, _ := table.Get(v, id); !record.expired() && !yield(id, message(record, id)) {
				return
			}
		}
	}
}

// nodeRows is a list that the view keeps as a row of items for each node.
type nodeRows[V any] struct {
	nodes  iter.Seq2[string, store.Node]
	row    func(node string) iter.Seq2[string, V]
	wanted func(node string, item V) bool
}

// wantedOf yields a node's wanted items by key, in no order.
func (r nodeRows[V]) wantedOf(node string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for key, item := range r.row(node) {
			if r.wanted(node, item) && !yield(key, item) {
				return
			}
		}
	}
}

func (r nodeRows[V]) count() (n int32) {
	for node := range r.nodes {
		for range r.wantedOf(node) {
			n++
		}
	}
	return n
}

// after yields in order the (node, key) pairs after the token NODE/KEY. A token
// names a place, not an item, so paging is right while the list changes.
func (r nodeRows[V]) after(token string) iter.Seq2[string, string] {
	firstNode, after, _ := strings.Cut(token, "/")
	return func(yield func(node, key string) bool) {
		for _, node := range sortedFrom(r.nodes, firstNode) {
			first := ""
			if node == firstNode {
				first = after + "\x00"
			}
			for _, key := range sortedFrom(r.wantedOf(node), first) {
				if !yield(node, key) {
					return
				}
			}
		}
	}
}
