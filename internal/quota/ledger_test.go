package quota

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/access"
)

var roomy = Machine{OpenFiles: 1 << 20, Mappings: 1 << 20}

func user(node string, uid uint32) access.Identity { return access.Identity{Node: node, UID: uid} }

// modelHold is a hold and what it should have.
type modelHold struct {
	*Hold
	who      access.Identity
	has      Amounts
	released bool
}

// sum adds up the holds whose identities pass the filter.
func sum(holds []*modelHold, filter func(access.Identity) bool) (total Amounts) {
	for _, h := range holds {
		if filter(h.who) {
			total.add(h.has, 1)
		}
	}
	return total
}

func TestTheLedgerAgreesWithItsHoldsAndKeepsItsLimits(t *testing.T) {
	const each, peerMemory, totalMemory, files = 100, 128, 256, 192
	identities := []access.Identity{
		user("here", 1), {Node: "here", UID: 1, GID: 7}, user("here", 2), {Node: "here", UID: 1, Namespace: "a"},
		{Node: "here", UID: 1, Namespace: "a", ServiceAccount: "b"}, user("far", 1), user("far", 2), user("further", 1),
	}
	amounts := rapid.Custom(func(t *rapid.T) (a Amounts) {
		for _, r := range []Resource{Names, Descriptors, Memory, Exports} {
			a[r] = rapid.Int64Range(0, 60).Draw(t, r.Describe().Name)
		}
		return a
	})
	rapid.Check(t, func(t *rapid.T) {
		config := Config{Each: Amounts{Names: each, Descriptors: each, Memory: each, Exports: each}, PeerMemory: peerMemory, TotalMemory: totalMemory}
		l := NewLedger("here", config, Machine{OpenFiles: files * 4 / 3, Mappings: 1000}, func(Refusal) {})
		var holds []*modelHold
		for _, who := range identities {
			for range 2 {
				h, _ := l.Account(who).Take(Amounts{})
				holds = append(holds, &modelHold{Hold: h, who: who})
			}
		}
		// within says whether who's own quota holds, and so many eighths of each pool.
		within := func(who access.Identity, more Amounts, eighths int64) bool {
			own := sum(holds, func(id access.Identity) bool { return KeyOf(id) == KeyOf(who) })
			node := sum(holds, func(id access.Identity) bool { return id.Node == who.Node })
			all := sum(holds, func(access.Identity) bool { return true })
			own.add(more, 1)
			node.add(more, 1)
			all.add(more, 1)
			return max(own[Names], own[Descriptors], own[Memory], own[Exports]) <= each &&
				all[Descriptors] <= files*eighths/8 && all[Memory]+all[Exports] <= totalMemory*eighths/8 &&
				(who.Node == "here" || node[Descriptors] <= each*eighths/8 && node[Memory]+node[Exports] <= peerMemory*eighths/8)
		}
		pick := rapid.IntRange(0, len(holds)-1)
		t.Repeat(map[string]func(*rapid.T){
			"grow": func(t *rapid.T) {
				h, more := holds[pick.Draw(t, "hold")], amounts.Draw(t, "more")
				if err := h.Grow(more); err == nil && !h.released {
					h.has.add(more, 1)
				} else if err != nil && (within(h.who, more, 7) || !fault.Has(err, fault.Limit)) {
					t.Fatalf("refused with room to spare, or untyped: %v", err)
				}
			},
			"shrink": func(t *rapid.T) {
				h, less := holds[pick.Draw(t, "hold")], amounts.Draw(t, "less")
				h.Shrink(less)
				for r := range Resources {
					h.has[r] = max(0, h.has[r]-less[r])
				}
			},
			"release": func(t *rapid.T) {
				h := holds[pick.Draw(t, "hold")]
				h.Release()
				h.has, h.released = Amounts{}, true
			},
			"": func(t *rapid.T) {
				for _, who := range identities {
					want := sum(holds, func(id access.Identity) bool { return KeyOf(id) == KeyOf(who) })
					if got := l.Account(who).Used(); got != want || !within(who, Amounts{}, 8) {
						t.Fatalf("%v is charged %v and holds %v, or a limit is passed", who, got, want)
					}
				}
			},
		})
		for _, h := range holds {
			h.Release()
		}
		if len(l.Usage())+len(l.peers) != 0 || l.agent.used != (Amounts{}) {
			t.Fatalf("left over: %v, %v, %v", l.Usage(), l.peers, l.agent.used)
		}
	})
}

func TestGreedyUsersTogetherLeaveDescriptorsForTheAgentAndForASmallUser(t *testing.T) {
	l := NewLedger("here", Config{}, Machine{OpenFiles: 4096, Mappings: 4096}, func(Refusal) {})
	var err error
	taken := 0
	for uid := range uint32(3) {
		for err = nil; err == nil; taken++ {
			_, err = l.Account(user("here", uid)).Take(Amounts{Descriptors: 1})
		}
	}
	if taken > 3072 || !strings.Contains(err.Error(), "ulimit -n") {
		t.Errorf("they took %d of 4096, and then got %v", taken, err)
	}
	if _, err := l.Account(user("here", 9)).Take(Amounts{Descriptors: 40}); err != nil {
		t.Error(err)
	}
}

func TestRefusalsAreDampedPerLocalUserAndPerPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []Refusal
		l := NewLedger("here", Config{}, roomy, func(r Refusal) { reports = append(reports, r) })
		flood := func() {
			for uid := range uint32(100) {
				_, _ = l.Account(user("here", uid%2)).Take(Amounts{Memory: 1 << 62})
				_, _ = l.Account(user("far", uid)).Take(Amounts{Memory: 1 << 62})
			}
		}
		if flood(); len(reports) != 3 {
			t.Fatalf("got %d reports, want one for each local user and one for the peer", len(reports))
		}
		time.Sleep(quietTime)
		if flood(); len(reports) != 6 || reports[3].Unreported != 49 || reports[4].Unreported != 99 {
			t.Errorf("the later reports do not count what was left out: %+v", reports[3:])
		}
	})
}

func TestAFloodIsSlowedAndThenRefusedAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLedger("here", Config{Each: Amounts{Rate: 100}}, roomy, func(Refusal) {})
		began := time.Now()
		for range 300 {
			if err := l.Account(user("here", 1)).Pace(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(began).Round(time.Millisecond); took != 2*time.Second {
			t.Errorf("a second's worth and 200 more took %v", took)
		}
		results := make(chan error)
		for range 50 {
			go func() { results <- l.Account(user("here", 1)).Pace(t.Context()) }()
		}
		synctest.Wait()
		began = time.Now()
		if err := l.Account(user("here", 2)).Pace(t.Context()); err != nil || time.Since(began) != 0 {
			t.Errorf("another user got %v after %v", err, time.Since(began))
		}
		refused := 0
		for range 50 {
			if fault.Has(<-results, fault.Limit) {
				refused++
			}
		}
		if refused < 40 || refused > 41 {
			t.Errorf("%d of 50 were refused, want all but a tenth of a second's worth", refused)
		}
	})
}
