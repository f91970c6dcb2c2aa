package web

import (
	"context"
	"embed"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/grpc/status"
)

//go:embed pages
var pages embed.FS

// Link returns the address that signs a browser in. The token is in the fragment,
// which a browser sends to no server, proxy or Referer.
func Link(base, token string) string { return base + "/sign-in#" + token }

// signIn moves a link's token into a cookie, where scripts cannot read it.
type signIn struct {
	jar   cookieJar
	check func(ctx context.Context, token, from string) (time.Time, error)
}

func (s signIn) register(routes *http.ServeMux) {
	for path, file := range map[string]string{"/sign-in": "sign-in.html", "/sign-in.js": "sign-in.js", "/sign-in.css": "sign-in.css"} {
		routes.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, pages, "pages/"+file) })
	}
	routes.HandleFunc("POST /sign-in", func(w http.ResponseWriter, r *http.Request) {
		token := bearer(r)
		expires, err := s.check(r.Context(), token, r.RemoteAddr)
		if err != nil {
			refuse(w, status.Convert(err))
			return
		}
		s.jar.set(w, r, token, int(time.Until(expires).Seconds())+1)
		w.WriteHeader(http.StatusNoContent)
	})
	routes.HandleFunc("POST /sign-out", func(w http.ResponseWriter, r *http.Request) {
		s.jar.set(w, r, "", -1)
		w.WriteHeader(http.StatusNoContent)
	})
}

type cookieJar struct{ fabric string }

// name has the fabric and the port in it, because a host's ports share their cookies.
func (j cookieJar) name(r *http.Request) string {
	name := "weft-" + j.fabric + "-" + (&url.URL{Host: r.Host}).Port()
	if r.TLS != nil {
		return "__Host-" + name // No other host, and no plain HTTP, can set such a cookie.
	}
	return name
}

func (j cookieJar) set(w http.ResponseWriter, r *http.Request, token string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: j.name(r), Value: token, Path: "/", MaxAge: seconds,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil,
	})
}

func (j cookieJar) token(r *http.Request) string {
	if cookie, err := r.Cookie(j.name(r)); err == nil {
		return cookie.Value
	}
	return ""
}
