package uplink

import weftv1 "github.com/weftfabric/weft/proto/weft/v1"

// Probes returns a client that shares the uplink's connections.
func (u *Uplink) Probes() weftv1.ProbeServiceClient { return weftv1.NewProbeServiceClient(u.conn) }

// Inquiries is another such client.
func (u *Uplink) Inquiries() weftv1.InquiryServiceClient {
	return weftv1.NewInquiryServiceClient(u.conn)
}
