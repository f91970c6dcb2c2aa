package controller_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/weftfabric/weft/controller"
	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestWatchesResumeOrSayThatTheyCannot(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.EventHistory = 5
	api := c.Start().API()
	a := attach(t, c, "n1", hello(1))
	first := c.Events()[0].GetCursor()
	watch := must.Get(api.WatchEvents(t.Context(), &weftv1.WatchEventsRequest{Cursor: first}))
	for i := range 20 {
		a.report(about(publish, fmt.Sprint("s", i)))
		equal(t, must.Get(watch.Recv()).GetEvents()[0].GetSequence(), uint64(i+1))
	}
	ct.Await(t, "the history is trimmed", func() bool { return len(c.Events()) == 5 })
	for cursor, code := range map[string]codes.Code{first: codes.OutOfRange, "99999999-x": codes.OutOfRange, "soon": codes.InvalidArgument} {
		_, err := must.Get(api.WatchEvents(t.Context(), &weftv1.WatchEventsRequest{Cursor: cursor})).Recv()
		hasCode(t, err, code)
	}
}

func TestListsPageAndFilter(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	api := c.API()
	for _, name := range []string{"a", "a-b", "b"} {
		endpoint := about(publish, "s")
		endpoint.Entry.Kind = weftv1.EntryKind_ENTRY_KIND_ENDPOINT
		attach(t, c, name, hello(1)).report(about(publish, "s"), endpoint)
	}
	nodes := must.Get(api.ListNodes(t.Context(), &weftv1.ListNodesRequest{PageSize: 2}))
	nodes = must.Get(api.ListNodes(t.Context(), &weftv1.ListNodesRequest{PageToken: nodes.GetNextPageToken()}))
	equal(t, []string{nodes.GetNodes()[0].GetName(), nodes.GetNextPageToken()}, []string{"b", ""})

	var owners []string
	for request := (&weftv1.ListSegmentsRequest{PageSize: 1, Kind: weftv1.EntryKind_ENTRY_KIND_ENDPOINT}); len(owners) == 0 || request.GetPageToken() != ""; {
		page := must.Get(api.ListSegments(t.Context(), request))
		owners, request.PageToken = append(owners, page.GetEntries()[0].GetNode()), page.GetNextPageToken()
	}
	equal(t, owners, []string{"a", "a-b", "b"})
	equal(t, len(must.Get(api.ListSegments(t.Context(), &weftv1.ListSegmentsRequest{Node: "a"})).GetEntries()), 2)
	equal(t, len(must.Get(api.ListSegments(t.Context(), &weftv1.ListSegmentsRequest{Namespace: "other"})).GetEntries()), 0)
	_, err := api.ListSegments(t.Context(), &weftv1.ListSegmentsRequest{PageSize: -1})
	hasCode(t, err, codes.InvalidArgument)
}

func TestHealthReflectionAndMetrics(t *testing.T) {
	c := ct.New(t)
	free := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	c.Config.MetricsListen = free.Addr().String()
	_ = free.Close()
	attach(t, c.Start(), "n1", hello(1))
	conn := c.Dial(pki.RoleViewer, "v")
	equal(t, must.Get(healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})).GetStatus(), healthv1.HealthCheckResponse_SERVING)

	mirror := must.Get(reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context()))
	equal(t, mirror.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}), nil)
	if services := must.Get(mirror.Recv()).String(); !strings.Contains(services, "weft.v1.FabricService") {
		t.Errorf("reflection lists %s", services)
	}

	response := must.Get(http.Get("http://" + c.Config.MetricsListen + "/metrics"))
	defer response.Body.Close()
	metrics := string(must.Get(io.ReadAll(response.Body)))
	for _, want := range []string{`state="up"} 1`, `grpc_method="Attach"`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}

func TestABadConfigurationNamesItsCause(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	for want, change := range map[string]func(*controller.Config){
		"lock data folder": func(*controller.Config) {},
		"nowhere to keep":  func(config *controller.Config) { config.DataDir = "" },
		"free host:port":   func(config *controller.Config) { config.Listen = c.Config.Listen },
		"a controller's":   func(config *controller.Config) { config.Credentials = c.Issue(pki.RoleNode, "n1") },
	} {
		config := c.Replica().Config
		change(&config)
		if err := controller.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
