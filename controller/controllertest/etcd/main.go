// Command etcd is one member of an etcd cluster, for tests that need it as a
// process of its own. It prints "ready ADDRESS" once it listens, which may be
// before the cluster has a leader.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os/signal"
	"syscall"

	"go.etcd.io/etcd/server/v3/embed"
)

func main() {
	config := embed.NewConfig()
	flag.StringVar(&config.Name, "name", "", "this member's name")
	flag.StringVar(&config.Dir, "data-dir", "", "where it keeps its data")
	flag.StringVar(&config.InitialCluster, "cluster", "", "every member, as NAME=http://HOST:PORT with commas between")
	clients := flag.String("listen", "", "the HOST:PORT for clients")
	peers := flag.String("peer-listen", "", "the HOST:PORT for other members")
	flag.Parse()

	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: *clients}}
	config.ListenPeerUrls = []url.URL{{Scheme: "http", Host: *peers}}
	config.AdvertiseClientUrls, config.AdvertisePeerUrls = config.ListenClientUrls, config.ListenPeerUrls
	config.TickMs, config.ElectionMs = 50, 500
	config.LogLevel = "error"

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready", *clients)
	select {
	case <-ctx.Done(): // A tidy stop would wait for the other members, and the data is on disk.
	case err := <-etcd.Err():
		log.Fatal(err)
	}
}
