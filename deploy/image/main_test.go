package main

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/weftfabric/weft/internal/must"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must.OK(t, err)
	return data
}

func build(t *testing.T, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	must.OK(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o600))
	cmd := exec.Command("go", append(append([]string{"build", "-o", "program"}, flags...), "main.go")...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(dir, "program")
}

func TestPack(t *testing.T) {
	t.Parallel()
	const tag = "example.com/weft:1"
	program := build(t)
	first, second := program+".1.tar", program+".2.tar"
	must.OK(t, pack(program, tag, first))
	must.OK(t, pack(program, tag, second))
	if !bytes.Equal(read(t, first), read(t, second)) {
		t.Error("one program gave two archives")
	}

	ref, err := name.NewTag(tag)
	must.OK(t, err)
	image, err := tarball.ImageFromPath(first, &ref)
	must.OK(t, err)
	config, err := image.ConfigFile()
	must.OK(t, err)
	if config.OS != "linux" || config.Architecture != runtime.GOARCH || strings.Join(config.Config.Entrypoint, " ") != "/weft" {
		t.Errorf("the configuration is %+v", config)
	}
	root := mutate.Extract(image)
	defer root.Close()
	files := tar.NewReader(root)
	header, err := files.Next()
	must.OK(t, err)
	code, err := io.ReadAll(files)
	must.OK(t, err)
	if header.Name != "weft" || header.Mode != 0o755 || !bytes.Equal(code, read(t, program)) {
		t.Errorf("the first file is %+v", header)
	}
}

func TestPackRefuses(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct{ program, tag string }{
		"not a REPOSITORY:TAG": {"main.go", "Weft 1"},
		"not a Linux program":  {"main.go", "weft:1"},
		"shared libraries":     {build(t, "-ldflags=-buildmode=pie"), "weft:1"},
	} {
		if err := pack(c.program, c.tag, filepath.Join(t.TempDir(), "image.tar")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
