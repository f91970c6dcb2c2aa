package doctor

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/weftfabric/weft/internal/pki"
)

// A certificate ends soon in the last quarter of its life, but not before the
// last 30 days. One that its agent renews does so halfway from when that was due.
const (
	soonShare = 4
	soon      = 30 * 24 * time.Hour
)

const reissue = `issue new credentials with "weft cert issue", or have the node join again`

func (p *patient) checkCertificate(context.Context) Finding {
	_, finding := p.credentials()
	return finding
}

// loadCredentials returns the credentials if they are fit to show.
func (p *patient) loadCredentials() (*pki.Credentials, Finding) {
	switch {
	case p.Credentials == nil && (len(p.Controllers) > 0 || p.Role != ""):
		return nil, failure("certificate-missing", "there are no credentials to check, or to show a controller", "give --credentials or --ca")
	case p.Credentials == nil:
		return nil, skipped("no --credentials are given, and an application needs none")
	}
	credentials, err := p.Credentials()
	if err != nil {
		return nil, explainLoad(err)
	}
	finding := p.judgeCredentials(credentials, time.Now())
	if finding.Result == Failed {
		return nil, finding
	}
	return credentials, finding
}

func explainLoad(err error) Finding {
	file, _ := errors.AsType[*fs.PathError](err)
	switch {
	case file != nil && errors.Is(err, fs.ErrNotExist):
		return failure("certificate-missing", file.Path+" does not exist", "correct the folder's path, or "+reissue)
	case file != nil:
		return failure("certificate-unreadable", fmt.Sprintf("uid %d cannot read %s: %v", os.Getuid(), file.Path, file.Err),
			"run as the file's owner, or let this user read it")
	case strings.Contains(err.Error(), "does not match public key"): // crypto/tls has no type for it
		return failure("key-mismatch", "tls.key is not the key of tls.crt", "copy both from the same issue, or "+reissue)
	}
	return failure("certificate-malformed", err.Error(), reissue)
}

func (p *patient) judgeCredentials(credentials *pki.Credentials, now time.Time) Finding {
	cert, id := credentials.Certificate(), credentials.Identity()
	_, chainErr := credentials.RootPin()
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](chainErr)
	switch {
	case now.After(cert.NotAfter):
		return failure("certificate-expired", fmt.Sprintf("the certificate of %s expired at %s, and it is now %s", id, stamp(cert.NotAfter), stamp(now)), reissue)
	case now.Before(cert.NotBefore):
		return failure(notYetValid, fmt.Sprintf("the certificate of %s is valid only from %s, and it is now %s", id, stamp(cert.NotBefore), stamp(now)),
			"set the clock of this host or of the issuer, whichever is wrong; if the issuer's, "+reissue)
	case isInvalid && invalid.Reason == x509.Expired:
		return failure("ca-expired", fmt.Sprintf("the CA above %s is valid only from %s to %s", id, stamp(invalid.Cert.NotBefore), stamp(invalid.Cert.NotAfter)),
			"check this host's clock; if it is right, renew the CA and "+reissue)
	case chainErr != nil:
		return failure("certificate-other-ca", chainErr.Error(), "put the ca.crt of the CA that issued it beside it, or "+reissue)
	case id.Role != p.Role && (p.Role != "" || !isOperator(id.Role)):
		return failure("certificate-role", fmt.Sprintf("the certificate is for %s, and the role must be %s", id, cmp.Or(p.Role, "admin or viewer")),
			fmt.Sprintf("give --credentials of that role or, to check these, add --role %s", id.Role))
	case cert.NotAfter.Sub(now) < min(soon, cert.NotAfter.Sub(cert.NotBefore)/soonShare) && !pki.Renewable(cert):
		return warning("certificate-expiring", fmt.Sprintf("the certificate of %s expires at %s", id, stamp(cert.NotAfter)), reissue)
	case pki.Renewable(cert) && now.After(pki.RenewalTime(cert).Add(cert.NotAfter.Sub(pki.RenewalTime(cert))/2)):
		return warning("certificate-expiring", fmt.Sprintf("the certificate of %s expires at %s, and was due for renewal at %s", id, stamp(cert.NotAfter), stamp(pki.RenewalTime(cert))),
			"check that its agent runs, and reaches a controller that has --ca")
	}
	return okf("%s, valid until %s", id, stamp(cert.NotAfter))
}

func isOperator(role pki.Role) bool { return role == pki.RoleAdmin || role == pki.RoleViewer }

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
