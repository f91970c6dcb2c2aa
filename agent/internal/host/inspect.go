package host

import (
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// Quotas returns what each identity holds and has been refused.
func (h *Host) Quotas() quota.Report { return h.registry.ledger.Report() }

// Import is one import of a segment.
type Import struct {
	Identity access.Identity
	Writable bool
	// Mapped is false if the agent carries out its operations.
	Mapped bool
}

// Imports lists those that [Entry].Importers counts and the access list still admits,
// in no order. It reports false if no such segment is published.
func (h *Host) Imports(namespace, name string) (imports []Import, published bool) {
	r := h.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.published[key{local.KindSegment, namespace, name}]
	if p == nil {
		return nil, false
	}
	for _, remote := range p.served {
		// One on this host is among its client's, whether or not it is served.
		if remote.identity.Node != r.node && remote.right != access.None {
			imports = append(imports, Import{Identity: remote.identity, Writable: remote.right == access.Write})
		}
	}
	for _, c := range r.clients {
		if c.mapped[p] == 0 {
			continue
		}
		caller := c.caller()
		if right := p.list.Grants(caller); right != access.None {
			mapped := p.memory.descriptorFor(right, caller, p.owner.identity) != nil
			for range c.mapped[p] {
				imports = append(imports, Import{Identity: caller, Writable: right == access.Write, Mapped: mapped})
			}
		}
	}
	return imports, true
}
