//go:build lab

package chaos

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
)

// usage is what a process could leak.
type usage struct{ descriptors, mappings, heapKiB int }

var (
	anonymous = regexp.MustCompile(`RssAnon:\s+(\d+) kB`)
	shared    = regexp.MustCompile(`.*memfd:.*`)
)

func mappings(pid int) []string {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // none if it has ended
	return shared.FindAllString(string(maps), -1)
}

func (l *lab) usage() map[string]usage {
	all := map[string]usage{}
	for name, victim := range l.victims {
		if strings.HasPrefix(name, "etcd") {
			continue
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", victim.pid()))
		match := anonymous.FindSubmatch(status)
		if match == nil {
			l.t.Fatalf("%s has ended by itself", name)
		}
		heapKiB, _ := strconv.Atoi(string(match[1])) // digits
		all[name] = usage{len(fabrictest.Descriptors(victim.pid())), len(mappings(victim.pid())), heapKiB}
	}
	return all
}

// near leaves room for connections that are made on first use, such as those to
// other replicas and relays, and for garbage that has yet to be collected.
func (u usage) near(baseline usage) bool {
	return u.descriptors <= baseline.descriptors+12 && u.mappings <= baseline.mappings+2 && u.heapKiB <= baseline.heapKiB+48<<10
}

// awaitBaseline waits until no process holds much more than it did, under the
// same load, before the faults.
func (l *lab) awaitBaseline(baseline map[string]usage) {
	deadline := time.Now().Add(fabrictest.Timeout)
	for name, before := range baseline {
		for now := l.usage()[name]; !now.near(before); now = l.usage()[name] {
			if time.Now().After(deadline) {
				pid := l.victims[name].pid()
				l.t.Fatalf("%s went from %+v to %+v; it holds %q and maps\n%s", name, before, now, fabrictest.Descriptors(pid), strings.Join(mappings(pid), "\n"))
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
}
