package controller

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/test/bufconn"

	"github.com/weftfabric/weft/controller/internal/web"
	"github.com/weftfabric/weft/internal/pki"
)

const gatewayBufferBytes = 256 << 10

// HTTP says how a controller serves its dashboard and REST.
type HTTP struct {
	// Listen is a host:port. If it is empty, neither is served.
	Listen string
	// Plaintext does without TLS. Listen must then be on loopback.
	Plaintext bool
	// CertFile and KeyFile are PEM files to show in place of the controller's
	// certificate. They are read at each handshake, so they can be replaced.
	CertFile, KeyFile string
	// URL is what sign-in links begin with. It defaults to Listen's.
	URL string
	// Listening, if set, is called with Listen's URL, before Config.Ready.
	Listening func(url string)
}

func (h HTTP) check() error {
	ownCertificate := h.CertFile != "" || h.KeyFile != ""
	switch host, _, _ := net.SplitHostPort(h.Listen); {
	case h.Listen == "" && (h.Plaintext || h.URL != "" || ownCertificate):
		return errors.New("the --http flags have no listener to apply to: give --http-listen too")
	case h.Plaintext && !web.IsLoopback(host):
		return fmt.Errorf("plain HTTP on %s would show tokens to the network: listen on 127.0.0.1, or drop --http-plaintext", h.Listen)
	case h.Plaintext && ownCertificate:
		return errors.New("plain HTTP shows no certificate: drop --http-plaintext, or --http-cert and --http-key")
	case ownCertificate:
		if _, err := h.certificate(nil); err != nil {
			return err
		}
	}
	if h.URL == "" {
		return nil
	}
	u, err := url.Parse(h.URL)
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || strings.TrimSuffix(h.URL, "/") != u.Scheme+"://"+u.Host {
		return fmt.Errorf("--http-url is %q: give https://HOST[:PORT], with no path", h.URL)
	}
	return nil
}

func (h HTTP) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := pki.LoadKeyPair(h.CertFile, h.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("load the dashboard's certificate (--http-cert and --http-key must be a pair of PEM files): %w", err)
	}
	return &pair, nil
}

// tls returns nil for plain HTTP.
func (h HTTP) tls(own *pki.Credentials) *tls.Config {
	switch {
	case h.Plaintext:
		return nil
	case h.CertFile != "":
		return own.WebTLS(h.certificate)
	default:
		return own.WebTLS(nil)
	}
}

func (h HTTP) urlOf(address *net.TCPAddr) string {
	if h.Plaintext {
		return "http://" + address.String()
	}
	return "https://" + address.String()
}

// dashboardURL returns where the caller in ctx can find the listener, if there is one.
func (r *replica) dashboardURL(ctx context.Context) string {
	if r.config.HTTP.URL != "" || r.httpListener == nil {
		return strings.TrimSuffix(r.config.HTTP.URL, "/")
	}
	address := *r.httpListener.Addr().(*net.TCPAddr)
	if p, ok := peer.FromContext(ctx); ok && address.IP.IsUnspecified() {
		if reached, ok := p.LocalAddr.(*net.TCPAddr); ok {
			address.IP = reached.IP
		}
	}
	return r.config.HTTP.urlOf(&address)
}

// serveHTTP connects the REST gateway to server in memory, so that its calls pass
// the interceptors that all others do.
func (r *replica) serveHTTP(ctx context.Context, group *errgroup.Group, server *grpc.Server) {
	pipe := bufconn.Listen(gatewayBufferBytes)
	group.Go(func() error {
		if err := server.Serve(gatewayListener{pipe}); !errors.Is(err, grpc.ErrServerStopped) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		api, err := grpc.NewClient("passthrough:///gateway", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
		if err != nil {
			return err
		}
		defer api.Close()
		return web.Serve(ctx, r.httpListener, web.Config{
			Fabric: r.config.Credentials.Identity().Fabric, TLS: r.config.HTTP.tls(r.config.Credentials),
			API: api, CheckToken: r.checkToken, Log: r.config.Log,
		})
	})
	url := r.config.HTTP.urlOf(r.httpListener.Addr().(*net.TCPAddr))
	r.config.Log.Info("serving the dashboard and REST", "url", url)
	if r.config.HTTP.Listening != nil {
		r.config.HTTP.Listening(url)
	}
}

func (r *replica) checkToken(ctx context.Context, token, from string) (time.Time, error) {
	held, err := r.findSignIn(token)
	if err != nil {
		r.audit(peer.NewContext(ctx, &peer.Peer{Addr: clientAddress(from)}), "signin.use", "", err)
	}
	return held.Expires, err
}

// gatewayListener marks its connections for [doorway].
type gatewayListener struct{ net.Listener }

type gatewayConn struct{ net.Conn }

func (l gatewayListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return gatewayConn{conn}, err
}
