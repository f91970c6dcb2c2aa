package pki

import "crypto/tls"

// WebTLS is for a controller's HTTP listener. A client may show a certificate of
// this fabric, or none. shown, unless nil, gives the certificate that the server shows.
func (c *Credentials) WebTLS(shown func(*tls.ClientHelloInfo) (*tls.Certificate, error)) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			config := c.JoinableTLS()
			// With the roots named, a browser offers its user no unrelated certificate.
			config.ClientCAs = c.current().pool
			config.NextProtos = []string{"h2", "http/1.1"}
			if shown != nil {
				config.GetCertificate = shown
			}
			return config, nil
		},
	}
}
