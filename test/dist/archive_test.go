//go:build dist

package dist_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/must"
)

var emulators = map[string]string{"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"}

func TestArchives(t *testing.T) {
	t.Parallel()
	if *version == "" || *archives == "" || *arches == "" {
		t.Fatal("flags are missing: run make test-dist")
	}
	sums := newShell(t)
	sums.dir = *archives
	checked := sums.run("sha256sum", "--check", "--strict", "SHA256SUMS")

	for arch := range strings.FieldsSeq(*arches) {
		t.Run(arch, func(t *testing.T) {
			name := "weft-" + *version + "-linux-" + arch
			if !strings.Contains(checked, name+".tar.gz") {
				t.Errorf("SHA256SUMS lacks %s.tar.gz", name)
			}
			s := newShell(t)
			s.run("tar", "-xzf", filepath.Join(*archives, name+".tar.gz"))
			for _, file := range []string{
				"LICENSE", "README.md", "deploy/systemd/weft.sysusers",
				"deploy/systemd/weft-agent.service", "deploy/systemd/agent.env",
				"deploy/systemd/weft-controller.service", "deploy/systemd/controller.env",
			} {
				if got, err := os.ReadFile(s.path(name + "/" + file)); !bytes.Equal(got, must.Get(os.ReadFile("../../"+file))) {
					t.Errorf("the archive's %s is not the checkout's (%v)", file, err)
				}
			}

			weft := s.path(name + "/bin/weft")
			var printed string
			if arch == runtime.GOARCH {
				printed = s.run(weft, "version")
				s.withDev(weft, func() { s.moveFile(weft) })
			} else { // An emulated "weft dev" could not start its children.
				printed = s.run(emulators[arch], weft, "version")
			}
			if !strings.HasPrefix(printed, "weft v"+*version+" ") || !strings.Contains(printed, "linux/"+arch) {
				t.Errorf("weft version printed %q", printed)
			}
		})
	}
}
