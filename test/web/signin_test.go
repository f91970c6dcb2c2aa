package web_test

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestOnlyTheWholeTokenSignsIn(t *testing.T) {
	t.Parallel()
	f := fabrictest.Shared()
	nobody := stranger(t, f.Controller.URL())
	viewer, admin := f.SignIn(t, pki.RoleViewer), f.SignIn(t, pki.RoleAdmin)
	good := viewer.GetToken()
	for _, bad := range []string{
		good[:len(good)-1], good + "a", strings.ToUpper(good), viewer.GetSignIn().GetId(), "weftsi1..", "é",
		strings.Replace(good, viewer.GetSignIn().GetId(), admin.GetSignIn().GetId(), 1),
	} {
		nobody.bearing(bad).expect(http.StatusUnauthorized, "GET /v1/nodes", "")
		if cookie := nobody.bearing(bad).expect(http.StatusUnauthorized, "POST /sign-in", "").header.Get("Set-Cookie"); cookie != "" {
			t.Errorf("%q got the cookie %s", bad, cookie)
		}
	}
	nobody.bearing(good).expect(http.StatusOK, "GET /v1/nodes", "")
	nobody.bearing(admin.GetToken()).expect(http.StatusForbidden, "POST /v1/sign-ins", `{"role": "viewer"}`)
}

func TestExpiryEndsCallsAndWatches(t *testing.T) {
	t.Parallel()
	f := fabrictest.Shared()
	// On a loaded machine a short token can expire before its watch opens.
	for ttl := time.Second; ; ttl *= 2 {
		made, err := f.Admin.CreateSignIn(t.Context(), &weftv1.CreateSignInRequest{Ttl: durationpb.New(ttl)})
		must.OK(t, err)
		c := stranger(t, f.Controller.URL()).bearing(made.GetToken())
		streamed := c.do("GET /v1/events:watch", "")
		if left := time.Until(made.GetSignIn().GetExpires().AsTime()); left > 0 {
			t.Fatalf("the watch ended %v early: %d %s", left, streamed.code, streamed.body)
		}
		if streamed.code == http.StatusOK {
			if _, last, _ := strings.Cut(streamed.body, `{"error"`); !strings.Contains(last, "UNAUTHENTICATED") {
				t.Errorf("the watch ended with %q", last)
			}
			c.expect(http.StatusUnauthorized, "GET /v1/nodes", "")
			return
		}
	}
}

func TestASignInHoldsOnEveryReplicaUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1, Controllers: 2, Dashboard: true, ControllerFlags: []string{"--log-level=debug"}})
	weft := func(args ...string) string {
		args = append(args, "--controller", f.Controller.Address(), "--credentials", f.Dir.AdminCredentials())
		return strings.TrimSpace(fabrictest.Spawn(t, fabrictest.Command(t, args...)).Succeed(t))
	}
	url, token, _ := strings.Cut(weft("dashboard", "--role", "viewer"), "/sign-in#")
	if url != f.Controller.URL() {
		t.Fatalf("the link leads to %q", url)
	}
	first, second := stranger(t, url).bearing(token), stranger(t, f.Controllers[1].URL()).bearing(token)
	fabrictest.Eventually(t, "the other replica to know it", func() bool { return second.do("GET /v1/nodes", "").code == http.StatusOK })
	second.expect(http.StatusForbidden, "POST /v1/paths:sweep", "")

	first.watch("")
	f.Controller.Terminate(t) // An open watch must not hold it up.
	f.Controller.Restart(t)
	first.expect(http.StatusOK, "GET /v1/nodes", "")

	parts := strings.Split(token, ".")
	id, secret := parts[1], parts[2]
	listed := weft("dashboard", "list")
	if !strings.Contains(listed, id) {
		t.Errorf("%s is not in:\n%s", id, listed)
	}
	open := second.watch("")
	if printed := weft("dashboard", "revoke", id, "-o", "json"); printed != `{"id":"`+id+`"}` {
		t.Errorf("revoke printed %q", printed)
	}
	if _, failure := open.until(never); failure.GetCode() != int32(codes.Unauthenticated) {
		t.Errorf("the watch ended with %v", failure)
	}
	first.expect(http.StatusUnauthorized, "GET /v1/nodes", "")
	second.expect(http.StatusUnauthorized, "GET /v1/nodes", "")
	if strings.Contains(f.Controllers[0].Log()+f.Controllers[1].Log()+weft("events", "-o", "json")+listed, secret) {
		t.Error("the secret is in a log, an event or the list")
	}
}

func TestTheLinkOfDevOutlivesItsController(t *testing.T) {
	t.Parallel()
	dir := dev.Dir(fabrictest.TempDir(t))
	process := fabrictest.Spawn(t, fabrictest.Command(t, "dev", "--nodes", "1", "--dir", string(dir)))
	process.Stdout.Expect(t, "ready")
	url, token, _ := strings.Cut(strings.TrimPrefix(process.Stdout.Line(t), "dashboard: "), "/sign-in#")
	exported, err := exec.Command("sh", "-c", `. "$1" && printf %s "$WEFT_API_URL $WEFT_API_TOKEN"`, "sh", dir.Env()).Output()
	must.OK(t, err)
	info, err := os.Stat(dir.Env())
	must.OK(t, err)
	if string(exported) != url+" "+token || info.Mode().Perm() != 0o600 {
		t.Errorf("env has %q and mode %v", exported, info.Mode())
	}

	killed, err := dir.Pid(dev.Controller)
	must.OK(t, err)
	must.OK(t, syscall.Kill(killed, syscall.SIGKILL))
	fabrictest.Eventually(t, "the next controller", func() bool {
		pid, err := dir.Pid(dev.Controller)
		return err == nil && pid != killed
	})
	stranger(t, url).bearing(token).expect(http.StatusOK, "POST /v1/tokens", `{"ttl": "60s"}`)
}
