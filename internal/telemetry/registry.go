package telemetry

import (
	"crypto/x509"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/version"
)

// Scrape takes the samples of one scrape.
type Scrape struct{ samples chan<- prometheus.Metric }

// Gauge adds a sample that may fall. Its labels are pairs of name and value.
func (s Scrape) Gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Counter is Gauge for a sample that only rises.
func (s Scrape) Counter(name, help string, value float64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, value, labels)
}

// Flag adds a gauge that is 1 or 0.
func (s Scrape) Flag(name, help string, set bool) {
	var value float64
	if set {
		value = 1
	}
	s.Gauge(name, help, value)
}

func (s Scrape) add(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, labels[i+1])
	}
	s.samples <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, names, nil), kind, value, values...)
}

// collector describes nothing beforehand, so the registry checks each scrape instead.
type collector func(chan<- prometheus.Metric)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(samples chan<- prometheus.Metric) { c(samples) }

// NewRegistry returns the metrics of the runtime, the process, the build and the
// certificates, those that collect adds at each scrape, and more. Each has the
// label "fabric" and, in an agent, "node".
func NewRegistry(credentials *pki.Credentials, collect func(Scrape), more ...prometheus.Collector) *prometheus.Registry {
	id := credentials.Identity()
	common := prometheus.Labels{"fabric": id.Fabric}
	if id.Role == pki.RoleNode {
		common["node"] = id.Name
	}
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWith(common, registry).MustRegister(append(more,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector(func(samples chan<- prometheus.Metric) {
			s := Scrape{samples}
			s.Gauge("weft_build_info", "Always 1. Its labels describe the daemon.", 1, "role", string(id.Role), "version", version.String())
			s.certificate("own", credentials.Certificate())
			if root := credentials.Root(); root != nil {
				s.certificate("ca", root)
			}
			collect(s)
		}),
	)...)
	return registry
}

func (s Scrape) certificate(which string, c *x509.Certificate) {
	s.Gauge("weft_certificate_start_timestamp_seconds", "When the certificate became valid.", float64(c.NotBefore.Unix()), "certificate", which)
	s.Gauge("weft_certificate_expiry_timestamp_seconds", "When the certificate expires.", float64(c.NotAfter.Unix()), "certificate", which)
}
