//go:build rdma

package rdmaud_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func TestAPortCarriesPacketsOfEverySizeUntilItIsFreed(t *testing.T) {
	devices, err := rdma.Open(rdma.Options{})
	must.OK(t, err)
	defer devices.Close()
	port, err := devices.OpenDatagrams()
	must.OK(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	packets, ended := make(chan []byte, 1), make(chan error, 1)
	go func() { ended <- port.Serve(ctx, func(packet []byte) { packets <- bytes.Clone(packet) }) }()
	self, err := port.Dial(port.Address())
	must.OK(t, err)

	const steps = 128 // more than the port has receives
	for i := range steps + 1 {
		want := bytes.Repeat([]byte{byte(i)}, max(1, i*self.PacketBytes()/steps))
		must.OK(t, self.Send(want))
		select {
		case got := <-packets:
			if !bytes.Equal(got, want) {
				t.Fatalf("%d bytes were sent, and %d others came", len(want), len(got))
			}
		case <-time.After(fabrictest.Timeout):
			t.Fatalf("a packet of %d bytes was lost", len(want))
		}
	}
	if err := self.Send(make([]byte, self.PacketBytes()+1)); !fault.Has(err, fault.TooLarge) {
		t.Errorf("a packet over the MTU: %v", err)
	}

	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("Serve ended with %v", err)
	}
	_, err = port.Dial(port.Address())
	if sendErr := self.Send([]byte{1}); !fault.Has(err, fault.Unreachable) || !fault.Has(sendErr, fault.Unreachable) {
		t.Errorf("a freed port dials with %v, and sends with %v", err, sendErr)
	}
	self.Close()
}
