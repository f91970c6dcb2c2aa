// Package controllertest runs real controllers on loopback inside a test. It is
// not API.
package controllertest

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Patience bounds every wait, generously enough for a loaded machine.
const Patience = 30 * time.Second

// Controller is a controller that can be stopped and started again.
type Controller struct {
	// Config is used by the next Start. Listen is the address of the last.
	Config controller.Config
	// Stop stops it and waits. It is called at the end of the test too.
	Stop func()

	t         *testing.T
	authority *pki.Authority
}

// New returns a stopped controller of a new fabric, with an embedded etcd.
func New(t *testing.T) *Controller {
	t.Helper()
	dir := t.TempDir()
	authority, err := pki.OpenAuthority(dir, "test")
	if err != nil {
		t.Fatal(err)
	}
	c := &Controller{t: t, authority: authority}
	c.Config = controller.Config{
		Listen:       "127.0.0.1:0",
		Credentials:  c.Issue(pki.RoleController, "c"),
		AuthorityDir: dir,
		DataDir:      t.TempDir(),
		Log:          slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	return c
}

// Replica returns a stopped controller of the same fabric and configuration.
func (c *Controller) Replica() *Controller {
	replica := *c
	replica.Config.Listen = "127.0.0.1:0"
	return &replica
}

// Start returns once the controller serves.
func (c *Controller) Start() *Controller {
	c.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan string, 1), make(chan error, 1)
	config := c.Config
	config.Ready = func(addr string) { ready <- addr }
	go func() { done <- controller.Run(ctx, config) }()
	c.Stop = sync.OnceFunc(func() {
		cancel()
		if err := Receive(c.t, done); err != nil {
			c.t.Errorf("the controller failed: %v", err)
		}
	})
	c.t.Cleanup(c.Stop)
	c.Config.Listen = Receive(c.t, ready)
	return c
}

// Issue returns new credentials of the fabric.
func (c *Controller) Issue(role pki.Role, name string) *pki.Credentials {
	c.t.Helper()
	dir := c.t.TempDir()
	if err := c.authority.Issue(dir, role, name); err != nil {
		c.t.Fatal(err)
	}
	issued, err := pki.Load(dir)
	if err != nil {
		c.t.Fatal(err)
	}
	return issued
}

// Dial connects with new credentials, until the end of the test.
func (c *Controller) Dial(role pki.Role, name string) *grpc.ClientConn {
	c.t.Helper()
	config := c.Issue(role, name).ClientTLS(pki.HasRole(pki.RoleController))
	// A window that adapts would make it chance how much an unread stream takes.
	conn, err := grpc.NewClient(c.Config.Listen, grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(1<<20),
		grpc.WithTransportCredentials(credentials.NewTLS(config)))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// API returns a new client of the operator API.
func (c *Controller) API() weftv1.FabricServiceClient {
	return weftv1.NewFabricServiceClient(c.Dial(pki.RoleViewer, "viewer"))
}

// Events returns the whole history.
func (c *Controller) Events() (events []*weftv1.Event) {
	c.t.Helper()
	api := c.API()
	for request := (&weftv1.ListEventsRequest{PageSize: 50}); ; {
		page, err := api.ListEvents(c.t.Context(), request)
		if status.Code(err) == codes.OutOfRange && request.GetPageToken() != "" {
			events, request.PageToken = nil, "" // It was trimmed between two pages.
			continue
		}
		if err != nil {
			c.t.Fatal(err)
		}
		events = append(events, page.GetEvents()...)
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return events
		}
	}
}

// Directory returns every entry as node/name.
func (c *Controller) Directory() (names []string) {
	c.t.Helper()
	api := c.API()
	for request := (&weftv1.ListSegmentsRequest{PageSize: 50}); ; {
		page, err := api.ListSegments(c.t.Context(), request)
		if err != nil {
			c.t.Fatal(err)
		}
		for _, entry := range page.GetEntries() {
			names = append(names, entry.GetNode()+"/"+entry.GetName())
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return names
		}
	}
}

// Segment returns an entry in the default namespace.
func Segment(name string) *weftv1.Entry {
	return &weftv1.Entry{Kind: weftv1.EntryKind_ENTRY_KIND_SEGMENT, Namespace: "default", Name: name, Id: 1, Size: 4096}
}

// Receive returns the channel's next value, or fails the test.
func Receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("no %T within %v", value, Patience)
	}
	return value
}

// Await polls until the condition holds, or fails the test.
func Await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("not within %v: %s", Patience, what)
		}
	}
}
