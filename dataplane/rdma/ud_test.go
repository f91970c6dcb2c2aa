package rdma

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/device"
)

var udHere = datagramAddress{GID: netip.MustParseAddr("10.0.0.1").As16(), QPN: 17, MTU: 1024, PKey: 0x7fff, Type: device.RoCEv2}

func TestDatagramAddressesThatCannotBeReached(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*datagramAddress)
		want   fault.Code
	}{
		"a good one":          {func(*datagramAddress) {}, 0},
		"two limited members": {func(a *datagramAddress) { a.PKey = 0x7fff }, fault.Unreachable},
		"IPv6":                {func(a *datagramAddress) { a.GID = netip.MustParseAddr("fd00::1").As16() }, fault.Unreachable},
		"InfiniBand":          {func(a *datagramAddress) { a.Type = device.InfiniBand }, fault.Unreachable},
		"a group":             {func(a *datagramAddress) { a.GID = netip.MustParseAddr("239.0.0.1").As16() }, fault.Corrupt},
		"the kernel's QP":     {func(a *datagramAddress) { a.QPN = 1 }, fault.Corrupt},
		"no MTU":              {func(a *datagramAddress) { a.MTU = 0 }, fault.Corrupt},
	} {
		there := udHere
		there.PKey = 0xffff
		c.change(&there)
		if got, err := udHere.peer(there.encode()); got != there || c.want == 0 && err != nil || c.want != 0 && !fault.Has(err, c.want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func FuzzDatagramAddress(f *testing.F) {
	full := udHere
	full.PKey = 0xffff
	f.Add(full.encode())
	f.Add(append(full.encode(), 0))
	f.Fuzz(func(t *testing.T, b []byte) {
		if to, err := udHere.peer(b); err == nil && !bytes.Equal(to.encode(), b) {
			t.Errorf("%x decodes as %+v", b, to)
		}
	})
}
