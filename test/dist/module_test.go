//go:build dist

package dist_test

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/must"
)

const module = "github.com/weftfabric/weft"

func TestModule(t *testing.T) {
	t.Parallel()
	s, commit := serveHead(newShell(t))
	s.with("GOBIN="+s.dir).run("go", "install", module+"/cmd/weft@"+commit)
	weft := s.path("weft")
	if printed := s.run(weft, "version"); !strings.Contains(printed, commit[:12]) {
		t.Errorf("weft version printed %q, want the commit %s", printed, commit[:12])
	}
	example := buildExample(s, commit)
	s.withDev(weft, func() {
		s.moveFile(weft)
		if printed := s.run(example); printed != "hello" {
			t.Errorf("the README's example printed %q", printed)
		}
	})
}

// serveHead returns a shell in which go fetches the module from a clone of the
// checkout, and everything else from the module cache. The clone has no tags, so
// its version names the commit, and no cached copy can be stale.
func serveHead(s shell) (_ shell, commit string) {
	checkout := must.Get(filepath.Abs("../.."))
	s.run("go", "-C", checkout, "mod", "download")
	s.run("git", "clone", "--quiet", "--bare", "--no-tags", checkout, "origin.git")
	forgetModuleAfterwards(s)
	return s.with(
		"GIT_CONFIG_COUNT=3",
		"GIT_CONFIG_KEY_0=url.file://"+s.path("origin.git")+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GIT_CONFIG_KEY_1=protocol.allow", "GIT_CONFIG_VALUE_1=never",
		"GIT_CONFIG_KEY_2=protocol.file.allow", "GIT_CONFIG_VALUE_2=always",
		"GOPRIVATE="+module, "GONOPROXY="+module, "GOPROXY=off", "GOSUMDB=off", "GOWORK=off", "GOFLAGS=-modcacherw",
	), s.run("git", "--git-dir=origin.git", "rev-parse", "HEAD")
}

// forgetModuleAfterwards takes out of the module cache what the test adds of this
// module. A cache of the test's own would have every dependency compiled again.
func forgetModuleAfterwards(s shell) {
	cache := s.run("go", "env", "GOMODCACHE")
	list := func() (paths []string) {
		for _, pattern := range []string{module + "@*", "cache/download/" + module, "cache/download/" + module + "/@v/*"} {
			paths = append(paths, must.Get(filepath.Glob(filepath.Join(cache, pattern)))...)
		}
		for _, info := range must.Get(filepath.Glob(filepath.Join(cache, "cache/vcs/*.info"))) {
			if strings.HasSuffix(string(must.Get(os.ReadFile(info))), module) {
				paths = append(paths, must.Get(filepath.Glob(strings.TrimSuffix(info, ".info")+"*"))...)
			}
		}
		return paths
	}
	before := list()
	s.t.Cleanup(func() {
		for _, path := range list() {
			if slices.Contains(before, path) {
				continue
			}
			if err := os.RemoveAll(path); err != nil {
				s.t.Error(err)
			}
		}
	})
}

// buildExample builds the README's program in a new module, and checks what it links.
func buildExample(s shell, commit string) (program string) {
	t := s.t
	source := regexp.MustCompile("(?s)```go\n(package main\n.*?)```").FindSubmatch(must.Get(os.ReadFile("../../README.md")))
	if source == nil {
		t.Fatal("README.md has no Go program")
	}
	s.dir = must.Get(os.MkdirTemp(s.dir, "example"))
	s.write("main.go", source[1])
	s.run("go", "mod", "init", "example.com/hello")
	s.run("go", "get", module+"@"+commit)
	s.with("CGO_ENABLED=0").run("go", "build", "-o", "hello")

	var linked []string
	for _, dependency := range must.Get(buildinfo.ReadFile(s.path("hello"))).Deps {
		linked = append(linked, dependency.Path)
		if strings.Contains(dependency.Path, "etcd") || strings.Contains(dependency.Path, "k8s.io") {
			t.Errorf("the example links %s", dependency.Path)
		}
	}
	if !slices.Contains(linked, module) {
		t.Errorf("the example links %v, and not %s", linked, module)
	}
	const withC = "{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}"
	if packages := s.with("CGO_ENABLED=1").run("go", "list", "-deps", "-f", withC); packages != "" {
		t.Errorf("where there is a C compiler, the example links C in %s", packages)
	}
	return s.path("hello")
}
