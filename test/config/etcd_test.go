package config_test

import (
	"context"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weftfabric/weft/internal/must"
)

// etcd looks at a fabric's external etcd.
type etcd struct {
	client *clientv3.Client
	ctx    context.Context //nolint:containedctx // It is the test's.
}

func (f fabric) etcd() etcd {
	client := must.Get(clientv3.New(clientv3.Config{Endpoints: f.EtcdEndpoints()}))
	f.t.Cleanup(func() { _ = client.Close() })
	return etcd{client: client, ctx: f.ctx}
}

func (e etcd) has(suffix string) bool {
	keys := must.Get(e.client.Get(e.ctx, "/weft/", clientv3.WithPrefix(), clientv3.WithKeysOnly())).Kvs
	return slices.ContainsFunc(keys, func(kv *mvccpb.KeyValue) bool { return strings.HasSuffix(string(kv.Key), suffix) })
}
