package controller_test

import (
	"math"
	"testing"
	"time"

	ct "github.com/weftfabric/weft/controller/controllertest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestOneAgentCannotUseUpTheEpochs(t *testing.T) {
	t.Parallel()
	const huge = math.MaxInt64 - 1
	c := ct.New(t).Start()
	boast := hello(1)
	boast.Floor = huge
	liar, honest := attach(t, c, "n1", boast), attach(t, c, "n2", hello(2))
	liar.report(&weftv1.Event{Type: sessionDown, Session: &weftv1.SessionReport{Peer: "n2", PeerIncarnation: 2, Epoch: huge, Floor: huge}})
	var epoch uint64
	for range 3 {
		liar.ask("n2", huge)
		epoch = honest.grant(epoch).GetEpoch()
		liar.report(&weftv1.Event{Type: sessionDown, Session: &weftv1.SessionReport{Peer: "n2", Epoch: epoch, Floor: huge}})
	}
	if most := uint64(time.Now().UnixMicro()) + 3; epoch > most {
		t.Fatalf("the epoch is %d, above %d", epoch, most)
	}
	// The floor that the honest agent took from the liar still counts.
	attach(t, c, "n3", hello(3))
	honest.ask("n3", epoch)
	equal(t, honest.grant(epoch).GetPeer().GetName(), "n3")
}
