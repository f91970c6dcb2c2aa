package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// inn is a Host whose clients are whoever the test says.
type inn struct {
	*Host
	t       *testing.T
	serving sync.WaitGroup
}

// newInn checks at the end of the test that nothing is charged any more.
func newInn(t *testing.T, quotas quota.Config) *inn {
	t.Parallel()
	config := Config{Node: "n1", Fabric: island{}, Quotas: quotas, Log: slog.New(slog.DiscardHandler)}
	ledger := newLedger(config, quota.Machine{OpenFiles: 4096, Mappings: 4096})
	i := &inn{t: t, Host: &Host{config: config, registry: newRegistry(config, ledger, keeper{t.TempDir()}, map[key]clientID{})}}
	t.Cleanup(func() {
		if i.serving.Wait(); len(i.Usage()) != 0 {
			t.Errorf("still charged: %v", i.Usage())
		}
	})
	return i
}

func (i *inn) attach(who access.Identity) (*weft.Client, error) {
	who.Node = "n1"
	c, err := weft.Attach(local.WithDialer(i.t.Context(), func(context.Context) (*net.UnixConn, error) {
		mine, theirs, err := streamPair()
		if err == nil {
			i.receive(context.Background(), mine, who, &i.serving)
		}
		return theirs, err
	}), nil)
	if err == nil {
		i.t.Cleanup(func() { _ = c.Close() })
	}
	return c, err
}

func TestQuotasAreCountedByIdentity(t *testing.T) {
	greedy := access.Identity{UID: 1, Namespace: "a", ServiceAccount: "s"}
	others := []access.Identity{{UID: 2, Namespace: "a", ServiceAccount: "s"}, {UID: 1, Namespace: "b", ServiceAccount: "s"}, {UID: 1, Namespace: "a", ServiceAccount: "t"}}
	for r, limit := range map[quota.Resource]int64{
		quota.Connections: 3, quota.Names: 3, quota.Descriptors: 40, quota.Mappings: 3, quota.Mapped: 3 << 12, quota.Memory: 20, quota.Rate: 4,
	} {
		t.Run(r.Describe().Name, func(t *testing.T) {
			var config quota.Config
			config.Each[r] = limit
			i, names := newInn(t, config), 0
			export := func(who access.Identity) error {
				c, err := i.attach(who)
				if names++; err == nil {
					_, err = c.Export(t.Context(), fmt.Sprint("s", names), 1<<12, "read:*")
				}
				return err
			}
			var err error
			for greedy := greedy; err == nil && greedy.GID < 100; greedy.GID++ {
				err = export(greedy)
			}
			if !errors.Is(err, weft.ErrLimit) || !strings.Contains(err.Error(), "--"+r.Describe().Flag) {
				t.Fatalf("got %v, want an ErrLimit that names the flag", err)
			}
			for _, who := range others {
				if err := export(who); err != nil {
					t.Errorf("%+v: %v", who, err)
				}
			}
			if usage := i.Usage(); len(usage) != 1+len(others) {
				t.Errorf("the listing is %v", usage)
			}
		})
	}
}

func TestAPeerGainsNothingByMakingUpUsers(t *testing.T) {
	deep := port.Geometry{1 << 15, 512, 512}
	i := newInn(t, quota.Config{PeerMemory: 4 * deep.Bytes()})
	owner, err := i.attach(access.Identity{Namespace: "default"})
	if err == nil {
		_, err = owner.Listen(t.Context(), "e", &weft.ListenOptions{Allow: []weft.Rule{"rw:*"}})
	}
	if err != nil {
		t.Fatal(err)
	}
	open := func(node string, uid uint32, g port.Geometry) error {
		request, _ := json.Marshal(opening{local.Target{Name: "e"}, access.Identity{Node: "n1", UID: uid, Namespace: "default"}})
		p, _, err := i.Acceptor(node, 1, island{}.Labels).AcceptChannel(t.Context(), request, g)
		if err == nil {
			t.Cleanup(func() { p.Discard(fault.New(fault.Closed, "the test is over")) })
		}
		return err
	}
	for uid := range uint32(6) {
		if err := open("n2", uid, deep); uid < 3 && err != nil || uid >= 3 && !fault.Has(err, fault.Limit) {
			t.Errorf("channel %d: got %v, want room for three", uid, err)
		}
	}
	if err := errors.Join(open("n2", 9, port.Geometry{64, 512, 512}), open("n3", 0, deep)); err != nil {
		t.Errorf("a small user of that node, or another node: %v", err)
	}
}

func TestATurnstileHoldsBackOnlyItsOwnKey(t *testing.T) {
	var gate turnstile[string]
	leave, _ := gate.try("a", 1)
	leaveOther, ok := gate.try("b", 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := gate.enter(ctx, "a", 1); !ok || err == nil {
		t.Fatalf("another key got in: %v; the same key got %v", ok, err)
	}
	go leave()
	leaveNext, err := gate.enter(t.Context(), "a", 1)
	if err != nil {
		t.Fatal(err)
	}
	leaveNext()
	leaveOther()
}
