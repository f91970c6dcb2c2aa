package host

import (
	"os"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
)

// openPort returns the agent's side of a port that it is to carry for the client.
func (c *client) openPort(_ local.Kind, socket, memory *os.File) (*port.Port, error) {
	return port.Open(port.Acceptor, socket, memory)
}
