// Package names holds the one rule for what nodes, namespaces, segments and
// endpoints may be called. The rule keeps a name safe as part of an etcd key, a
// file name, a URL and a log line.
package names

import (
	"strings"

	"github.com/weftfabric/weft/dataplane/fault"
)

// MaxBytes is the longest name, chosen to fit a Kubernetes node's.
const MaxBytes = 253

// DefaultNamespace is the namespace of every client outside Kubernetes.
const DefaultNamespace = "default"

// Check returns a fault.Invalid error if name cannot be the name of a kind of
// thing, such as "node" or "segment".
func Check(kind, name string) error {
	switch {
	case name == "":
		return fault.New(fault.Invalid, "the %s name is empty: give one", kind)
	case len(name) > MaxBytes:
		return fault.New(fault.Invalid, "the %s name has %d bytes: use at most %d", kind, len(name), MaxBytes)
	case !alphanumeric(rune(name[0])) || strings.ContainsFunc(name, forbidden):
		return fault.New(fault.Invalid, "%q is not a valid %s name: use ASCII letters, digits, '.', '_' and '-', and start with a letter or digit", name, kind)
	}
	return nil
}

// Split parses "[node/]name". The node is empty if the address has none.
func Split(kind, address string) (node, name string, err error) {
	node, name, qualified := strings.Cut(address, "/")
	if !qualified {
		return "", address, Check(kind, address)
	}
	if err := Check("node", node); err != nil {
		return "", "", err
	}
	return node, name, Check(kind, name)
}

func alphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func forbidden(r rune) bool {
	return !alphanumeric(r) && r != '.' && r != '_' && r != '-'
}
