// Package inspect_test asks real controllers what real agents are doing.
package inspect_test

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/replicas"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

// operator asks one replica.
type operator struct {
	weftv1.InspectServiceClient
	t *testing.T
}

func operatorAt(t *testing.T, f *fabrictest.Fabric, replica *fabrictest.Daemon) operator {
	t.Helper()
	credentials, err := pki.Load(f.Dir.AdminCredentials())
	must.OK(t, err)
	conn, err := replicas.Dial([]string{replica.Address()}, credentials.ClientTLS(pki.HasRole(pki.RoleController)))
	must.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return operator{weftv1.NewInspectServiceClient(conn), t}
}

func (o operator) inspect(node string) (*weftv1.InspectNodeResponse, error) {
	return o.InspectNode(fabrictest.Context(o.t), &weftv1.InspectNodeRequest{Node: node})
}

// awaitNode returns the first answer that satisfies holds.
func (o operator) awaitNode(node, what string, holds func(*weftv1.InspectNodeResponse) bool) (answer *weftv1.InspectNodeResponse) {
	o.t.Helper()
	fabrictest.Eventually(o.t, what, func() bool {
		var err error
		if answer, err = o.inspect(node); status.Code(err) != codes.Unavailable {
			must.OK(o.t, err)
		}
		return err == nil && holds(answer)
	})
	return answer
}

func (o operator) awaitAnswer(node string) *weftv1.InspectNodeResponse {
	o.t.Helper()
	return o.awaitNode(node, node+" answers", func(*weftv1.InspectNodeResponse) bool { return true })
}

// awaitTraffic waits until pages of one list exactly these nodes.
func (o operator) awaitTraffic(answering, unreachable []string) {
	o.t.Helper()
	fabrictest.Eventually(o.t, "the traffic of the right nodes is listed", func() bool {
		var got, missing []string
		for request := (&weftv1.ListTrafficRequest{PageSize: 1}); ; {
			page, err := o.ListTraffic(fabrictest.Context(o.t), request)
			must.OK(o.t, err)
			for _, traffic := range page.GetTraffic() {
				got = append(got, traffic.GetNode())
			}
			missing = append(missing, page.GetUnreachable()...)
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
				return slices.Equal(got, answering) && slices.Equal(missing, unreachable)
			}
		}
	})
}
