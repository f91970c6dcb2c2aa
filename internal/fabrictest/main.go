// Package fabrictest runs real fabrics for end-to-end tests: the weft binary,
// one process per daemon, and real etcd. A package that uses it calls Main from
// its TestMain. Nothing that it starts can outlive the test binary.
//
// It does not import package weft, so that any package's tests can use it.
package fabrictest

import (
	"errors"
	"fmt"
	"os"
	"testing"
)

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
