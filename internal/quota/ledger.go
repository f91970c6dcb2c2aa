package quota

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/access"
)

// quietTime is how long after a reported refusal others like it are only counted.
const quietTime = 10 * time.Second

// Key is what quotas are counted by. A group id is no part of it, since a user
// can have several.
type Key struct {
	Node           string
	UID            uint32
	Namespace      string
	ServiceAccount string
}

// KeyOf returns the key of an identity.
func KeyOf(id access.Identity) Key { return Key{id.Node, id.UID, id.Namespace, id.ServiceAccount} }

func (k Key) compare(o Key) int {
	return cmp.Or(cmp.Compare(k.Node, o.Node), cmp.Compare(k.Namespace, o.Namespace), cmp.Compare(k.ServiceAccount, o.ServiceAccount), cmp.Compare(k.UID, o.UID))
}

// Refusal is a refusal that is worth an audit event.
type Refusal struct {
	Who      access.Identity
	Resource Resource
	Reason   *fault.Error
	// Unreported is how many like it there have been since the last report.
	Unreported int
}

// Usage is what one identity holds. Its Rate is the requests that the last
// second's allowance has yet to make up for.
type Usage struct {
	Key
	Used Amounts
}

// Ledger holds the accounts of one agent. It is safe for concurrent use.
type Ledger struct {
	node   string
	config Config
	report func(Refusal)

	mu sync.Mutex
	// used and peers have no entry that is all zero.
	used  map[Key]Amounts
	agent *pool
	peers map[string]*pool
	// paces and complaints outlive what an identity holds, or it could reset them
	// by connecting again. sweep drops those that no longer matter.
	paces      map[Key]*rate.Limiter
	complaints map[complaint]*damper
	swept      time.Time
	// refusals counts them all, and refused those of the identities that it has room for.
	refusals Amounts
	refused  map[Key]Refused
}

type complaint struct {
	Key
	Resource
}

type damper struct {
	reported   time.Time
	unreported int
}

// NewLedger returns the ledger of node's agent. It calls report, which must not
// block, for at most one refusal in ten seconds per resource and local identity
// or other node.
func NewLedger(node string, config Config, machine Machine, report func(Refusal)) *Ledger {
	config = config.withDefaults(machine)
	return &Ledger{
		node: node, config: config, report: report, agent: agentPool(config, machine),
		used: make(map[Key]Amounts), peers: make(map[string]*pool),
		paces: make(map[Key]*rate.Limiter), complaints: make(map[complaint]*damper), refused: make(map[Key]Refused),
	}
}

// Limits returns what each identity may have.
func (l *Ledger) Limits() Amounts { return l.config.Each }

// Usage lists the identities that hold anything, in order.
func (l *Ledger) Usage() []Usage {
	l.mu.Lock()
	all := make([]Usage, 0, len(l.used))
	for key := range l.used {
		all = append(all, Usage{key, l.usedBy(key)})
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b Usage) int { return a.compare(b.Key) })
	return all
}

func (l *Ledger) usedBy(key Key) Amounts {
	used := l.used[key]
	if pace := l.paces[key]; pace != nil {
		used[Rate] = int64(pace.Burst()) - max(0, int64(pace.Tokens()))
	}
	return used
}

// poolsOf returns the pools that key draws on. A new one is not yet in l.peers.
func (l *Ledger) poolsOf(key Key) []*pool {
	if key.Node == l.node {
		return []*pool{l.agent}
	}
	peer := l.peers[key.Node]
	if peer == nil {
		peer = peerPool(l.config, key.Node)
	}
	return []*pool{peer, l.agent}
}

// check says why who may not have more, or returns nil.
func (l *Ledger) check(who access.Identity, more Amounts) (Resource, *fault.Error) {
	key := KeyOf(who)
	held := l.used[key]
	for r := range Resources {
		if limit, about := l.config.Each[r], r.Describe(); more[r] > limit-held[r] {
			return r, fault.New(fault.Limit, "the %s quota of %v is %s, of which %s is in use, so there is no room for %s more: close something, or raise %s",
				about.Name, who, r.format(limit), r.format(held[r]), r.format(more[r]), flagText(about.Flag))
		}
	}
	for _, p := range l.poolsOf(key) {
		if r, refusal := p.check(held, more); refusal != nil {
			return r, refusal
		}
	}
	return 0, nil
}

// book adds amounts to key's account, or with a sign of -1 takes them off.
func (l *Ledger) book(key Key, amounts Amounts, sign int64) {
	used, pools := l.used[key], l.poolsOf(key)
	used.add(amounts, sign)
	if l.used[key] = used; used == (Amounts{}) {
		delete(l.used, key)
	}
	for _, p := range pools {
		p.used.add(pooled(amounts), sign)
	}
	if key.Node != l.node {
		if l.peers[key.Node] = pools[0]; pools[0].used == (Amounts{}) {
			delete(l.peers, key.Node)
		}
	}
}

// refuse reports a refusal unless one like it was lately, and returns it. The
// ledger is not locked.
func (l *Ledger) refuse(who access.Identity, r Resource, reason *fault.Error) error {
	about := complaint{KeyOf(who), r}
	if who.Node != l.node {
		about.Key = Key{Node: who.Node}
	}
	reason = reason.At(l.node)
	l.mu.Lock()
	l.sweep()
	l.countRefusal(KeyOf(who), r, reason)
	last := l.complaints[about]
	if last != nil && time.Since(last.reported) < quietTime {
		last.unreported++
		l.mu.Unlock()
		return reason
	}
	refusal := Refusal{Who: who, Resource: r, Reason: reason}
	if last != nil {
		refusal.Unreported = last.unreported
	}
	l.complaints[about] = &damper{reported: time.Now()}
	l.mu.Unlock()
	l.report(refusal)
	return reason
}

func (l *Ledger) sweep() {
	const forgetTime = time.Hour
	if time.Since(l.swept) < quietTime {
		return
	}
	l.swept = time.Now()
	maps.DeleteFunc(l.paces, func(_ Key, pace *rate.Limiter) bool { return pace.Tokens() >= float64(pace.Burst()) })
	maps.DeleteFunc(l.complaints, func(_ complaint, d *damper) bool { return time.Since(d.reported) > forgetTime })
	maps.DeleteFunc(l.refused, func(_ Key, r Refused) bool { return time.Since(r.At) > forgetTime })
}
