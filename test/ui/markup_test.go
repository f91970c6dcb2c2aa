//go:build ui

package ui_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// markup makes an element that marked selects, wherever it is parsed.
const (
	markup = `'><img src=marked onerror=alert(1)>`
	marked = `img[src*=marked]`
)

func testMarkup(t *testing.T, b browser) {
	f, _ := startShared(t, fabrictest.Options{})
	ctx := fabrictest.Context(t)
	apply(ctx, t, f, &weftv1.Member{Name: "n1", Labels: map[string]string{markup: markup}})
	must(wefttest.Attach(t, f.Node(1)).Export(ctx, "guarded", 64, weft.Rule("read:label.zone="+markup)))(t)
	// The audit event of a refused change quotes the mistake as its reason.
	if _, err := f.Admin.ChangeConfig(ctx, &weftv1.ChangeConfigRequest{Change: &weftv1.ChangeConfigRequest_AddNode{AddNode: &weftv1.Member{Name: markup}}}); err == nil {
		t.Fatal("a node's name may hold markup")
	}
	p := b.signIn(t, f, pki.RoleAdmin)
	isText := func(selector string) {
		t.Helper()
		p.await(selector, markup)
		if n := p.count(marked); n > 0 {
			t.Errorf("%s: markup became %d elements", evaluate[string](p, `location.hash`), n)
		}
	}

	for _, v := range views {
		p.show(v)
		switch v.name {
		case "topology":
			p.hover(disc("n1"))
			isText(".panel")
		case "matrix":
			p.hover(cell("n1", "n1"))
			isText(".panel")
		case "node":
			isText(`[aria-label=About]`)
			isText(`table[aria-label=Segments]`)
		case "sessions":
			// It shows nothing that a user wrote, but for its filter.
		default:
			isText("main")
		}
	}

	escaped := url.QueryEscape(markup)
	p.visit("#/matrix?by=" + escaped)
	isText(".matrix th")
	p.click(cell(markup, markup))
	isText(".trail")
	p.visit("#/topology?by=" + escaped)
	p.hover(disc(markup))
	isText(".panel h2")

	p.allowFailedRequests()
	p.visit("#/sessions?node=" + escaped)
	p.until(fmt.Sprintf(`document.querySelector("input[name=node]").value === %q && !document.querySelector(%q)`, markup, marked))
	p.visit("#/nodes/" + escaped)
	p.await("main", "There is no such node")
	if p.count(marked) > 0 {
		t.Error("a name in the address became an element")
	}

	// Had it been parsed, both the search above and the watch on the console would tell.
	for _, fault := range p.takeFaults() {
		t.Error(fault)
	}
	evaluate[string](p, fmt.Sprintf(`document.body.appendChild(document.createElement("p")).innerHTML = %q`, markup))
	p.await(marked, "")
	p.expectFaults("Content Security Policy")
}
