package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/pki"
)

// controller is what a controller has said.
type controller struct {
	// It read time off its clock between asked and answered, which are by ours.
	asked, answered, time time.Time
	rdma                  fabricconfig.RDMAPolicy
	nodesUp, nodesDown    uint32
}

func (p *patient) checkController(context.Context) Finding {
	_, finding := p.controller()
	return finding
}

func (p *patient) askController(ctx context.Context) (*controller, Finding) {
	if len(p.Controllers) == 0 {
		return nil, skipped("no --controller is given, and an application needs none")
	}
	credentials, _ := p.credentials()
	if credentials == nil {
		return nil, skipped("it takes good credentials to ask it")
	}
	findings := make([]Finding, len(p.Controllers))
	var greetings sync.WaitGroup
	for i, address := range p.Controllers {
		greetings.Go(func() { findings[i] = p.greet(ctx, address, credentials) })
	}
	greetings.Wait()
	var good, bad []string
	for i, finding := range findings {
		if finding.Result == OK {
			good = append(good, p.Controllers[i])
		} else {
			bad = append(bad, finding.Summary)
		}
	}
	finding := okf("%s accepts these credentials", strings.Join(good, ", "))
	if len(bad) > 0 {
		finding = findings[slices.IndexFunc(findings, func(f Finding) bool { return f.Result != OK })]
		finding.Summary = strings.Join(bad, "; ")
		if len(good) == 0 {
			return nil, finding
		}
		finding.Result = Warning
		finding.Summary += fmt.Sprintf("; %d of %d replicas answer", len(good), len(findings))
	}
	if !isOperator(credentials.Identity().Role) {
		return nil, finding
	}
	answer, err := p.question(ctx, good, credentials)
	if err != nil {
		return nil, failure("controller-not-serving", "it accepts connections, but: "+err.Error(),
			"read the controller's log, and check that it reaches etcd and that etcd has a quorum")
	}
	return answer, finding
}

func (p *patient) question(ctx context.Context, addresses []string, credentials *pki.Credentials) (*controller, error) {
	client, err := admin.DialAs(addresses, credentials)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := p.wait(ctx)
	defer cancel()
	config, err := client.Config(ctx, false) // first, so that the handshake is no part of the timed call
	if err != nil {
		return nil, err
	}
	asked := time.Now()
	status, err := client.Status(ctx)
	if err != nil {
		return nil, err
	}
	return &controller{
		asked: asked, answered: time.Now(), time: status.GetTime().AsTime(), rdma: fabricconfig.RDMAOf(config.GetLinks()),
		nodesUp: status.GetCounts().GetNodesUp(), nodesDown: status.GetCounts().GetNodesDown(),
	}, nil
}

// greet makes a handshake of its own, since gRPC reduces the causes to text.
func (p *patient) greet(ctx context.Context, address string, credentials *pki.Credentials) Finding {
	ctx, cancel := p.wait(ctx)
	defer cancel()
	config := credentials.ClientTLS(pki.HasRole(pki.RoleController))
	config.NextProtos = []string{"h2"}
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		// In TLS 1.3 a refusal follows the handshake, in place of HTTP/2's settings.
		_, err = conn.Read(make([]byte, 1))
	}
	switch {
	case err == nil:
		return Finding{Result: OK}
	case ctx.Err() != nil && !isA[*net.DNSError](err):
		return failure("controller-silent", fmt.Sprintf("%s gave no answer within %v", address, p.Timeout),
			"check that the controller is not stopped, overloaded or, as its log would say, still waiting for etcd, and that no firewall drops the port")
	}
	return explainGreeting(address, err)
}

func explainGreeting(address string, err error) Finding {
	const correct = "give --controller the HOST:PORT that weft controller has as --listen"
	summary := fmt.Sprintf("%s: %v", address, err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case isA[*net.DNSError](err), isA[*net.AddrError](err):
		return failure("controller-address", summary, correct+", with a name that this host can resolve")
	case errors.Is(err, syscall.ECONNREFUSED):
		return failure("controller-down", "nothing listens on "+address, "start the controller, or "+correct)
	case isInvalid && invalid.Reason == x509.Expired:
		return failure("controller-certificate", fmt.Sprintf("the certificate of %s is valid from %s to %s, and here it is %s",
			address, stamp(invalid.Cert.NotBefore), stamp(invalid.Cert.NotAfter), stamp(time.Now())),
			"check this host's clock; if it is right, give the controller a new certificate")
	case errors.Is(err, pki.ErrUntrusted):
		return failure("controller-other-ca", summary, "use credentials from that controller's CA and fabric, or "+correct)
	case operation != nil && operation.Op == "remote error":
		return failure("controller-refuses", fmt.Sprintf("%s refuses these credentials (%v)", address, err),
			"its log says why: they may be of a CA that it does not trust, of a removed node, or out of date by its clock")
	case operation != nil && operation.Op == "dial":
		return failure("controller-unreachable", summary, "check this host's routes and firewall, or "+correct)
	}
	return failure("controller-not-controller", fmt.Sprintf("what listens on %s is not a controller: %v", address, err), correct)
}

func isA[E error](err error) bool {
	_, is := errors.AsType[E](err)
	return is
}
