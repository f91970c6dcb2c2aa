package mux

import (
	"testing"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/wire"
)

func eachLink(b *testing.B, run func(*testing.B, *pair)) {
	for _, kind := range []link.Kind{link.TCP, link.TLS} {
		b.Run(string(kind), func(b *testing.B) { run(b, connected(b, kind)) })
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	eachLink(b, func(b *testing.B, p *pair) {
		dialer, acceptor := p.channel(shallow)
		for b.Loop() {
			p.far.exchange(dialer, acceptor, port.Requests)
			p.near.exchange(acceptor, dialer, port.Replies)
		}
	})
}

func BenchmarkBulkPut(b *testing.B) {
	eachLink(b, func(b *testing.B, p *pair) {
		c, _ := p.serve(segment(b, 1, bufferBytes), true)
		c.share()
		b.SetBytes(bufferBytes)
		for b.Loop() {
			c.postBulk(wire.PutShared)
			for range bufferBytes / wire.MaxSharedBytes {
				c.done()
			}
		}
	})
}
