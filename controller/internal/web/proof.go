package web

import (
	"net/http"
	"strings"

	"google.golang.org/grpc/metadata"
)

const (
	addressKey     = "weft-address-bin"
	certificateKey = "weft-certificate-bin"
	tokenKey       = "weft-token-bin"
)

// Proof is what an HTTP client showed. It has a token, a certificate or neither.
type Proof struct {
	// Address is the client's host:port.
	Address string
	// Token is unchecked.
	Token string
	// Certificate is in DER, and the TLS handshake has verified it.
	Certificate []byte
}

// proofOf prefers what the client chose for this request to what a browser adds to all.
func proofOf(r *http.Request, jar cookieJar) Proof {
	proof := Proof{Address: r.RemoteAddr}
	if proof.Token = bearer(r); proof.Token == "" {
		proof.Token = jar.token(r)
	}
	if proof.Token == "" && r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		proof.Certificate = r.TLS.PeerCertificates[0].Raw
	}
	return proof
}

// bearer returns a header of another scheme whole, so that it is refused and not ignored.
func bearer(r *http.Request) string {
	header := r.Header.Get("Authorization")
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") && token != "" {
		return token
	}
	return header
}

func (p Proof) metadata() metadata.MD {
	return metadata.Pairs(addressKey, p.Address, tokenKey, p.Token, certificateKey, string(p.Certificate))
}

// ProofIn reads the metadata of a call that came over [Config.API]. On any other
// connection the caller could have written it.
func ProofIn(md metadata.MD) Proof {
	value := func(key string) string { return strings.Join(md.Get(key), "") }
	return Proof{Address: value(addressKey), Token: value(tokenKey), Certificate: []byte(value(certificateKey))}
}
