package fabricconfig

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

type request = weftv1.ChangeConfigRequest

func apply(config *weftv1.Configuration) *request {
	return &request{Change: &weftv1.ChangeConfigRequest_Apply{Apply: config}}
}

func applyText(text string) *request { return apply(must(read(text)).Config) }

func remove(name string) *request {
	return &request{Change: &weftv1.ChangeConfigRequest_RemoveNode{RemoveNode: name}}
}

var rollback = &request{Change: &weftv1.ChangeConfigRequest_Rollback{Rollback: &weftv1.Rollback{}}}

// joined is a fabric that a and b have joined by themselves.
func joined() Fabric {
	return Fabric{Enabled: Initial, IDs: map[string]uint32{"a": 1, "b": 2}, LastID: 2, Now: time.Unix(1e9, 0)}
}

// after is the fabric once a controller has stored and enforced a change.
func (f Fabric) after(r *request) Fabric {
	plan := must(f.Plan(r))
	if len(plan.Differences) == 0 {
		return f
	}
	f.Previous, f.Enabled, f.LastID, f.IDs = f.Enabled, &Revision{}, plan.LastID, maps.Clone(f.IDs)
	if err := json.Unmarshal(must(json.Marshal(plan.Next)), f.Enabled); err != nil {
		panic(err)
	}
	maps.DeleteFunc(f.IDs, func(name string, _ uint32) bool { return contains(f.Enabled.gone, name) })
	return f
}

func nowhere(string) []string { return nil }

func TestTheDifferenceNamesWhoIsShutOut(t *testing.T) {
	t.Parallel()
	f := joined().after(applyText("members: [{name: a, relay: true, labels: {zone: x}}]"))
	got := must(f.Plan(applyText("join: listed\nmembers: [{name: c}, {name: a, labels: {zone: y}}]"))).Differences
	want := []string{"~ join: open -> listed", "~ member a label zone: x -> y", "- member a relay", "+ member c: id 3", "! shuts out node b"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestIDsAndRevisions(t *testing.T) {
	t.Parallel()
	f := joined().after(applyText("members: [{name: c, id: 40}, {name: d}]"))
	if id := f.Enabled.Member("d").GetId(); id != 41 || f.LastID != 41 {
		t.Errorf("d has id %d and the last is %d, want 41", id, f.LastID)
	}
	for text, want := range map[string]string{
		"members: [{name: a, id: 9}]":  "node a has id 1, which cannot change",
		"members: [{name: c, id: 9}]":  "node c has id 40, which cannot change",
		"members: [{name: e, id: 2}]":  "node b has id 2",
		"members: [{name: e, id: 40}]": "node c has id 40",
		"revision: 0":                  "made from revision 0, and revision 1 is enabled",
		"revision: 2":                  "made from revision 2, and revision 1 is enabled",
	} {
		if _, err := f.Plan(applyText(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
	if plan, err := f.Plan(applyText("revision: 0\nmembers: [{name: c}, {name: d}]")); err != nil || plan.Next != f.Enabled {
		t.Errorf("a file that was applied is not a no-op the second time: %v", err)
	}
	if _, err := joined().Plan(rollback); !errors.Is(err, ErrNoPrevious) {
		t.Errorf("a rollback of revision 0: %v", err)
	}
	if _, err := f.Plan(remove("typo")); !errors.Is(err, ErrNoSuchNode) {
		t.Errorf("the removal of a stranger: %v", err)
	}
}

func TestARemovalIsUndoneOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	f := joined().after(remove("b"))
	for text, back := range map[string]bool{"members: [{name: a}]": false, "members: [{name: b}]": true, "revision: 1": true} {
		next := f.after(applyText(text)).Enabled
		if (next.Admit("b") == nil) != back || !next.RemovedAt("b").Equal(f.Now) {
			t.Errorf("after %q, b is admitted with %v and was removed at %v", text, next.Admit("b"), next.RemovedAt("b"))
		}
	}
}

// A field that the cookie left out could be changed by nobody.
func TestEveryFieldIsInTheCookie(t *testing.T) {
	t.Parallel()
	config := must(read(sample() + "removed: [x]")).Config
	config.Members[3].Id, config.Members[3].Disabled = 9, true
	config.Links.Rdma = "prefer" // which a file cannot have beside require_encryption
	cookie := func() string { return canonical(proto.CloneOf(config), 1).GetCookie() }
	whole := cookie()
	for _, message := range []proto.Message{config.GetMembers()[3], config.GetPartitions()[0], config.GetLinks(), config} {
		m := message.ProtoReflect()
		for i := range m.Descriptor().Fields().Len() {
			field := m.Descriptor().Fields().Get(i)
			if slices.Contains([]protoreflect.Name{"revision", "cookie"}, field.Name()) {
				continue
			}
			value := proto.Clone(message).ProtoReflect().Get(field)
			if m.Clear(field); cookie() == whole {
				t.Fatalf("%s is not in the sample, or not in the cookie", field.FullName())
			}
			m.Set(field, value)
		}
	}
}

var everyone = []string{"a", "b", "c", "d", "e"}

func drawConfig(t *rapid.T) *weftv1.Configuration {
	config := &weftv1.Configuration{
		Join:       rapid.SampledFrom([]string{"", joinOpen, joinListed}).Draw(t, "join"),
		Partitions: []*weftv1.Partition{{Name: "red"}, {Name: "blue"}},
	}
	for _, name := range rapid.Permutation(everyone).Draw(t, "order") {
		switch kind := rapid.IntRange(0, 6).Draw(t, name); kind {
		case 0:
		case 1:
			config.Removed = append(config.Removed, name)
		default:
			config.Members = append(config.Members, &weftv1.Member{
				Name: name, Disabled: kind == 2, Relay: rapid.Bool().Draw(t, "relay"),
				Partitions: rapid.MapOf(rapid.SampledFrom([]string{"red", "blue", defaultPartition}), rapid.SampledFrom([]string{full, limited})).Draw(t, "partitions"),
			})
		}
	}
	return config
}

// keys is a node's P_Key table: 15 bits of partition, and a top bit for a full member.
func keys(member *weftv1.Member) (table []uint16) {
	for name, membership := range member.GetPartitions() {
		table = append(table, map[string]uint16{"red": 1, "blue": 2, defaultPartition: 0x7fff}[name]|map[string]uint16{full: 0x8000}[membership])
	}
	if table == nil {
		return []uint16{0xffff}
	}
	return table
}

func TestPairsFollowThePKeyRule(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		config := rapid.Custom(drawConfig).Draw(t, "config")
		r := joined().after(apply(config)).Enabled
		listed := index(config, nil, nil).members
		for _, a := range everyone {
			for _, b := range everyone {
				match := slices.ContainsFunc(keys(listed[a]), func(x uint16) bool {
					return slices.ContainsFunc(keys(listed[b]), func(y uint16) bool { return x&0x7fff == y&0x7fff && (x|y)&0x8000 != 0 })
				})
				if want := match && r.Admit(a) == nil && r.Admit(b) == nil; (r.Connect(a, b) == nil) != want {
					t.Fatalf("%s and %s: %v, want allowed to be %v", a, b, r.Connect(a, b), want)
				}
			}
		}
	})
}

func TestAnySequenceOfChanges(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		f, were := joined(), map[string]bool{"a": true, "b": true}
		for _, config := range rapid.SliceOfN(rapid.Custom(drawConfig), 1, 4).Draw(t, "configs") {
			before := f
			f = f.after(apply(config))
			slices.Reverse(config.Members)
			for _, same := range []*weftv1.Configuration{config, must(read(string(must(Format(f.Enabled.Config()))))).Config} {
				if plan := must(f.Plan(apply(same))); len(plan.Differences) > 0 {
					t.Fatalf("the same content differs: %q", plan.Differences)
				}
			}
			if f.Enabled != before.Enabled {
				back := f.after(rollback).Enabled
				for _, a := range everyone {
					if (back.Connect(a, "a") == nil) != (before.Enabled.Connect(a, "a") == nil) {
						t.Fatalf("a rollback leaves %s and a with %v", a, back.Connect(a, "a"))
					}
				}
			}
			part, between := f.Enabled.For("a", nowhere), before.Enabled.Installing(f.Enabled, "a", nowhere)
			ids := map[uint32]bool{}
			for _, name := range everyone {
				was, is := before.id(name), f.id(name)
				if was != 0 && is != 0 && was != is || is != 0 && ids[is] || is > f.LastID {
					t.Fatalf("the id of %s went from %d to %d; others have %v", name, was, is, ids)
				}
				// A name that is free to join and has no id is a stranger again.
				ids[is], were[name] = true, is != 0 || were[name] && f.Enabled.Admit(name) != nil
				shut := contains(part.GetRemoved(), name) || contains(part.GetDisabled(), name)
				if admitted := f.Enabled.Admit(name) == nil; shut && admitted || were[name] && !shut && !admitted {
					t.Fatalf("agents shut %s out: %v; the controller says %v", name, shut, f.Enabled.Admit(name))
				}
				if shut && !contains(between.GetRemoved(), name) && !contains(between.GetDisabled(), name) {
					t.Fatalf("the install does not drop %s", name)
				}
			}
		}
	})
}
