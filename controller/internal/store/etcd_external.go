package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/logs"
	"github.com/weftfabric/weft/internal/textfile"
)

// External says how to reach an etcd cluster.
type External struct {
	Endpoints []string
	// CAFile verifies etcd; empty means the system's roots. CertFile and KeyFile
	// are read again at each handshake.
	CAFile, CertFile, KeyFile string
	User, PasswordFile        string
}

// Dial returns a client that may read the fabric's keys, and a function that
// releases it. It waits for an etcd that is away, but fails if one refuses it.
func Dial(ctx context.Context, e External, fabric string, log *slog.Logger) (*clientv3.Client, func(), error) {
	config, err := e.clientConfig(log)
	if err != nil {
		return nil, nil, err
	}
	prefix := "/weft/" + fabric + "/"
	client, err := backoff.Retry(ctx,
		func() (*clientv3.Client, error) {
			client, err := connect(ctx, config, prefix)
			if remedy := e.remedy(err, prefix); remedy != "" {
				return nil, backoff.Permanent(fmt.Errorf("etcd at %s: %s: %w", strings.Join(e.Endpoints, ","), remedy, err))
			}
			return client, err
		},
		backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 1.6, MaxInterval: time.Second}),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			log.Warn("no answer from etcd; trying again (check that it runs, and whether its URLs are http or https)", "endpoints", e.Endpoints, "error", err)
		}))
	if err != nil {
		return nil, nil, err
	}
	return client, func() { _ = client.Close() }, nil
}

func (e External) clientConfig(log *slog.Logger) (clientv3.Config, error) {
	config := clientv3.Config{
		Endpoints:            e.Endpoints,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		Username:             e.User,
		Logger:               logs.Zap(log, "etcd", zapcore.ErrorLevel), // It warns of each retry.
		// gRPC's own back-off grows to two minutes, which would prolong an outage.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           grpcbackoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: etcdTimeout,
		})},
	}
	plain := slices.ContainsFunc(e.Endpoints, func(url string) bool { return strings.HasPrefix(url, "http://") })
	switch {
	case (e.CertFile == "") != (e.KeyFile == ""):
		return config, errors.New("etcd's client certificate needs its key: give both --etcd-cert and --etcd-key")
	case (e.User == "") != (e.PasswordFile == ""):
		return config, errors.New("etcd's user needs a password: give both --etcd-user and --etcd-password-file")
	case plain && e.CAFile+e.CertFile != "":
		return config, errors.New("etcd's TLS files would go unused with an http:// URL: give --etcd https:// ones")
	}
	if e.CAFile+e.CertFile != "" {
		var err error
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile}).ClientConfig(); err != nil {
			return config, fmt.Errorf("read --etcd-ca, --etcd-cert and --etcd-key, which must be PEM files: %w", err)
		}
	}
	if e.PasswordFile != "" {
		text, err := textfile.Read(e.PasswordFile)
		if err != nil {
			return config, fmt.Errorf("read --etcd-password-file: %w", err)
		}
		if config.Password = strings.TrimRight(string(text), "\r\n"); config.Password == "" {
			return config, fmt.Errorf("%s is empty: put the password of etcd's user %s in it", e.PasswordFile, e.User)
		}
	}
	return config, nil
}

func connect(ctx context.Context, config clientv3.Config, prefix string) (*clientv3.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	if err := reach(ctx, config); err != nil {
		return nil, err
	}
	config.DialTimeout = etcdTimeout // for the login
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	if _, err := client.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()); err != nil {
		_ = client.Close()
		return nil, err
	}
	return client, nil
}

// reach says why no connection can be made. etcd's client would wait for one,
// and report only that its time ran out.
func reach(ctx context.Context, config clientv3.Config) error {
	config.Username, config.Password = "", ""
	client, err := clientv3.New(config)
	if err != nil {
		return backoff.Permanent(fmt.Errorf("etcd endpoints %q: %w", config.Endpoints, err))
	}
	defer client.Close()
	_, err = etcdserverpb.NewAuthClient(client.ActiveConnection()).AuthStatus(ctx, &etcdserverpb.AuthStatusRequest{})
	if answer := (rpctypes.EtcdError{}); errors.As(rpctypes.Error(err), &answer) {
		return nil
	}
	return err
}

// remedy returns what to do about an error that waiting will not cure.
func (e External) remedy(err error, prefix string) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, rpctypes.ErrAuthFailed):
		return "it refused user " + e.User + " (check --etcd-user and --etcd-password-file)"
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return "it wants a user (give --etcd-user and --etcd-password-file)"
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return "its user may not read the fabric's keys (check --etcd-user, and grant it readwrite on the prefix " + prefix + ")"
	case status.Code(err) == codes.Unimplemented:
		return "it is older than 3.5, or is not etcd (upgrade it, or check --etcd)"
	// gRPC passes on only the text of a handshake's error.
	case strings.Contains(err.Error(), "remote error: tls:"):
		return "it refused this client (check --etcd-cert and --etcd-key)"
	case strings.Contains(err.Error(), "tls: failed to verify certificate"):
		return "its certificate is not trusted (check --etcd-ca, and the host in --etcd)"
	default:
		return ""
	}
}
