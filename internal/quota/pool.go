package quota

import (
	"fmt"

	"github.com/weftfabric/weft/dataplane/fault"
)

// The last 1/reserveShare of a pool is only for identities that would then hold
// at most 1/modestShare of it, so that a few greedy ones cannot shut out the rest.
const (
	reserveShare = 8
	modestShare  = 64
)

// pool is what several identities share.
type pool struct {
	// members completes "the quota of ...".
	members string
	// limits is zero for a resource that the pool does not bound.
	limits   Amounts
	remedies [Resources]string
	used     Amounts
}

func agentPool(c Config, m Machine) *pool {
	return &pool{
		members: "all of the agent's clients together",
		limits:  Amounts{Descriptors: forClients(m.OpenFiles), Mappings: forClients(m.Mappings), Memory: c.TotalMemory},
		remedies: [Resources]string{
			Descriptors: "the agent's limit on open files (ulimit -n)", Mappings: "vm.max_map_count", Memory: flagText(TotalMemoryFlag),
		},
	}
}

// peerPool gives a whole node what one identity may have.
func peerPool(c Config, node string) *pool {
	p := &pool{members: "all clients on node " + node + " together"}
	for _, r := range []Resource{Descriptors, Mappings, Mapped} {
		p.limits[r], p.remedies[r] = c.Each[r], flagText(r.Describe().Flag)
	}
	p.limits[Memory], p.remedies[Memory] = c.PeerMemory, flagText(PeerMemoryFlag)
	return p
}

func flagText(flag string) string { return fmt.Sprintf("weft agent --%s", flag) }

// pooled returns amounts as pools count them: exports are memory too.
func pooled(a Amounts) Amounts {
	a[Memory], a[Exports] = a[Memory]+a[Exports], 0
	return a
}

// check says why an identity that has held may not have more, or returns nil.
func (p *pool) check(held, more Amounts) (Resource, *fault.Error) {
	held, more = pooled(held), pooled(more)
	for r := range Resources {
		limit := p.limits[r]
		if limit == 0 || more[r] == 0 {
			continue
		}
		room := limit - p.used[r]
		if more[r] > limit/modestShare-held[r] {
			room -= limit / reserveShare
		}
		if more[r] > room {
			return r, fault.New(fault.Limit, "the %s quota of %s is %s, of which %s is in use and the last eighth is kept for small users, so there is no room for %s more: close something, or raise %s",
				r.Describe().Name, p.members, r.format(limit), r.format(p.used[r]), r.format(more[r]), p.remedies[r])
		}
	}
	return 0, nil
}

func (a *Amounts) add(b Amounts, sign int64) {
	for r := range Resources {
		a[r] += sign * b[r]
	}
}
