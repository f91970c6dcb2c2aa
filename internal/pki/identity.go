// Package pki gives each party in a fabric an X.509 identity and builds the
// mutual TLS configurations that check it. A peer is known by its chain and by
// the URI in its certificate, never by a host name.
package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/weftfabric/weft/internal/names"
)

const scheme = "weft"

// Role is what the holder of a certificate may do.
type Role string

// The roles.
const (
	RoleNode       Role = "node"
	RoleController Role = "controller"
	RoleAdmin      Role = "admin"
	RoleViewer     Role = "viewer"
)

// Identity is the subject of a certificate: weft://FABRIC/ROLE/NAME.
type Identity struct {
	Fabric string
	Role   Role
	Name   string
}

func (id Identity) String() string { return id.uri().String() }

func (id Identity) uri() *url.URL {
	return &url.URL{Scheme: scheme, Host: id.Fabric, Path: "/" + string(id.Role) + "/" + id.Name}
}

func (id Identity) check() error {
	switch id.Role {
	case RoleNode, RoleController, RoleAdmin, RoleViewer:
		return errors.Join(names.Check("fabric", id.Fabric), names.Check(string(id.Role), id.Name))
	default:
		return fmt.Errorf("%q is not a role: use node, controller, admin or viewer", id.Role)
	}
}

// HasRole returns a check for [Credentials.ClientTLS] that accepts any holder
// of the role.
func HasRole(role Role) func(Identity) error {
	return func(id Identity) error {
		if id.Role != role {
			return fmt.Errorf("the peer is %s, not a %s: check its address", id, role)
		}
		return nil
	}
}

// PeerIdentity returns the identity of the other end of a connection that was
// made with a configuration from this package, which has verified the chain.
func PeerIdentity(state tls.ConnectionState) (Identity, error) {
	if len(state.PeerCertificates) == 0 {
		return Identity{}, errors.New("the peer sent no certificate: give it credentials from this fabric's CA")
	}
	return identityOf(state.PeerCertificates[0])
}

func identityOf(cert *x509.Certificate) (Identity, error) {
	var found []*url.URL
	for _, uri := range cert.URIs {
		if uri.Scheme == scheme {
			found = append(found, uri)
		}
	}
	if len(found) != 1 {
		return Identity{}, fmt.Errorf("the certificate has %d URIs of the form weft://FABRIC/ROLE/NAME: issue one with exactly one", len(found))
	}
	role, name, _ := strings.Cut(strings.TrimPrefix(found[0].Path, "/"), "/")
	id := Identity{Fabric: found[0].Host, Role: Role(role), Name: name}
	if err := id.check(); err != nil {
		return Identity{}, fmt.Errorf("the certificate's URI %q: %w", found[0], err)
	}
	if id.String() != found[0].String() {
		return Identity{}, fmt.Errorf("the certificate's URI %q has extra parts: issue one for %s", found[0], id)
	}
	return id, nil
}
