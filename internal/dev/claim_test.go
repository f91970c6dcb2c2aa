package dev

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAPrivateFolderIsTrusted(t *testing.T) {
	root := t.TempDir()
	private, open, link := filepath.Join(root, "private"), filepath.Join(root, "open"), filepath.Join(root, "link")
	for _, err := range []error{os.Mkdir(private, 0o755), os.Mkdir(open, 0o755), os.Chmod(open, 0o777), os.Symlink(private, link)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	me := os.Getuid()
	if err := checkPrivate(private, me); err != nil {
		t.Error(err)
	}
	for _, c := range []struct {
		dir  string
		uid  int
		want string
	}{{private, me + 1, "another user"}, {open, me, "only you can write"}, {link, me, "not a folder"}} {
		if err := checkPrivate(c.dir, c.uid); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s as uid %d: got %v, want %q", c.dir, c.uid, err, c.want)
		}
	}
}
