package fabrictest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// BinaryVariable names an environment variable. If that is set, it is the absolute
// path of a weft program to use in place of building one.
const BinaryVariable = "FABRICTEST_WEFT"

// Binary returns the path of the weft program, which is built on first use,
// with the race detector if the test binary has it.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var (
	build = sync.OnceValues(func() (string, error) {
		if path := os.Getenv(BinaryVariable); path != "" {
			return path, nil
		}
		return compile("cmd/weft", Race)
	})
	buildEtcd = sync.OnceValues(func() (string, error) { return compile("controller/controllertest/etcd", false) })
)

// compile builds a program of this module, and returns its path.
func compile(program string, race bool) (string, error) {
	if buildDir == "" {
		return "", errors.New("call fabrictest.Main from TestMain")
	}
	path := filepath.Join(buildDir, filepath.Base(program))
	cmd := exec.Command("go", "build", "-o", path, "-ldflags=-w", fmt.Sprint("-race=", race), "github.com/weftfabric/weft/"+program)
	cgo := "CGO_ENABLED=0"
	if race {
		cgo = "CGO_ENABLED=1"
	}
	cmd.Env = append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", program, err, out)
	}
	return path, nil
}
