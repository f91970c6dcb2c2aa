//go:build ui

package ui_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/pki"
)

const (
	// patience bounds one step in a page.
	patience = time.Minute
	maxTabs  = 100
)

type browser struct{ ctx context.Context }

func startBrowser(t *testing.T) browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v: install Chromium", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	t.Cleanup(func() {
		stop()
		release()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return browser{ctx}
}

// page is a tab with cookies of its own. Its test fails on an exception, an error
// in the console, a breach of the content security policy or a request to another origin.
type page struct {
	t      *testing.T
	ctx    context.Context
	origin string

	mu     sync.Mutex
	faults []string
	// refusable says that requests may fail, which the browser logs as errors.
	refusable bool
}

func (b browser) open(t *testing.T, origin string) *page {
	t.Helper()
	p := &page{t: t, origin: origin}
	ctx, stop := chromedp.NewContext(b.ctx, chromedp.WithNewBrowserContext(), chromedp.WithListener(p.observe))
	p.ctx = ctx
	t.Cleanup(func() {
		stop()
		for _, fault := range p.takeFaults() {
			t.Error(fault)
		}
	})
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1440, 900)); err != nil {
		t.Fatal(err)
	}
	return p
}

func (b browser) signIn(t *testing.T, f *fabrictest.Fabric, role pki.Role) *page {
	t.Helper()
	p := b.open(t, f.Controller.URL())
	p.follow(f.SignIn(t, role).GetLink())
	return p
}

// follow opens a link that signs in.
func (p *page) follow(link string) {
	p.t.Helper()
	p.do(chromedp.Navigate("about:blank"))
	// The link's page leaves before it has loaded, so Navigate might wait in vain.
	p.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`location.href = %q`, link)))
	p.await(`body[data-connection=live] #verdict`, "")
}

func (p *page) observe(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		p.faults = append(p.faults, fmt.Sprintf("exception: %s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *runtime.EventConsoleAPICalled:
		if e.Type == "error" {
			p.faults = append(p.faults, fmt.Sprintf("console: %s%s", e.Args[0].Value, e.Args[0].Description))
		}
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" && (e.Entry.Source != "network" || !p.refusable) {
			p.faults = append(p.faults, fmt.Sprintf("%s: %s %s", e.Entry.Source, e.Entry.Text, e.Entry.URL))
		}
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, p.origin+"/") {
			p.faults = append(p.faults, "another origin: "+e.Request.URL)
		}
	}
}

func (p *page) takeFaults() (faults []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	faults, p.faults = p.faults, nil
	return faults
}

// expectFaults waits for a fault that holds each text, and forgives all so far.
func (p *page) expectFaults(texts ...string) {
	p.t.Helper()
	var seen string
	fabrictest.Eventually(p.t, fmt.Sprintf("the faults %q", texts), func() bool {
		seen += strings.Join(p.takeFaults(), "\n")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(seen, text) })
	})
}

func (p *page) allowFailedRequests() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusable = true
}

func try[T any](p *page, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	must(try(p, chromedp.Steps(steps...)))(p.t)
}

// evaluate returns the value of an expression, or of the promise that it gives.
func evaluate[T any](p *page, expression string) T {
	p.t.Helper()
	return must(try(p, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise)))(p.t)
}

// until waits for an expression to be true. It may fail meanwhile, as one does
// while a document gives way to the next.
func (p *page) until(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		holds, err := try(p, chromedp.Evaluate[bool](expression))
		if holds {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("timed out waiting for %s (%v) in:\n%s", expression, err, evaluate[string](p, `location.href + "\n" + document.body.innerText`))
		}
	}
}

// await waits for an element that matches selector and holds text.
func (p *page) await(selector, text string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].some((e) => e.textContent.includes(%q))`, selector, text))
}

func (p *page) awaitNone(selector string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`!document.querySelector(%q)`, selector))
}

func (p *page) count(selector string) int {
	p.t.Helper()
	return evaluate[int](p, fmt.Sprintf(`document.querySelectorAll(%q).length`, selector))
}

// visit goes to an address of the dashboard, and returns once its view is mounted.
func (p *page) visit(hash string) {
	p.t.Helper()
	evaluate[bool](p, fmt.Sprintf(`location.hash === %[1]q || new Promise((done) => {
		addEventListener("hashchange", () => done(true), { once: true });
		location.hash = %[1]q;
	})`, hash))
}

func (p *page) show(v view) {
	p.t.Helper()
	p.visit(v.hash)
	p.await(v.loaded, "")
	p.awaitNone("main .loading")
}

// mouse returns the middle of an element, once the pointer there would hit it.
func (p *page) mouse(selector string) (x, y float64) {
	p.t.Helper()
	p.until(fmt.Sprintf(`((e) => {
		e.scrollIntoView({ block: "nearest" });
		const box = (e.querySelector("circle") ?? e).getBoundingClientRect();
		window.aim = [box.x + box.width / 2, box.y + box.height / 2];
		return e.contains(document.elementFromPoint(...window.aim));
	})(document.querySelector(%q))`, selector))
	aim := evaluate[[2]float64](p, `window.aim`)
	return aim[0], aim[1]
}

func (p *page) click(selector string) {
	p.t.Helper()
	p.do(chromedp.MouseClickXY(p.mouse(selector)))
}

func (p *page) hover(selector string) {
	p.t.Helper()
	x, y := p.mouse(selector)
	p.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y))
}

func (p *page) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until an element that matches selector has the focus.
func (p *page) tabTo(selector string) {
	p.t.Helper()
	p.await(selector, "")
	for range maxTabs {
		if evaluate[bool](p, fmt.Sprintf(`document.activeElement.matches(%q)`, selector)) {
			return
		}
		p.press(kb.Tab)
	}
	p.t.Fatalf("Tab does not reach %s", selector)
}
