package reconnect_test

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

// talk returns a talker on node, and the accepted end of its circuit.
func talk(t *testing.T, node *fabrictest.Node, listener net.Listener) (*fabrictest.Process, net.Conn) {
	t.Helper()
	talker := node.StartRole(t, "talker", listener.Addr().String())
	conn, err := listener.Accept()
	must.OK(t, err)
	hear(t, talker, conn)
	return talker, conn
}

func hear(t *testing.T, talker *fabrictest.Process, conn net.Conn) {
	t.Helper()
	_, err := io.WriteString(talker.Stdin, "hello")
	must.OK(t, err)
	_, err = io.ReadFull(conn, make([]byte, len("hello")))
	must.OK(t, err)
}

func TestCircuitTellsACloseFromADeath(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Shared()
	listener, err := wefttest.Attach(t, fabric.Node(1)).ListenCircuit(fabrictest.Context(t), "ear", nil)
	must.OK(t, err)
	for _, node := range fabric.Nodes[:2] {
		talker, conn := talk(t, node, listener)
		lastWords := bytes.Repeat([]byte("goodbye"), 8000)
		_, err := talker.Stdin.Write(lastWords)
		must.OK(t, err)
		quit(t, talker)
		if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, lastWords) {
			t.Errorf("after a close and an exit on %s, read %d of %d bytes: %v", node.Name(), len(got), len(lastWords), err)
		}

		talker, conn = talk(t, node, listener)
		kill(t, talker)
		if _, err := io.ReadAll(conn); wefttest.Fails(t, err, weft.ErrPeerGone).Node != node.Name() {
			t.Errorf("the error does not name %s: %v", node.Name(), err)
		}
	}
}

func TestAnAgentsRestartEndsOnlyCircuitsBetweenHosts(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Start(t, fabrictest.Options{})
	listener, err := wefttest.Attach(t, fabric.Node(1)).ListenCircuit(fabrictest.Context(t), "ear", nil)
	must.OK(t, err)
	neighbour, near := talk(t, fabric.Node(1), listener)
	for _, victim := range fabric.Nodes {
		_, far := talk(t, fabric.Node(2), listener)
		victim.Restart(t)
		_, err = io.ReadAll(far)
		wefttest.Fails(t, err, weft.ErrSessionEnded)
		_, err = far.Write([]byte{1})
		wefttest.Fails(t, err, weft.ErrSessionEnded)
		hear(t, neighbour, near)
		fabric.AwaitUp(t)
	}
}
