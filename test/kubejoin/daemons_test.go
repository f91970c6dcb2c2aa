package kubejoin

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// terminate checks that a daemon stops cleanly.
func terminate(t *testing.T, p *fabrictest.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.ExitCode(t); code != 0 {
		t.Errorf("exit code %d after SIGTERM", code)
	}
}

// spareAddress is for a listener that does not say where it is. Its host is its own.
func spareAddress() string {
	return fmt.Sprintf("127.%d.%d.%d:22400", 1+rand.N(254), rand.N(256), rand.N(256))
}

func awaitProbe(t *testing.T, address, path string, want int) {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	fabrictest.Eventually(t, fmt.Sprint(path, " to give ", want), func() bool {
		response, err := client.Do(must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, http.NoBody)))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == want
	})
}

func TestAControllerIsReadyWhileItHasEtcd(t *testing.T) {
	s := newSite(t)
	s.address = spareAddress()
	probes, etcdURL := spareAddress(), url.URL{Scheme: "http", Host: spareAddress()}
	start := func() *fabrictest.Process {
		// With an external etcd it needs no folder to write in.
		p := s.spawn("controller", "--listen", s.address, "--health-listen", probes, "--ca", s.path("ca"), "--fabric=prod",
			"--etcd", etcdURL.String(), "--state-dir", s.path("ca/tls.crt/state"))
		awaitProbe(t, probes, "/livez", http.StatusOK)
		awaitProbe(t, probes, "/readyz", http.StatusServiceUnavailable)
		return p
	}
	terminate(t, start())
	controller := start()

	config := embed.NewConfig()
	config.Dir, config.LogLevel, config.TickMs, config.ElectionMs = s.path("etcd"), "fatal", 20, 100
	config.ListenPeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = nil, []url.URL{etcdURL}, []url.URL{etcdURL}
	etcd := must.Get(embed.StartEtcd(config))
	t.Cleanup(etcd.Close)
	awaitProbe(t, probes, "/readyz", http.StatusOK)
	if token := s.run("token", "create", "--fabric=prod"); !strings.HasSuffix(token, ".prod\n") {
		t.Errorf("the token %q is not of fabric prod", token)
	}

	etcd.Server.HardStop()
	awaitProbe(t, probes, "/readyz", http.StatusServiceUnavailable)
	awaitProbe(t, probes, "/livez", http.StatusOK)
	terminate(t, controller)
}

func TestAnAgentIsReadyOnceItHasJoined(t *testing.T) {
	s := newSite(t).install()
	probes := spareAddress()
	start := func(ready int) *fabrictest.Process {
		p := s.pod("n1", "--health-listen", probes)
		awaitProbe(t, probes, "/livez", http.StatusOK)
		awaitProbe(t, probes, "/readyz", ready)
		return p
	}
	terminate(t, start(http.StatusServiceUnavailable))
	pod := start(http.StatusServiceUnavailable)
	s.api.setNode("n1", true)
	awaitProbe(t, probes, "/readyz", http.StatusOK)
	terminate(t, pod)
	s.controller.Stop()
	terminate(t, start(http.StatusOK))
}

func TestBadFlagsAreNamed(t *testing.T) {
	s := newSite(t)
	token, ca := "--service-account-token-file="+s.write("token", []byte("x")), "--controller-ca="+s.path("ca/tls.crt")
	s.spawn("cert", "issue", "controller", "c", s.path("c"), "--ca", s.path("ca")).Succeed(t)
	controller := func(flags ...string) *fabrictest.Process {
		return s.spawn(append([]string{"controller", "--listen=127.0.0.1:0", "--state-dir", s.path("state")}, flags...)...)
	}
	// An etcd from before 3.5 lacks the first method that a controller calls.
	old, listener := grpc.NewServer(), must.Get(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	go func() { _ = old.Serve(listener) }()
	defer old.Stop()
	for why, p := range map[string]*fabrictest.Process{
		"older than 3.5":                    controller("--ca", s.path("ca"), "--etcd=http://"+listener.Addr().String()),
		"go together":                       s.agent("a", token),
		"give one":                          s.agent("b", token, ca, "--token-file=x"),
		"give --node":                       s.agent("", token, ca),
		"holds no PEM certificate":          s.agent("d", token, "--controller-ca", s.path("token")),
		"read --service-account-token-file": s.agent("e", "--service-account-token-file", s.path("absent"), ca),
		"give --health-listen":              s.agent("f", token, ca, "--health-listen=nonsense"),
		"as NAMESPACE/NAME":                 controller("--ca", s.path("ca"), "--kubernetes-agents=agent"),
		"works in a pod":                    controller("--ca", s.path("ca"), "--kubernetes-agents=weft/agent"),
		"give --ca along with":              controller("--credentials", s.path("c"), "--kubernetes-agents=weft/agent"),
		"outside fabric prod":               controller("--credentials", s.path("c"), "--fabric=prod"),
		"not a CA's":                        controller("--ca", s.path("c")),
		"give --controller along with --":   s.spawn("node", "list", "--ca", s.path("ca")),
	} {
		if code := p.ExitCode(t); code != 1 || !strings.Contains(p.Stderr.String(), why) {
			t.Errorf("exit code %d and %q, want 1 and %q", code, p.Stderr, why)
		}
	}
}
