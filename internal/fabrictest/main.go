// Package fabrictest runs real fabrics for end-to-end tests: the weft binary,
// one process per daemon, and real etcd. A package that uses it calls Main from
// its TestMain. Nothing that it starts can outlive the test binary.
//
// It does not import package weft, so that any package's tests can use it.
package fabrictest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Timeout bounds every wait. It is long because only a failing test meets it, even
// in an emulated guest.
const Timeout = 3 * time.Minute

// BinaryVariable names an environment variable. If that is set, it is the absolute
// path of a weft program to use in place of building one.
const BinaryVariable = "FABRICTEST_WEFT"

const (
	roleVariable = "FABRICTEST_ROLE"
	// quickExit spares each process under the race detector a second's sleep.
	quickExit = "GORACE=atexit_sleep_ms=0"
)

// A Role is the main function of a process started by Node.StartRole. It talks
// to the test through its standard input and output. An error makes it exit 1.
type Role func(args []string) error

// Suite describes a test binary.
type Suite struct {
	// Roles are the processes that the binary can be, by name.
	Roles map[string]Role
	// Shared, if set, is a fabric that runs for all the tests: see Shared.
	// WEFT_AGENT then names its n1, so examples attach with no set-up.
	Shared *Options
}

var (
	buildDir string // set by Main
	shared   *Fabric
)

// Main runs the tests, or the role that this process was started as, and exits.
func Main(m *testing.M, suite Suite) {
	var code int
	var err error
	if name := os.Getenv(roleVariable); name == "" {
		code, err = runTests(m, suite)
	} else if role, ok := suite.Roles[name]; ok {
		err = role(os.Args[1:])
	} else {
		err = fmt.Errorf("no role %q: add it to Suite.Roles", name)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M, suite Suite) (code int, err error) {
	if buildDir, err = os.MkdirTemp("", "weft-bin-"); err != nil {
		return 1, err
	}
	defer os.RemoveAll(buildDir)
	if suite.Shared == nil {
		return m.Run(), nil
	}
	if shared, err = New(*suite.Shared); err != nil {
		return 1, err
	}
	if err = os.Setenv("WEFT_AGENT", shared.Nodes[0].Socket); err == nil {
		code = m.Run()
	}
	if code != 0 {
		fmt.Fprint(os.Stderr, shared.Logs())
	}
	return code, errors.Join(err, shared.Close())
}

// Shared returns the fabric of Suite.Shared. Tests must not harm its daemons.
func Shared() *Fabric { return shared }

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

// Context returns a context that ends with the test or after Timeout.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Eventually polls until condition holds. what completes "timed out waiting for".
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

// TempDir is t.TempDir with a path short enough to hold sockets.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "weft-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// crashReport returns the part of a process's log from its first panic or data
// race on, or "".
func crashReport(log string) string {
	for _, mark := range []string{"\nWARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if i := strings.Index("\n"+log, mark); i >= 0 {
			return log[i:]
		}
	}
	return ""
}
