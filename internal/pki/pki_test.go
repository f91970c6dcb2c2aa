package pki

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
)

func issue(t *testing.T, caDir, fabric string, role Role) *Credentials {
	t.Helper()
	authority, err := OpenAuthority(caDir, fabric)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := authority.Issue(dir, role, "x"); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(dir, keyFile)); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the key is not private: %v, %v", info, err)
	}
	c, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// meet returns the outcome of a handshake at each end.
func meet(t *testing.T, client, server *Credentials) (clientErr, serverErr error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = tls.Server(conn, server.ServerTLS()).HandshakeContext(t.Context())
		}
		served <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client.ClientTLS(HasRole(RoleController)))
	if err == nil {
		defer conn.Close()
	}
	return err, <-served
}

func TestOnlyFellowsWithTheRightRoleMeet(t *testing.T) {
	ca := t.TempDir()
	node, controller := issue(t, ca, "f", RoleNode), issue(t, ca, "f", RoleController)
	if clientErr, serverErr := meet(t, node, controller); clientErr != nil || serverErr != nil {
		t.Fatal(clientErr, serverErr)
	}
	if err, _ := meet(t, node, node); err == nil {
		t.Error("a node passed for a controller")
	}
	for name, stranger := range map[string]*Credentials{
		"another CA":     issue(t, t.TempDir(), "f", RoleController),
		"another fabric": issue(t, ca, "g", RoleController),
	} {
		if err, _ := meet(t, node, stranger); err == nil {
			t.Errorf("a server of %s was accepted", name)
		}
		// The stranger is willing, so only the server's check is tested.
		stranger.current().pool, stranger.identity = node.current().pool, node.identity
		if _, err := meet(t, stranger, controller); err == nil {
			t.Errorf("a client of %s was accepted", name)
		}
	}
}

func FuzzIdentity(f *testing.F) {
	for _, seed := range []string{"weft://f/node/n1", "weft://f/node/a/b", "weft://f/root/x", "weft://u@f/node/n1", "weft://f/node/n1?x", "weft://f/node/n%31", "weft:///node/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		uri, err := url.Parse(text)
		if err != nil {
			return
		}
		if id, err := identityOf(&x509.Certificate{URIs: []*url.URL{uri}}); err == nil && (id.check() != nil || id.String() != uri.String()) {
			t.Errorf("%q was read as %s", text, id)
		}
	})
}
