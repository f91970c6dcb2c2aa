package peers

import "github.com/weftfabric/weft/internal/pki"

// Credentials returns what this node shows its peers.
func (m *Manager) Credentials() *pki.Credentials { return m.cfg.Credentials }
