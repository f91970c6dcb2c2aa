package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/agent"
	"github.com/weftfabric/weft/controller"
	"github.com/weftfabric/weft/internal/gateway"
	"github.com/weftfabric/weft/internal/pki"
)

func controllerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run a controller",
		Long: `Run a controller: it keeps members, session epochs and the directory in etcd, and
carries no data. With no --etcd it embeds one. It prints "ready ADDRESS" once it
serves, with the dashboard's URL after it if it has one, and logs to standard error.
"weft cert" makes its credentials, or the CA from which it issues its own.`,
		Example: `  weft controller --credentials certs/c1 --state-dir /var/lib/weft/controller
  weft controller --credentials certs/c2 --etcd http://etcd-0:2379,http://etcd-1:2379`,
		Args: arguments(0, 0),
	}
	var dashboard string
	config := controller.Config{Ready: func(address string) { printReady(address + dashboard) }}
	config.HTTP.Listening = func(url string) { dashboard = " " + url }
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", ":7400", "serve the API on `HOST:PORT`")
	flags.StringVar(&config.Advertise, "advertise", "", "tell other replicas to reach this one at `HOST[:PORT]` (default: --listen, or the host's name)")
	flags.StringVar(&config.HTTP.Listen, "http-listen", "", "serve the dashboard and REST over TLS on `HOST:PORT`")
	flags.BoolVar(&config.HTTP.Plaintext, "http-plaintext", false, "serve them over plain HTTP, which needs a loopback address")
	flags.StringVar(&config.HTTP.CertFile, "http-cert", "", "show HTTPS clients the certificate in `FILE` (default: the controller's)")
	flags.StringVar(&config.HTTP.KeyFile, "http-key", "", "read the key of --http-cert from `FILE`")
	flags.StringVar(&config.HTTP.URL, "http-url", "", "begin sign-in links with `URL` (default: that of --http-listen)")
	credentials := flags.String("credentials", "/etc/weft/controller", credentialsUsage+"; not given with --ca, it issues its own")
	fabric := flags.String("fabric", "", "name the fabric `NAME` in a certificate that it issues itself"+orCAsFabric)
	flags.StringVar(&config.AuthorityDir, "ca", "", "certify nodes that join with the CA in `DIR` (default: none can)")
	flags.DurationVar(&config.CertificateLifetime, "cert-lifetime", controller.DefaultCertificateLifetime, "how long their certificates last")
	flags.StringSliceVar(&config.EtcdEndpoints, "etcd", nil, "etcd's client `URLS` (default: embed one)")
	flags.StringVar(&config.EtcdCA, "etcd-ca", "", "verify etcd with the CA in `FILE` (default: the system's)")
	flags.StringVar(&config.EtcdCert, "etcd-cert", "", "show etcd the certificate in `FILE`")
	flags.StringVar(&config.EtcdKey, "etcd-key", "", "read the key of --etcd-cert from `FILE`")
	flags.StringVar(&config.EtcdUser, "etcd-user", "", "log in to etcd as `NAME`")
	flags.StringVar(&config.EtcdPasswordFile, "etcd-password-file", "", "read the password of --etcd-user from `FILE`")
	flags.StringVar(&config.DataDir, "state-dir", "/var/lib/weft/controller", "keep the embedded etcd's data in `DIR`")
	flags.StringVar(&config.MetricsListen, "metrics-listen", "", "serve /metrics over plain HTTP on `HOST:PORT`")
	flags.StringVar(&config.HealthListen, "health-listen", "", healthUsage)
	flags.StringVar(&config.Kubernetes.Agents, "kubernetes-agents", "", "let pods of the service account `NAMESPACE/NAME` join as their nodes")
	flags.DurationVar(&config.DownAfter, "down-after", controller.DefaultDownAfter, "how long a node that no peer hears may be silent")
	flags.DurationVar(&config.Grace, "grace", controller.DefaultGrace, "how long agents have to return after an outage")
	flags.IntVar(&config.EventHistory, "event-history", controller.DefaultEventHistory, "keep about `N` events")
	telemetryFlags(cmd, &config.Log)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if config.AuthorityDir != "" && !flags.Changed("credentials") {
			config.Credentials, err = selfIssue(config.AuthorityDir, *fabric, pki.RoleController)
		} else {
			config.Credentials, err = pki.Load(*credentials)
		}
		if err != nil {
			return err
		}
		if id := config.Credentials.Identity(); *fabric != "" && id.Fabric != *fabric {
			return fmt.Errorf("the credentials are those of %s, outside fabric %s: correct --fabric or --credentials", id, *fabric)
		}
		if err := config.Credentials.CheckExpiry(); err != nil {
			return fmt.Errorf("%w: issue a new one", err)
		}
		config.Credentials.LogTo(config.Log)
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		return controller.Run(ctx, config)
	}
	return cmd
}

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run this host's agent",
		Long: `Run a node's agent: it serves applications on a Unix socket and carries their
traffic to other nodes. Its certificate names the node. It prints "ready ADDRESS"
once it serves, and logs to standard error. It gets its certificate by joining with
a token from "weft token create" or from Kubernetes, or is given one with --credentials.`,
		Example: `  weft agent --token-file token --controller ctl.example.com:7400
  weft agent --credentials certs/n1 --controller ctl.example.com:7400 --label zone=a`,
		Args: arguments(0, 0),
	}
	config := agent.Config{Ready: printReady}
	flags := cmd.Flags()
	flags.StringVar(&config.Node, "node", "", "join as `NAME`, and refuse a certificate for another (default: the certificate's, or the host's)")
	flags.StringToStringVar(&config.Labels, "label", nil, "describe this node as `KEY=VALUE`; repeat it for more")
	flags.StringVar(&config.Socket, "socket", "/run/weft/agent.sock", "serve applications on `SOCKET`")
	flags.StringVar(&config.StateDir, "state-dir", "/var/lib/weft/agent", "keep what outlives a restart in `DIR`")
	flags.StringVar(&config.CredentialsDir, "credentials", "", credentialsUsage+", in place of joining")
	flags.StringVar(&config.TokenFile, "token-file", "", "join with the token in `FILE`, if --state-dir holds no good certificate")
	flags.StringVar(&config.ServiceAccountTokenFile, "service-account-token-file", "", "join with the Kubernetes token in `FILE`, whose audience is \"weft\"")
	flags.StringVar(&config.ControllerCAFile, "controller-ca", "", "show that token only to a controller that the CA in `FILE` vouches for")
	flags.StringVar(&config.HealthListen, "health-listen", "", healthUsage)
	flags.StringSliceVar(&config.Controllers, "controller", []string{"localhost:7400"}, controllerUsage)
	flags.StringVar(&config.Listen, "listen", ":7401", "accept links on `HOST:PORT`")
	flags.StringSliceVar(&config.Advertise, "advertise", nil, "the `HOST[:PORT]` list at which peers reach --listen (default: this host's addresses)")
	quotaFlags(cmd, &config.Quotas)
	linkFlags(cmd, &config.Plaintext, &config.BusyPoll)
	csiFlags(flags, &config)
	rdmaFlags(flags, &config)
	agentTelemetryFlags(cmd, &config)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		config.Gateway = gateway.Handler(config.Log)
		return agent.Run(ctx, config)
	}
	return cmd
}

const (
	credentialsUsage = "read ca.crt, tls.crt and tls.key from `DIR`"
	healthUsage      = "serve /livez and /readyz over plain HTTP on `HOST:PORT`"
	controllerUsage  = "the controller's `HOST:PORT`, or its replicas' with commas between"
)

func linkFlags(cmd *cobra.Command, plaintext, busyPoll *bool) {
	cmd.Flags().BoolVar(plaintext, "plaintext", false, "leave links unencrypted after their authenticated handshake")
	cmd.Flags().BoolVar(busyPoll, "busy-poll", false, "spend a CPU per agent on polling in place of sleeping")
}

func printReady(address string) { fmt.Println("ready", address) }

// logLevel is the --log-level flag.
type logLevel struct{ slog.LevelVar }

func (l *logLevel) Type() string { return "level" }

func (l *logLevel) String() string { return l.Level().String() }

func (l *logLevel) Set(text string) error { return l.UnmarshalText([]byte(text)) }
