package device

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
)

// roce makes a port as mlx5 shows one: each "address interface" has a v1 entry, and then a v2 entry.
func roce(entries ...string) Port {
	p := Port{Number: 1, Active: true, Ethernet: true, MTU: 1024, PKeys: []PKey{0xffff}}
	for _, entry := range entries {
		address, netdev, _ := strings.Cut(entry, " ")
		for _, protocol := range []GIDType{RoCEv1, RoCEv2} {
			p.GIDs = append(p.GIDs, GID{uint8(len(p.GIDs)), netip.MustParseAddr(address).As16(), protocol, netdev})
		}
	}
	return p
}

func infiniBand(keys ...PKey) Port {
	return Port{Number: 1, Active: true, LID: 7, MTU: 4096, PKeys: keys, GIDs: []GID{{Value: netip.MustParseAddr("fe80::2").As16()}}}
}

func with(p Port, change func(*Port)) Port {
	change(&p)
	return p
}

func at(address string) Options {
	return Options{Addresses: []netip.Addr{netip.MustParseAddr(address)}}
}

func TestChoiceOnOnePort(t *testing.T) {
	crowded := roce("fe80::1 eth0", "172.17.0.1 docker0", "fd00::1 eth0", "169.254.0.9 eth0", "10.0.0.1 eth0", "fd01::1 eth0.7", "10.7.0.1 eth0.7")
	for name, c := range map[string]struct {
		port    Port
		options Options
		want    string
	}{
		"IPv4 of its own interface":    {crowded, Options{}, "d/1, RoCE v2, GID 9 (10.0.0.1: routable IPv4 on the port's own interface), P_Key 0xffff, MTU 1024"},
		"advertised address":           {crowded, at("10.7.0.1"), "GID 13 (10.7.0.1: an address that the agent advertises)"},
		"advertised IPv6":              {crowded, at("fd01::1"), "GID 11 "},
		"advertised elsewhere":         {crowded, at("192.168.0.1"), "GID 9 "},
		"advertised link-local":        {roce("fe80::1 eth0", "10.0.0.1 eth0", "fe80::7 v7", "10.7.0.1 v7"), at("fe80::7%v7"), "GID 7 "},
		"IPv6 only":                    {roce("fe80::1 eth0", "fd00::1 eth0"), Options{}, "GID 3 (fd00::1: routable IPv6"},
		"own IPv6 before another IPv4": {roce("fe80::1 eth0", "172.17.0.1 docker0", "fd00::1 eth0"), Options{}, "GID 5 "},
		"only a VLAN has an address":   {roce("fe80::1 eth0", "10.7.0.1 eth0.7"), Options{}, "GID 3 (10.7.0.1: routable IPv4 on another interface"},
		"index overrides":              {crowded, Options{GIDIndex: new(uint8(0))}, "RoCE v1, GID 0 (fe80::1: the index asked for)"},
		"lower MTU":                    {crowded, Options{MTU: 512}, "MTU 512"},
		"InfiniBand":                   {infiniBand(0x8001, 0xffff), Options{}, "InfiniBand, GID 0 (fe80::2: the port's own GID), P_Key 0xffff, MTU 4096"},
		"full before limited":          {infiniBand(0x7fff, 0, 0x8002), Options{}, "P_Key 0x8002"},
		"partition overrides":          {infiniBand(0xffff, 0x0002), Options{PKey: 0x8002}, "P_Key 0x0002"},
		"full in that partition":       {infiniBand(0xffff, 0x0002, 0x8002), Options{PKey: 2}, "P_Key 0x8002"},
	} {
		got, _, err := Choose([]Device{{Name: "d", Ports: []Port{c.port}}}, c.options)
		if err != nil || len(got) != 1 || !strings.Contains(got[0].String(), c.want) || c.port.PKeys[got[0].PKeyIndex] != got[0].PKey {
			t.Errorf("%s: got %v, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	plain := roce("fe80::1 eth0", "10.0.0.1 eth0")
	for _, c := range []struct {
		port    Port
		options Options
		code    fault.Code
		want    string
	}{
		{roce("fe80::1 eth0", "169.254.0.9 eth0"), Options{}, fault.NotFound, "d/1: the port has no routable RoCE v2"},
		{with(plain, func(p *Port) { p.GIDs = p.GIDs[:3] }), Options{}, fault.NotFound, "no routable RoCE v2"},
		{roce(), Options{}, fault.NotFound, "no routable RoCE v2"},
		{with(plain, func(p *Port) { p.Active = false }), Options{}, fault.NotFound, "is down"},
		{with(infiniBand(0xffff), func(p *Port) { p.LID = 0 }), Options{}, fault.NotFound, "subnet manager runs"},
		{infiniBand(0, 0x8000), Options{}, fault.NotFound, "in no partition"},
		{plain, Options{PKey: 5}, fault.NotFound, "not in the partition 0x0005"},
		{plain, Options{GIDIndex: new(uint8(9))}, fault.NotFound, "GID index 9 is empty"},
		{plain, Options{MTU: 4096}, fault.NotFound, "over the port's 1024"},
		{plain, Options{Device: "e"}, fault.NotFound, "choose among d/1"},
		{plain, Options{Port: 2}, fault.NotFound, "choose among d/1"},
		{plain, Options{MTU: 1500}, fault.Invalid, "1500 is no RDMA MTU"},
		{plain, Options{PKey: 0x8000}, fault.Invalid, "names no partition"},
	} {
		if _, _, err := Choose([]Device{{Name: "d", Ports: []Port{c.port}}}, c.options); !fault.Has(err, c.code) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if _, _, err := Choose(nil, Options{}); !fault.Has(err, fault.NotFound) || !strings.Contains(err.Error(), "no RDMA device") {
		t.Errorf("with no device: %v", err)
	}
}

func TestPortsComeBestFirstInAnyOrderOfDevices(t *testing.T) {
	devices := []Device{
		{Name: "a", Ports: []Port{roce("10.1.0.1 eth1"), with(roce("10.2.0.1 eth2"), func(p *Port) { p.Number, p.MTU = 2, 4096 })}},
		{Name: "b", Ports: []Port{roce("10.3.0.1 eth3")}},
		{Name: "c", Ports: []Port{roce("10.4.0.1 eth4")}},
		{Name: "d", Ports: []Port{infiniBand(0xffff)}},
		{Name: "e", Ports: []Port{roce("fe80::1 eth5")}},
		{Name: "f", Err: errors.New("permission denied")},
	}
	for range 2 {
		usable, skipped, err := Choose(devices, at("10.4.0.1"))
		var names []string
		for _, c := range usable {
			names = append(names, c.Name())
		}
		if !slices.Equal(names, []string{"d/1", "c/1", "a/2", "a/1", "b/1"}) || len(skipped) != 2 || !slices.Contains(skipped, "f: permission denied") {
			t.Errorf("usable %v, skipped %q: %v", names, skipped, err)
		}
		slices.Reverse(devices)
	}
}

func TestPartitionsNeedOneFullMember(t *testing.T) {
	for pair, want := range map[[2]PKey]bool{{0xffff, 0xffff}: true, {0x8001, 1}: true, {1, 1}: false, {0x8001, 0x8002}: false, {0x8000, 0x8000}: false} {
		if pair[0].Admits(pair[1]) != want || pair[1].Admits(pair[0]) != want {
			t.Errorf("%#x: want %v", pair, want)
		}
	}
}
