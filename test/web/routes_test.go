package web_test

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"sigs.k8s.io/yaml"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
)

// notForOperators are the RPCs of agents, replicas and applications. Any other needs a route.
var notForOperators = regexp.MustCompile(`^weft\.v1\.((Agent|Control|Probe|Inquiry)Service\.|IdentityService\.(Join|Renew)$)`)

// routes returns "METHOD PATH" by RPC.
func routes(t *testing.T) map[string]string {
	text, err := os.ReadFile("../../proto/routes.yaml")
	must.OK(t, err)
	var config struct {
		HTTP struct{ Rules []map[string]string }
	}
	must.OK(t, yaml.Unmarshal(text, &config))
	byRPC := map[string]string{}
	for _, rule := range config.HTTP.Rules {
		for _, method := range []string{"get", "post", "delete"} {
			if path := rule[method]; path != "" {
				byRPC[rule["selector"]] = strings.ToUpper(method) + " " + path
			}
		}
	}
	return byRPC
}

func TestEveryOperatorRPCHasARouteAndIsInTheReference(t *testing.T) {
	t.Parallel()
	routed := routes(t)
	reference, err := os.ReadFile("../../api-docs/reference.md")
	must.OK(t, err)
	count := 0
	protoregistry.GlobalFiles.RangeFilesByPackage("weft.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				name := string(methods.Get(j).FullName())
				if notForOperators.MatchString(name) {
					continue
				}
				count++
				if route := routed[name]; route == "" {
					t.Errorf("%s has no route: add one to proto/routes.yaml", name)
				} else if !strings.Contains(string(reference), "`"+route+"`") {
					t.Errorf("%s is not in the reference: list it in buf.gen.yaml", name)
				}
			}
		}
		return true
	})
	if count != len(routed) {
		t.Errorf("%d routes for %d operators' RPCs", len(routed), count)
	}
}

func TestEveryRouteReachesItsRPCAndKeepsItsRoles(t *testing.T) {
	t.Parallel()
	nobody := stranger(t, fabrictest.Shared().Controller.URL())
	viewer, admin := signedIn(t, pki.RoleViewer), signedIn(t, pki.RoleAdmin)
	variable := regexp.MustCompile(`\{\w+\}`)
	for rpc, route := range routes(t) {
		route = variable.ReplaceAllString(route, "aaaaaaaaaa")
		if strings.HasSuffix(route, ":watch") {
			route += "?cursor=nonsense"
		}
		nobody.expect(http.StatusUnauthorized, route, "")

		able := admin
		switch {
		case strings.HasSuffix(rpc, "CreateSignIn"): // It takes a certificate.
			continue
		case strings.HasPrefix(route, "GET "), strings.HasSuffix(rpc, "RevokeSignIn"):
			able = viewer
		default:
			dot := strings.LastIndex(rpc, ".")
			if refusal := viewer.expect(http.StatusForbidden, route, ""); !strings.Contains(refusal.body, rpc[:dot]+"/"+rpc[dot+1:]) {
				t.Errorf("%s did not reach %s: %s", route, rpc, refusal.body)
			}
		}
		a := able.do(route, "")
		if !slices.Contains([]int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound}, a.code) || strings.Contains(a.body, "no route") {
			t.Errorf("%s by a caller who may: %d %s", route, a.code, a.body)
		}
	}
}
