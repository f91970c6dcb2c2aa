// Package stored holds what earlier releases stored, in a folder of testdata for
// each. Those files never change: a release that cannot read them has broken its
// users' upgrade.
//
//	etcd.txt           every key that outlives the controllers
//	etcd-passing.txt   keys and fields that came and went during the recording
//	etcd-composed.txt  fields that the recording cannot bring about, after etcd.md
//	agent/             the state folder of n1, with a file in place of each FIFO
package stored

import (
	"fmt"
	"os"
	"strings"
)

// Prefix begins every key of a recording.
const Prefix = "/weft/dev/v1/"

// Key is a line of a file of keys: REVISION KEY VALUE, with the value as a Go string.
type Key struct {
	Revision int64
	// Name is without the Prefix.
	Name  string
	Value []byte
}

// Table returns the first part of the key's name.
func (k Key) Table() string {
	table, _, _ := strings.Cut(k.Name, "/")
	return table
}

func (k Key) String() string { return fmt.Sprintf("%d %s %#q", k.Revision, Prefix+k.Name, k.Value) }

// ReadKeys reads a file of keys. A line that begins with # is a comment.
func ReadKeys(path string) (keys []Key, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		var key Key
		if _, err := fmt.Sscanf(line, "%d "+Prefix+"%s %q", &key.Revision, &key.Name, &key.Value); err != nil {
			return nil, fmt.Errorf("%s: %.80q: %w", path, line, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}
