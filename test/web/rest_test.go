package web_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestPagesFollowOneAnother(t *testing.T) {
	t.Parallel()
	viewer := signedIn(t, pki.RoleViewer)
	var names []string
	for token := ""; len(names) == 0 || token != ""; {
		var page weftv1.ListNodesResponse
		viewer.expect(http.StatusOK, "GET /v1/nodes?pageSize=1&pageToken="+token, "").into(&page)
		if len(page.GetNodes()) != 1 {
			t.Fatalf("a page of one is %v", &page)
		}
		names, token = append(names, page.GetNodes()[0].GetName()), page.GetNextPageToken()
	}
	if !slices.Equal(names, []string{"n1", "n2", "n3"}) {
		t.Errorf("the pages held %v", names)
	}
}

func TestAVerbIsNotPartOfTheName(t *testing.T) {
	t.Parallel()
	viewer := signedIn(t, pki.RoleViewer)
	var node weftv1.GetNodeResponse
	var inspected weftv1.InspectNodeResponse
	viewer.expect(http.StatusOK, "GET /v1/nodes/n2", "").into(&node)
	viewer.expect(http.StatusOK, "GET /v1/nodes/n2:inspect", "").into(&inspected)
	if node.GetNode().GetName() != "n2" || inspected.GetTraffic().GetNode() != "n2" {
		t.Errorf("got %v and %v", &node, &inspected)
	}
}

func TestErrorsAreStatusesWithDetails(t *testing.T) {
	t.Parallel()
	admin := signedIn(t, pki.RoleAdmin)
	missing := admin.expect(http.StatusNotFound, "GET /v1/nodes/n9", "")
	if !slices.ContainsFunc(missing.details(), func(d proto.Message) bool {
		return proto.Equal(d, &errdetails.ResourceInfo{ResourceType: "node", ResourceName: "n9"})
	}) {
		t.Errorf("no ResourceInfo in %s", missing.body)
	}
	invalid := admin.expect(http.StatusBadRequest, "POST /v1/tokens", `{"ttl": "-1s"}`)
	if !slices.ContainsFunc(invalid.details(), func(d proto.Message) bool {
		bad, _ := d.(*errdetails.BadRequest)
		return len(bad.GetFieldViolations()) == 1 && bad.GetFieldViolations()[0].GetField() == "ttl"
	}) {
		t.Errorf("no BadRequest for ttl in %s", invalid.body)
	}
	admin.expect(http.StatusBadRequest, "POST /v1/config:change", `{"disableNode": "n1", "dryRnu": true}`).details()
	admin.expect(http.StatusBadRequest, "POST /v1/tokens", `{"ttl": `).details()
	admin.expect(http.StatusBadRequest, "GET /v1/nodes?pageSize=many", "").details()
	admin.bearing("wrong").expect(http.StatusUnauthorized, "GET /v1/nodes", "").details()
	admin.expect(http.StatusNotFound, "GET /v1/nothing", "").details()
	admin.expect(http.StatusNotFound, "GET /v1/paths:sweep", "").details()
	large := admin.expect(http.StatusBadRequest, "POST /v1/tokens", `{"node": "`+strings.Repeat("n", 4<<20)+`"}`)
	if !strings.Contains(large.body, "too large") {
		t.Errorf("a body over the limit: %.200s", large.body)
	}
}

func TestAWatchShowsWhoActedOverREST(t *testing.T) {
	t.Parallel()
	viewer, admin := signedIn(t, pki.RoleViewer), signedIn(t, pki.RoleAdmin)
	events := viewer.watch("?types=EVENT_TYPE_AUDIT")

	var made weftv1.CreateTokenResponse
	admin.expect(http.StatusOK, "POST /v1/tokens", `{"ttl": "60s"}`).into(&made)
	done, failure := events.until(func(e *weftv1.Event) bool { return e.GetAudit().GetTarget() == made.GetToken().GetId() })
	if done.GetAudit().GetActor() != "admin/dev" {
		t.Errorf("the change was audited as %v (%v)", done, failure)
	}

	viewer.expect(http.StatusForbidden, "POST /v1/config:change", `{"disableNode": "n1"}`)
	refused, failure := viewer.watch("").until(func(e *weftv1.Event) bool {
		return e.GetAudit().GetTarget() == weftv1.ConfigService_ChangeConfig_FullMethodName
	})
	if a := refused.GetAudit(); a.GetActor() != "viewer/dev" || a.GetOutcome() != weftv1.AuditOutcome_AUDIT_OUTCOME_REFUSED {
		t.Errorf("the refusal was audited as %v (%v)", refused, failure)
	}

	viewer.bearing("wrong").with("X-Forwarded-For", "192.0.2.1").expect(http.StatusUnauthorized, "GET /v1/nodes", "")
	unknown, failure := viewer.watch("").until(func(e *weftv1.Event) bool {
		return e.GetAudit().GetAction() == "call" && e.GetAudit().GetTarget() == ""
	})
	if unknown.GetAudit().GetActor() != "127.0.0.1" {
		t.Errorf("the stranger was audited as %v (%v)", unknown, failure)
	}
}

// A page shows that it is live once its watch has been answered.
func TestAQuietWatchIsAnsweredAtOnce(t *testing.T) { // Not parallel, as other tests make events.
	viewer := signedIn(t, pki.RoleViewer)
	var newest weftv1.ListEventsResponse
	viewer.expect(http.StatusOK, "GET /v1/events?newestFirst=true&pageSize=1", "").into(&newest)
	viewer.watch("?node=absent&cursor=" + newest.GetCursor())
}

func TestOnlyItsOwnPagesCanUseTheCookie(t *testing.T) {
	t.Parallel()
	url := fabrictest.Shared().Controller.URL()
	set := signedIn(t, pki.RoleAdmin).expect(http.StatusNoContent, "POST /sign-in", "").header.Get("Set-Cookie")
	cookie, err := http.ParseSetCookie(set)
	must.OK(t, err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.MaxAge <= 0 || cookie.Name != "weft-dev-"+url[strings.LastIndex(url, ":")+1:] {
		t.Errorf("the cookie is %s", set)
	}
	browser := stranger(t, url).with("Cookie", cookie.Name+"="+cookie.Value)
	const act, body = "POST /v1/tokens", `{"ttl": "60s"}`
	browser.with("Sec-Fetch-Site", "same-origin").with("Origin", url).expect(http.StatusOK, act, body)
	for _, foreign := range []client{
		browser.with("Sec-Fetch-Site", "cross-site"),
		browser.with("Sec-Fetch-Site", "same-site"), // another port of this host
		browser.with("Origin", "http://127.0.0.1:1"),
		browser.with("Origin", "null"),
	} {
		for _, route := range []string{act, "DELETE /v1/tokens/aaaaaaaaaa", "POST /sign-in", "POST /sign-out"} {
			foreign.expect(http.StatusForbidden, route, body).details()
		}
		if allowed := foreign.do("GET /v1/nodes", "").header.Get("Access-Control-Allow-Origin"); allowed != "" {
			t.Errorf("%s may read the answer", allowed)
		}
	}
	browser.with("Host", "rebound.example").expect(http.StatusForbidden, "GET /v1/nodes", "")
	browser.with("Host", "localhost.example").expect(http.StatusForbidden, "GET /", "")
	browser.with("Host", "localhost:8080").expect(http.StatusOK, "GET /", "")

	cleared, err := http.ParseSetCookie(browser.expect(http.StatusNoContent, "POST /sign-out", "").header.Get("Set-Cookie"))
	must.OK(t, err)
	if cleared.Name != cookie.Name || cleared.MaxAge >= 0 {
		t.Errorf("signing out set %s", cleared)
	}
}

func TestEveryAnswerCarriesThePolicy(t *testing.T) {
	t.Parallel()
	nobody := stranger(t, fabrictest.Shared().Controller.URL())
	for route, code := range map[string]int{"GET /": 200, "GET /sign-in": 200, "GET /sign-in.js": 200, "GET /v1/nodes": 401, "GET /absent": 404} {
		header := nobody.expect(code, route, "").header
		policy := header.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'self'") || !strings.Contains(policy, "frame-ancestors 'none'") ||
			header.Get("X-Content-Type-Options") != "nosniff" || header.Get("Referrer-Policy") != "no-referrer" {
			t.Errorf("%s has the headers %v", route, header)
		}
	}
}
