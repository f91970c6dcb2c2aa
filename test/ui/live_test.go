//go:build ui

package ui_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// noReload returns a function that fails the test if the document has been loaded again.
func (p *page) noReload() func() {
	evaluate[bool](p, `window.kept = true`)
	return func() {
		p.t.Helper()
		if !evaluate[bool](p, `window.kept === true`) {
			p.t.Error("the page was loaded again")
		}
	}
}

func testLive(t *testing.T, b browser) {
	f, _ := startShared(t, fabrictest.Options{})
	p := b.signIn(t, f, pki.RoleViewer)
	defer p.noReload()()

	p.visit("#/segments")
	p.await(row("Segments", "n1/default/table"), "")
	f.Node(3).Start(t, "segment", "export", "fresh", "--size", "4k").Stdout.Expect(t, "ready")
	p.await(row("Segments", "n3/default/fresh"), "4 KiB")

	p.visit("#/nodes")
	p.await(row("Nodes", "n3"), "Up")
	f.Node(3).Kill()
	p.await(row("Nodes", "n3"), "Down")

	p.visit("#/nodes/n3")
	p.await(`.notice.bad`, "The node is down.")
	p.visit("#/topology")
	p.await(disc("n3")+".down", "Down")
	f.Node(3).Restart(t)
	p.await(disc("n3")+".up", "")
}

func testConfiguration(t *testing.T, b browser) {
	f := fabrictest.Start(t, fabrictest.Options{Nodes: fabrictest.NoNodes, Dashboard: true})
	members := []*weftv1.Member{{Name: "n1"}, {Name: "n10"}, {Name: "n100"}, {Name: "n2"}}
	apply(fabrictest.Context(t), t, f, members...)
	f.AddNode(t)
	f.AwaitUp(t)

	p := b.signIn(t, f, pki.RoleViewer)
	p.visit("#/config")
	p.await(`.card footer`, "No agent was attached at the time.")
	p.await(row("Members", "n2"), "")
	order := evaluate[string](p, `[...document.querySelectorAll("table[aria-label=Members] tr[data-key]")].map((r) => r.dataset.key).join()`)
	if order != "n1,n2,n10,n100" {
		t.Errorf("the members are listed as %s", order)
	}

	apply(fabrictest.Context(t), t, f, members[:2]...)
	p.await(`.card footer`, "1 of 1 agent attached at the time enabled it.")
}

func testNodePage(t *testing.T, b browser) {
	f, table := startShared(t, fabrictest.Options{AgentFlags: map[string][]string{"n1": {"--quota-names=1"}}, ControllerFlags: []string{"--down-after=1m"}})
	go churn(t.Context(), table, 0)
	if _, err := wefttest.Attach(t, f.Node(1)).Export(t.Context(), "second", 64); err == nil {
		t.Fatal("the quota admitted a second name")
	}
	p := b.signIn(t, f, pki.RoleViewer)
	p.visit("#/nodes/n1")
	p.await(`[data-stat=Receiving]`, "iB/s")
	p.await(`[aria-label=Throughput] .series.s1[d*=L]`, "")
	p.await(`[aria-label^="Round trip"] .series.s0[d*=L]`, "")
	p.await(row("Sessions", "n1 n2"), "TCP")
	p.await(`table[aria-label=Clients] .quota.bad`, "1 of 1")
	p.await(`table[aria-label=Clients]`, "1 refusal")
	p.await(row("Segments", "n1/default/table"), "1 MiB")

	p.allowFailedRequests()
	f.Node(1).Stop(t)
	p.await(`.notice.warn`, "Its agent does not answer.")
	p.await(`[aria-label=Clients]`, "Not known")
	p.await(`[data-stat=Receiving] strong`, "–")
	f.Node(1).Resume()
	p.await(`table[aria-label=Clients]`, "1 refusal")
	p.visit("#/nodes/n9")
	p.await("main", "There is no such node")
}

func testExploring(t *testing.T, b browser) {
	f, _ := startShared(t, fabrictest.Options{Proxied: true})
	east := map[string]string{"zone": "east"}
	apply(fabrictest.Context(t), t, f, &weftv1.Member{Name: "n1", Labels: east}, &weftv1.Member{Name: "n2", Labels: east}, &weftv1.Member{Name: "n3", Relay: true})
	p := b.signIn(t, f, pki.RoleAdmin)

	p.visit("#/matrix?show=trouble")
	p.await(".picture", "No trouble")
	f.Between(f.Node(1), f.Node(2), fabrictest.Refuse)
	p.await(cell("n1", "n2"), "Relayed")
	p.awaitNone(cell("n3", "n1"))

	p.visit("#/matrix")
	p.click(`[data-action=sweep]`)
	p.await("main [role=status]", "Swept")
	p.await(cell("n3", "n1"), "TCP")
	p.tabTo(cell("n1", "n1"))
	p.press(kb.ArrowRight)
	p.await(`.panel [aria-label="n1 → n2"]`, "Relay via n3")
	p.hover(cell("n3", "n1"))
	p.await(`.panel [aria-label="n3 → n1"]`, "Measured")

	p.visit("#/topology?by=zone")
	p.await(disc("no zone"), "1 node")
	p.click(disc("east"))
	p.await(".trail", "zone east")
	p.await(".picture .tag", "Relayed")
	p.await(disc("n3")+".outside", "")
	p.press("/nowhere")
	p.await(".picture", "No node matches")

	// A fleet with no labels is grouped by ranges of names, which hold each node once.
	sizes := evaluate[[]int](p, `import("/charts/groups.js").then(({ divide, within }) => {
		const open = (nodes) => divide(nodes, "").flatMap((group) => (group.range ? open(within(nodes, [group.range])) : group.nodes));
		const nodes = Array.from({ length: 2000 }, (_, i) => ({ name: "n" + i, labels: {} }));
		return [divide(nodes, "").length, open(nodes).length, new Set(open(nodes)).size];
	})`)
	if got := fmt.Sprint(sizes); got != "[32 2000 2000]" {
		t.Errorf("groups, nodes reached and distinct nodes: %s", got)
	}
}

func testConnection(t *testing.T, b browser) {
	f, _ := startShared(t, fabrictest.Options{})
	p := b.open(t, f.Controller.URL())
	p.allowFailedRequests()
	signedOut := func() {
		t.Helper()
		p.await(`body[data-connection=signed-out] main`, "weft dashboard")
		if text := evaluate[string](p, `document.body.textContent`); strings.Contains(text, "n1") {
			t.Errorf("the page shows the fabric to a stranger: %s", text)
		}
	}
	p.do(chromedp.Navigate(f.Controller.URL() + "/#/nodes"))
	signedOut()

	p.follow(f.SignIn(t, pki.RoleViewer).GetLink())
	sameDocument := p.noReload()
	p.visit("#/segments")
	p.await(row("Segments", "n1/default/table"), "")
	f.Controller.Kill()
	p.await(`body[data-connection=disconnected] #stale`, "Disconnected")
	p.await(row("Segments", "n1/default/table"), "")

	must(wefttest.Attach(t, f.Node(2)).Export(fabrictest.Context(t), "meanwhile", 64))(t)
	f.Controller.Restart(t)
	p.await(`body[data-connection=live] `+row("Segments", "n2/default/meanwhile"), "")
	p.awaitNone("#stale")
	sameDocument()

	p.click("#sign-out")
	signedOut()
}
