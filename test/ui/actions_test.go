//go:build ui

package ui_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const confirm = `dialog[open] button[value=confirm]`

func testAdmin(t *testing.T, b browser) {
	actOnEach(t, b, func(p *page, hash, button string) {
		p.visit(hash)
		p.click(button)
		p.click(confirm)
	})
}

func testKeyboard(t *testing.T, b browser) {
	shortcuts := map[string]string{"#/segments": "gm", "#/sessions": "gs"}
	actOnEach(t, b, func(p *page, hash, button string) {
		if keys, listed := shortcuts[hash]; listed {
			p.press(keys)
		} else if p.count(`main[data-view=node]`) == 0 {
			p.press("gn")
			p.tabTo(`main[data-view=nodes] a[href="` + hash + `"]`)
			p.press(kb.Enter)
		}
		p.tabTo(button)
		p.press(kb.Enter)
		p.tabTo(confirm)
		p.press(kb.Enter)
	})
}

// actOnEach takes each of an admin's actions by way of use, and checks its effect
// on the fabric and on the page.
func actOnEach(t *testing.T, b browser, use func(p *page, hash, button string)) {
	f, table := startShared(t, fabrictest.Options{})
	other := share(t, f.Node(1), f.Node(2), "other")
	p := b.signIn(t, f, pki.RoleAdmin)
	act := func(hash, button string) {
		use(p, hash, button)
		p.awaitNone("dialog[open]")
	}

	act("#/segments", row("Segments", "n1/default/table")+` [data-action=revoke-segment]`)
	awaitLoss(t, table)
	p.await(row("Segments", "n1/default/table"), "Revoked")
	if err := other.Get(t.Context(), make([]byte, 1), 0); err != nil {
		t.Fatalf("the revocation reached another segment: %v", err)
	}

	act("#/sessions", row("Sessions", "n1 n2")+` [data-action=end-session]`)
	awaitLoss(t, other)
	p.await(row("Sessions", "n1 n2"), "Ended")

	// The page may ask the agent once more before it learns that the node is shut out.
	p.allowFailedRequests()
	act("#/nodes/n3", `main[data-view=node] [data-action=disable-node]`)
	p.await("main", "The node is disabled.")
	if state := stateOf(t, f, "n3"); state != weftv1.NodeState_NODE_STATE_DISABLED {
		t.Fatalf("n3 is %v", state)
	}
	act("#/nodes/n3", `[data-action=enable-node]`)
	p.await(`[data-action=disable-node]`, "")
	if state := stateOf(t, f, "n3"); state == weftv1.NodeState_NODE_STATE_DISABLED {
		t.Fatal("n3 is still disabled")
	}
}

// request is a POST that changes a fabric from startShared.
type request struct{ route, body string }

func changes(t *testing.T, f *fabrictest.Fabric) []request {
	t.Helper()
	var entries []*weftv1.Entry
	fabrictest.Eventually(t, "the segment to be listed", func() bool {
		entries = must(f.Admin.Entries(t.Context(), weftv1.EntryKind_ENTRY_KIND_SEGMENT))(t)
		return len(entries) > 0
	})
	return []request{
		{"/v1/segments/n1/default/table:revoke", fmt.Sprintf(`{"id":"%d"}`, entries[0].GetId())},
		{"/v1/sessions/n1/n2:end", `{}`},
		{"/v1/config:change", `{"disableNode":"n3"}`},
	}
}

// post sends a request as the dashboard does, and returns the HTTP status.
func (p *page) post(r request) int {
	p.t.Helper()
	return evaluate[int](p, fmt.Sprintf(`fetch(%q, { method: "POST", headers: { "Content-Type": "application/json" }, body: %q }).then((r) => r.status)`, r.route, r.body))
}

func checkUnchanged(t *testing.T, f *fabrictest.Fabric, table *weft.Import) {
	t.Helper()
	if err := table.Get(t.Context(), make([]byte, 1), 0); err != nil {
		t.Errorf("the import has failed: %v", err)
	}
	if revision := must(f.Admin.Config(t.Context(), false))(t).GetRevision(); revision != 0 {
		t.Errorf("the configuration has revision %d", revision)
	}
}

func testViewer(t *testing.T, b browser) {
	f, table := startShared(t, fabrictest.Options{})
	p := b.signIn(t, f, pki.RoleViewer)
	for _, v := range views {
		p.show(v)
		if n := p.count("[data-action]"); n > 0 {
			t.Errorf("%s offers a viewer %d actions", v.name, n)
		}
	}
	p.allowFailedRequests()
	for _, r := range append(changes(t, f), request{"/v1/paths:sweep", `{}`}, request{"/v1/tokens", `{}`}) {
		if status := p.post(r); status != http.StatusForbidden {
			t.Errorf("%s: HTTP status %d", r.route, status)
		}
	}
	checkUnchanged(t, f, table)
}

// The other origin differs only in its port. That makes it the same site, so the
// browser sends the admin's cookie, and only the controller stands in the way.
func testOtherOrigin(t *testing.T, b browser) {
	f, table := startShared(t, fabrictest.Options{})
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><form method="post" enctype="text/plain"><input></form>`)
	}))
	defer other.Close()
	p := b.signIn(t, f, pki.RoleAdmin)
	p.allowFailedRequests()

	requests := changes(t, f)
	for _, r := range requests {
		url := f.Controller.URL() + r.route
		p.do(chromedp.Navigate(other.URL))
		// The first needs no preflight, and the second does.
		for _, options := range []string{`mode: "no-cors"`, `headers: { "Content-Type": "application/json" }`} {
			if evaluate[bool](p, fmt.Sprintf(`fetch(%q, { method: "POST", credentials: "include", body: %q, %s }).then((r) => r.ok, () => false)`, url, r.body, options)) {
				t.Errorf("%s succeeded with %s", r.route, options)
			}
		}
		// The field's name is the whole JSON value, which is all that the gateway reads.
		evaluate[bool](p, fmt.Sprintf(`((form) => { form.action = %q; form[0].name = %q; form.submit(); return true; })(document.forms[0])`, url, r.body))
		p.await("body", "a page of another origin may not act here")
	}
	p.do(chromedp.Navigate(other.URL))
	if evaluate[bool](p, fmt.Sprintf(`fetch(%q, { credentials: "include" }).then(() => true, () => false)`, f.Controller.URL()+"/v1/nodes")) {
		t.Error("another origin can read the nodes")
	}
	checkUnchanged(t, f, table)

	// The same requests, with the same cookie, work from the dashboard's own page.
	p.do(chromedp.Navigate(f.Controller.URL()))
	p.expectFaults("another origin: "+other.URL, "CORS")
	for _, r := range requests {
		if status := p.post(r); status != http.StatusOK {
			t.Errorf("%s from the dashboard: HTTP status %d", r.route, status)
		}
	}
	awaitLoss(t, table)
}
