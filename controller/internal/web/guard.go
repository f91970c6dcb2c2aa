package web

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/apierror"
)

var securityHeaders = map[string]string{
	"Content-Security-Policy":      "default-src 'self'; base-uri 'none'; form-action 'self'; object-src 'none'; frame-ancestors 'none'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

// guard keeps other sites' pages from using a browser's cookie or certificate.
func guard(next http.Handler) http.Handler {
	var origins http.CrossOriginProtection
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		switch {
		// Any site can point its own name at 127.0.0.1. Under TLS the certificate gives that away.
		case r.TLS == nil && !IsLoopback((&url.URL{Host: r.Host}).Hostname()):
			refuse(w, status.New(codes.PermissionDenied, "plain HTTP is served only to localhost and loopback addresses: use one of those in the URL"))
		case origins.Check(r) != nil:
			refuse(w, status.New(codes.PermissionDenied, "a page of another origin may not act here: use the dashboard, or a client that is not a browser"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// IsLoopback reports whether a host is this one's loopback, whatever DNS says.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// refuse writes every error as a google.rpc.Status, whichever layer found it.
func refuse(w http.ResponseWriter, why *status.Status) {
	body, _ := jsonFormat.Marshal(status.Convert(apierror.Complete(why.Err())).Proto()) // A status is always fit for JSON.
	w.Header().Set("Content-Type", "application/json")
	if why.Code() == codes.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(runtime.HTTPStatusFromCode(why.Code()))
	_, _ = w.Write(body)
}
