// Package fabricconfig is the fabric's configuration as pure data: its file
// (file.go), its rules (check.go), what a revision allows (revision.go), how one
// follows another (plan.go) and how two differ (diff.go).
package fabricconfig

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/names"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	joinOpen         = "open"
	joinListed       = "listed"
	full             = "full"
	limited          = "limited"
	defaultPartition = "default"

	// maxEncodedBytes leaves room for two revisions in one request to etcd.
	maxEncodedBytes = 384 << 10
	maxMembers      = 10_000
	maxPartitions   = 1024
	maxRemoved      = 4096
	maxRelays       = 64
	// maxID leaves ids for the nodes that join later.
	maxID              = 1 << 30
	maxLabels          = 128
	maxLabelKeyBytes   = 317
	maxLabelValueBytes = 253
	// maxProblems is how many mistakes are reported at once.
	maxProblems = 10
)

// Problems is the error for a configuration that cannot be applied.
type Problems []*weftv1.ConfigProblem

func (p Problems) Error() string {
	var lines []string
	for _, problem := range p {
		lines = append(lines, describe(problem.GetPath(), problem.GetMessage()))
	}
	return strings.Join(lines, "\n")
}

// describe gives a mistake as "members[2].name: cause".
func describe(path []string, message string) string {
	var text strings.Builder
	for _, part := range path {
		if _, err := strconv.ParseUint(part, 10, 32); err == nil {
			fmt.Fprintf(&text, "[%s]", part)
		} else if names.Check("field", part) == nil {
			fmt.Fprintf(&text, ".%s", part)
		} else {
			fmt.Fprintf(&text, "[%.64q]", part)
		}
	}
	if len(path) == 0 {
		return message
	}
	return strings.TrimPrefix(text.String(), ".") + ": " + message
}

func (p *Problems) addf(path []string, format string, args ...any) {
	if len(*p) < maxProblems {
		*p = append(*p, &weftv1.ConfigProblem{Path: path, Message: fmt.Sprintf(format, args...)})
	}
}

func (p *Problems) err() error {
	if len(*p) == 0 {
		return nil
	}
	return *p
}

// item is the path of something within the ith item of a list.
func item(list string, i int, within ...string) []string {
	return append([]string{list, strconv.Itoa(i)}, within...)
}

// Check returns the [Problems] that a configuration has by itself.
func Check(config *weftv1.Configuration) error {
	var p Problems
	if p.checkSize(config); len(p) > 0 {
		return p
	}
	if join := config.GetJoin(); join != "" && join != joinOpen && join != joinListed {
		p.addf([]string{"join"}, "%.64q is not a policy: use open or listed", join)
	}
	p.checkLinks(config.GetLinks())
	partitions := map[string]bool{}
	for i, partition := range config.GetPartitions() {
		p.checkName(item("partitions", i, "name"), "partition", partition.GetName(), partitions)
	}
	partitions[defaultPartition] = true

	members, ids, relays := map[string]bool{}, map[uint32]string{}, 0
	for i, member := range config.GetMembers() {
		p.checkName(item("members", i, "name"), "node", member.GetName(), members)
		switch id := member.GetId(); {
		case id > maxID:
			p.addf(item("members", i, "id"), "%d is too high: use at most %d", id, maxID)
		case id != 0 && ids[id] != "":
			p.addf(item("members", i, "id"), "node %.253q has id %d too: give another, or leave it out", ids[id], id)
		default:
			ids[id] = member.GetName()
		}
		if member.GetRelay() {
			if relays++; relays == maxRelays+1 {
				p.addf(item("members", i, "relay"), "too many relays: allow at most %d", maxRelays)
			}
		}
		p.checkLabels(i, member.GetLabels())
		p.checkMemberships(i, member.GetPartitions(), partitions)
	}

	removed := map[string]bool{}
	for i, name := range config.GetRemoved() {
		p.checkName(item("removed", i), "node", name, removed)
		if members[name] {
			p.addf(item("removed", i), "node %.253q is also under members: delete one of the two", name)
		}
	}
	return p.err()
}

func (p *Problems) checkSize(config *weftv1.Configuration) {
	most := func(field string, n, limit int) {
		if n > limit {
			p.addf([]string{field}, "there are %d: list at most %d", n, limit)
		}
	}
	most("members", len(config.GetMembers()), maxMembers)
	most("partitions", len(config.GetPartitions()), maxPartitions)
	most("removed", len(config.GetRemoved()), maxRemoved)
	if size := proto.Size(config); size > maxEncodedBytes {
		p.addf(nil, "the configuration takes %d KiB, over the limit of %d KiB: move labels to the agents' flags", size>>10, maxEncodedBytes>>10)
	}
}

// checkName also adds the name to those seen.
func (p *Problems) checkName(path []string, kind, name string, seen map[string]bool) {
	if err := names.Check(kind, name); err != nil {
		p.addf(path, "%s", fault.From(err).Message)
	} else if seen[name] {
		p.addf(path, "%s %s is listed twice: delete one", kind, name)
	}
	seen[name] = true
}

func (p *Problems) checkLabels(member int, labels map[string]string) {
	if len(labels) > maxLabels {
		p.addf(item("members", member, "labels"), "there are %d: give at most %d", len(labels), maxLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		switch path := item("members", member, "labels", key); {
		case key == "" || len(key) > maxLabelKeyBytes:
			p.addf(path, "the key has %d bytes: use 1 to %d", len(key), maxLabelKeyBytes)
		case len(labels[key]) > maxLabelValueBytes:
			p.addf(path, "the value has %d bytes: use at most %d", len(labels[key]), maxLabelValueBytes)
		case strings.ContainsFunc(key+labels[key], func(r rune) bool { return !unicode.IsPrint(r) }):
			p.addf(path, "the label has a line break or another character that does not print: delete it")
		}
	}
}

func (p *Problems) checkMemberships(member int, memberships map[string]string, partitions map[string]bool) {
	for _, name := range slices.Sorted(maps.Keys(memberships)) {
		switch path, kind := item("members", member, "partitions", name), memberships[name]; {
		case !partitions[name]:
			p.addf(path, "there is no partition %.253q: list it under partitions", name)
		case kind != full && kind != limited:
			p.addf(path, "%.64q is not a membership: use full or limited", kind)
		}
	}
}
