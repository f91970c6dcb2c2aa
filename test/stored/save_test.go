//go:build record

package stored_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/test/stored"
)

// save writes a release's folder. secrets has a public stand-in for each secret.
func (f fabric) save(folder string, secrets map[string]string) {
	f.Controller.Kill()
	f.Node(1).Kill()
	lasting := f.lastingKeys()
	passing := f.passingKeys(lasting)
	f.requireEveryKind(slices.Concat(lasting, passing))

	text := format(lasting)
	for secret, public := range secrets {
		if !strings.Contains(text, hash(secret)) {
			f.t.Fatal("a secret is not stored as its SHA-256")
		}
		text = strings.ReplaceAll(text, hash(secret), hash(public))
	}
	text = regexp.MustCompile(`"expires":"[^"]*"`).ReplaceAllString(text, `"expires":"2200-01-01T00:00:00Z"`)
	must.OK(f.t, os.Mkdir(folder, 0o755))
	must.OK(f.t, os.WriteFile(folder+"/etcd.txt", []byte(text), 0o644))
	must.OK(f.t, os.WriteFile(folder+"/etcd-passing.txt", []byte(format(passing)), 0o644))
	f.copyFiles(folder+"/agent", f.Node(1).StateDir())
}

func keyOf(kv *mvccpb.KeyValue) stored.Key {
	return stored.Key{Revision: kv.ModRevision, Name: strings.TrimPrefix(string(kv.Key), stored.Prefix), Value: kv.Value}
}

func (f fabric) lastingKeys() (keys []stored.Key) {
	oldestFirst := clientv3.WithSort(clientv3.SortByModRevision, clientv3.SortAscend)
	for _, kv := range must.Get(f.etcd.Get(f.ctx, stored.Prefix, clientv3.WithPrefix(), oldestFirst)).Kvs {
		if kv.Lease == 0 {
			keys = append(keys, keyOf(kv))
		}
	}
	return keys
}

var jsonField = regexp.MustCompile(`"\w+":`)

// passingKeys returns each write in etcd's history that shows a kind of key, or a
// field of one, that neither the lasting keys nor an earlier write did.
func (f fabric) passingKeys(lasting []stored.Key) (keys []stored.Key) {
	seen := map[string]bool{}
	isNew := func(key stored.Key) bool {
		kind, before := key.Table(), len(seen)
		if kind == "config" {
			kind = key.Name
		}
		seen[kind] = true
		for _, field := range jsonField.FindAll(key.Value, -1) {
			seen[kind+string(field)] = true
		}
		return len(seen) > before
	}
	for _, key := range lasting {
		isNew(key)
	}
	end := f.tick()
	for response := range f.etcd.Watch(f.ctx, "", clientv3.WithPrefix(), clientv3.WithRev(1)) {
		must.OK(f.t, response.Err())
		for _, event := range response.Events {
			if event.Kv.ModRevision >= end {
				return keys
			}
			if key := keyOf(event.Kv); event.Type == mvccpb.PUT && bytes.HasPrefix(event.Kv.Key, []byte(stored.Prefix)) && isNew(key) {
				keys = append(keys, key)
			}
		}
	}
	panic(f.ctx.Err())
}

// requireEveryKind fails unless each key in the table of etcd.md has an example.
func (f fabric) requireEveryKind(keys []stored.Key) {
	page := string(must.Get(os.ReadFile("../../api-docs/formats/etcd.md")))
	cells := regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(page, -1)
	if len(cells) == 0 {
		f.t.Fatal("etcd.md has no table of keys")
	}
	for _, kind := range regexp.MustCompile(`[\w/-]+`).FindAllString(strings.Join(cells, " "), -1) {
		pattern := regexp.MustCompile("^" + regexp.MustCompile("[A-Z]+").ReplaceAllString(kind, "[^/]+") + "$")
		if !slices.ContainsFunc(keys, func(key stored.Key) bool { return pattern.MatchString(key.Name) }) {
			f.t.Fatalf("nothing was stored as %s: add a step to TestRecord", kind)
		}
	}
}

func format(keys []stored.Key) string {
	var text strings.Builder
	for _, key := range keys {
		fmt.Fprintln(&text, key)
	}
	return text.String()
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// copyFiles copies what git can carry: no empty folder, and an empty file for a FIFO.
func (f fabric) copyFiles(to, from string) {
	must.OK(f.t, fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		var data []byte
		if entry.Type().IsRegular() {
			data = must.Get(os.ReadFile(filepath.Join(from, path)))
		}
		must.OK(f.t, os.MkdirAll(filepath.Dir(filepath.Join(to, path)), 0o755))
		return os.WriteFile(filepath.Join(to, path), data, 0o644)
	}))
}
