package controller_test

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// valve passes writes on while it is not locked.
type valve struct {
	io.Writer
	shut *sync.Mutex
}

func (v valve) Write(p []byte) (int, error) {
	v.shut.Lock()
	defer v.shut.Unlock()
	return v.Writer.Write(p)
}

// stallable returns a lock that holds up what the controller sends to its etcd.
func stallable(t *testing.T, c *ct.Controller) *sync.Mutex {
	t.Helper()
	shut, etcd := &sync.Mutex{}, strings.TrimPrefix(c.Config.EtcdEndpoints[0], "unix://")
	listener := must.Get(new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(filepath.Dir(etcd), "v")))
	t.Cleanup(func() { _ = listener.Close() })
	c.Config.EtcdEndpoints = []string{"unix://" + listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(t.Context(), "unix", etcd)
			if err != nil {
				_ = near.Close()
				return
			}
			go func() { _, _ = io.Copy(valve{far, shut}, near); _ = far.Close() }()
			go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
		}
	}()
	return shut
}

func TestAWaitingHelloGetsHeartbeatsAndDiesWithItsStream(t *testing.T) {
	t.Parallel()
	slow := ct.New(t)
	externalEtcd(t, slow)
	other := slow.Replica().Start()
	stall := stallable(t, slow)
	control := weftv1.NewControlServiceClient(slow.Start().Dial(pki.RoleNode, "n1"))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()

	stall.Lock()
	resume := sync.OnceFunc(stall.Unlock)
	defer resume()
	stream := must.Get(control.Attach(ctx))
	equal(t, stream.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Hello{Hello: hello(1)}}), nil)
	equal(t, must.Get(stream.Recv()).GetHeartbeat() != nil, true)
	leave()
	a := attach(t, other, "n1", hello(1))
	resume()

	attach(t, slow, "n2", hello(2)) // It is queued behind the first hello.
	a.report(about(publish, "s"))
}
