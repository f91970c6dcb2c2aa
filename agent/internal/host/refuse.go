package host

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
)

// A connection past its quota is kept for up to refusalTime, to be told so. It
// comes out of the agent's own reserve of descriptors, so only a few are, and
// any more are closed without a word.
const (
	refusalTime       = 2 * time.Second
	maxRefusals       = 128
	maxRefusalsOfEach = 32
)

// refuse answers a connection with the reason, in its own protocol, and closes it.
func (h *Host) refuse(ctx context.Context, conn *net.UnixConn, reason error) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, refusalTime)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	preface := make([]byte, len(local.Preface))
	switch _, err := io.ReadFull(conn, preface); {
	case err != nil:
	case string(preface) == local.Preface:
		if request, files, err := local.ReadWithin[local.Request](conn, smallOnly); err == nil {
			port.CloseFiles(files)
			_ = local.Write(conn, &local.Reply{ID: request.ID, Error: fault.From(reason)})
		}
	case string(preface) == grpcPreface && h.config.Gateway != nil:
		h.config.Gateway(ctx, replay(conn), func(context.Context) (*net.UnixConn, error) { return nil, reason })
	}
}

// smallOnly admits the frames that can be a hello.
func smallOnly(bytes int) error {
	if bytes > freeFrameBytes {
		return fault.New(fault.Corrupt, "a hello of %d bytes is over the limit of %d", bytes, freeFrameBytes)
	}
	return nil
}
