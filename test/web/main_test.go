// Package web_test uses the HTTP listeners of real controllers.
package web_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{Nodes: 3, Dashboard: true}})
}

// client makes requests of one listener. Its methods return changed copies.
type client struct {
	t      *testing.T
	url    string
	header http.Header
	http   *http.Client
}

func stranger(t *testing.T, url string) client {
	return client{t, url, http.Header{}, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

// signedIn returns a client of the shared fabric.
func signedIn(t *testing.T, role pki.Role) client {
	f := fabrictest.Shared()
	return stranger(t, f.Controller.URL()).bearing(f.SignIn(t, role).GetToken())
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c client) bearing(token string) client { return c.with("Authorization", "Bearer "+token) }

// send makes a request such as "GET /v1/nodes". The answer is open until the test ends.
func (c client) send(route, body string) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(fabrictest.Context(c.t), method, c.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header, request.Host = c.header.Clone(), c.header.Get("Host")
	return c.http.Do(request)
}

type answer struct {
	t      *testing.T
	code   int
	header http.Header
	body   string
}

func (c client) do(route, body string) answer {
	c.t.Helper()
	response, err := c.send(route, body)
	must.OK(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must.OK(c.t, err)
	return answer{c.t, response.StatusCode, response.Header, string(text)}
}

func (c client) expect(code int, route, body string) answer {
	c.t.Helper()
	a := c.do(route, body)
	if a.code != code {
		c.t.Fatalf("%s: %d, want %d: %s", route, a.code, code, a.body)
	}
	return a
}

func (a answer) into(message proto.Message) {
	a.t.Helper()
	must.OK(a.t, protojson.Unmarshal([]byte(a.body), message))
}

// details returns an error's details, and fails unless one is an ErrorInfo.
func (a answer) details() (details []proto.Message) {
	a.t.Helper()
	var failure statuspb.Status
	a.into(&failure)
	named := false
	for _, packed := range failure.GetDetails() {
		detail, err := packed.UnmarshalNew()
		must.OK(a.t, err)
		details, named = append(details, detail), named || packed.MessageIs(&errdetails.ErrorInfo{})
	}
	if !named {
		a.t.Fatalf("no ErrorInfo in %s", a.body)
	}
	return details
}

// watch is an open stream of events.
type watch struct {
	t     *testing.T
	lines *bufio.Reader
}

func (c client) watch(query string) watch {
	c.t.Helper()
	response, err := c.send("GET /v1/events:watch"+query, "") //nolint:bodyclose // The clean-up does.
	must.OK(c.t, err)
	c.t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		c.t.Fatalf("the watch got %s", response.Status)
	}
	return watch{c.t, bufio.NewReader(response.Body)}
}

// until reads up to an event that is wanted, or else the error that ends the stream.
func (w watch) until(wanted func(*weftv1.Event) bool) (*weftv1.Event, *statuspb.Status) {
	w.t.Helper()
	for {
		text, err := w.lines.ReadBytes('\n')
		must.OK(w.t, err)
		var line struct{ Result, Error json.RawMessage }
		must.OK(w.t, json.Unmarshal(text, &line))
		if line.Error != nil {
			failure := &statuspb.Status{}
			must.OK(w.t, protojson.Unmarshal(line.Error, failure))
			return nil, failure
		}
		var batch weftv1.WatchEventsResponse
		must.OK(w.t, protojson.Unmarshal(line.Result, &batch))
		for _, event := range batch.GetEvents() {
			if wanted(event) {
				return event, nil
			}
		}
	}
}

func never(*weftv1.Event) bool { return false }
