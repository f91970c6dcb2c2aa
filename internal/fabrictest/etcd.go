package fabrictest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"

	"github.com/weftfabric/weft/internal/dev"
)

// Members must know each other's addresses before any of them listens. So each
// has fixed ports, below the ephemeral range, on an address of its own.
const (
	etcdClientPort = "22379"
	etcdPeerPort   = "22380"
)

func (f *Fabric) startEtcd() error {
	members := f.options.Etcd
	if members == 0 && f.options.Controllers <= 1 {
		return nil
	}
	binary, err := buildEtcd()
	if err != nil {
		return err
	}
	var cluster []string
	for k := 1; k <= max(1, members); k++ {
		program, err := dev.NewProgram(binary, f.Dir, "etcd"+strconv.Itoa(k))
		if err != nil {
			return err
		}
		member := f.place(program)
		host, _, _ := net.SplitHostPort(member.Address())
		if host == "127.0.0.1" {
			host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), rand.N(256))
		}
		peer := net.JoinHostPort(host, etcdPeerPort)
		member.Move(net.JoinHostPort(host, etcdClientPort))
		member.AddFlags("--name="+member.Name(), "--data-dir="+member.StateDir(), "--peer-listen="+peer)
		cluster = append(cluster, member.Name()+"=http://"+peer)
		f.Etcd = append(f.Etcd, member)
	}
	for _, member := range f.Etcd {
		member.AddFlags("--cluster=" + strings.Join(cluster, ","))
		if err := member.start(); err != nil {
			return err
		}
	}
	return nil
}

// EtcdEndpoints returns the client URLs of the external etcd.
func (f *Fabric) EtcdEndpoints() (urls []string) {
	for _, member := range f.Etcd {
		urls = append(urls, "http://"+member.Address())
	}
	return urls
}
