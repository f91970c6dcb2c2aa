// Package web is the controller's HTTP listener: the dashboard, the browser's
// sign-in, and REST. It decides nothing about roles. It turns a request into a gRPC
// call that carries the client's [Proof], and the gRPC server judges that.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"

	"github.com/weftfabric/weft/controller/internal/dashboard"
)

const (
	maxConnections = 2048
	maxHeaderBytes = 32 << 10
	// readTimeout bounds the TLS handshake, and the reading of a request.
	readTimeout = 15 * time.Second
	idleTimeout = 2 * time.Minute
)

// Config is what a listener needs.
type Config struct {
	// Fabric goes into the cookie's name.
	Fabric string
	// TLS must verify any certificate that a client shows. If it is nil, the listener
	// speaks plain HTTP, and answers only to the names of loopback.
	TLS *tls.Config
	// API is a connection to the gRPC server, on which that believes a [Proof].
	API *grpc.ClientConn
	// CheckToken returns when a bearer token expires, or a gRPC status that says why
	// it is not good. from is the client's host:port.
	CheckToken func(ctx context.Context, token, from string) (time.Time, error)
	Log        *slog.Logger
}

// Serve serves until ctx ends, and then closes every connection.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	handler, err := newHandler(ctx, config)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: handler, TLSConfig: config.TLS,
		ReadTimeout: readTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		// These are failed handshakes, of which a stranger can cause any number.
		ErrorLog: slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	listener = netutil.LimitListener(impatientListener{listener}, maxConnections)
	if config.TLS != nil {
		err = server.ServeTLS(listener, "", "")
	} else {
		err = server.Serve(listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func newHandler(ctx context.Context, config Config) (http.Handler, error) {
	jar := cookieJar{fabric: config.Fabric}
	rest, err := newREST(ctx, config.API, jar)
	if err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.Handle("/", dashboard.Handler())
	routes.Handle("/v1/", rest)
	signIn{jar: jar, check: config.CheckToken}.register(routes)
	return guard(routes), nil
}
