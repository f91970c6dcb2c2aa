// Package tcptest connects links over loopback for tests and benchmarks. It is
// not API.
package tcptest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/tcp"
)

// Pair returns the two ends of a link, which are closed when the test ends.
func Pair(tb testing.TB, kind link.Kind) (a, b link.Link) {
	tb.Helper()
	var err error
	if kind == link.Unix {
		a, b, err = tcp.Pair()
		check(tb, err)
	} else {
		a, b = overLoopback(tb, kind)
	}
	tb.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

// overLoopback shakes hands under TLS, as agents do even for a plaintext link.
func overLoopback(tb testing.TB, kind link.Kind) (a, b link.Link) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(tb, err)
	defer listener.Close()
	addr, _ := listener.Addr().(*net.TCPAddr)
	dialed, err := net.DialTCP("tcp", nil, addr)
	check(tb, err)
	accepted, err := listener.AcceptTCP()
	check(tb, err)

	config := selfSigned(tb)
	near, far := tcp.Wrap(dialed), tcp.Wrap(accepted)
	client, server := tls.Client(near, config), tls.Server(far, config)
	served := make(chan error, 1)
	go func() { served <- server.HandshakeContext(tb.Context()) }()
	check(tb, client.HandshakeContext(tb.Context()))
	check(tb, <-served)
	if kind == link.TCP {
		client, server = nil, nil
	}
	a, err = tcp.NewLink(near, client)
	check(tb, err)
	b, err = tcp.NewLink(far, server)
	check(tb, err)
	return a, b
}

func selfSigned(tb testing.TB) *tls.Config {
	const name = "link.test"
	public, private, err := ed25519.GenerateKey(nil)
	check(tb, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(tb, err)
	leaf, err := x509.ParseCertificate(der)
	check(tb, err)
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	return &tls.Config{
		Certificates:                []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs:                     roots,
		ServerName:                  name,
		MinVersion:                  tls.VersionTLS13,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
