package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap/zapcore"

	"github.com/weftfabric/weft/internal/logs"
)

// harmless is what etcd says of a sound start: it has no port, peer or user here,
// and sets the version of new storage at a later try.
var harmless = []string{
	"Running http and grpc server on single port", "it isn't recommended to use default name", "simple token is not",
	"Failed to detect schema version", "failed to update storage version",
}

// Embed starts a one-member etcd that keeps its data in dir and is reached only
// by function calls. It returns a client, and a function that stops both.
// It logs to slog.Default.
func Embed(ctx context.Context, dir string) (*clientv3.Client, func(), error) {
	if dir == "" {
		return nil, nil, errors.New("the controller has nowhere to keep its state: give it a data folder or etcd endpoints")
	}
	const unwritable = "%w: give --state-dir a folder that this user can write, with all that it holds"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, fmt.Errorf(unwritable, err)
	}
	// etcd itself would wait for its database's lock for ever.
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, nil, fmt.Errorf("lock data folder %q (stop the controller that uses it, or pick another): %w", dir, err)
	}
	if err != nil {
		return nil, nil, fmt.Errorf(unwritable, err)
	}

	config := embed.NewConfig()
	config.Dir = filepath.Join(dir, "etcd")
	config.ListenClientUrls, config.AdvertiseClientUrls, config.ListenPeerUrls = nil, nil, nil
	config.TickMs, config.ElectionMs = 20, 100 // A lone member waits out an election to start.
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModePeriodic, "5m"
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logs.Zap(slog.Default(), "etcd", zapcore.WarnLevel, harmless...))
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		_ = lock.Close()
		return nil, nil, fmt.Errorf("start etcd in %q: %w", config.Dir, err)
	}
	client := v3client.New(etcd.Server)
	stop := func() {
		_ = client.Close()
		etcd.Close()
		_ = lock.Close()
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return client, stop, nil
	case <-ctx.Done():
		stop()
		return nil, nil, ctx.Err()
	}
}
