package controller

import (
	"net"
	"os"
	"strconv"
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/replicas"
)

// replicaAddresses holds, by replica and under its lease, the host:port of its API.
var replicaAddresses = store.JSONTable[string]("addresses")

// advertised returns where other replicas reach a listener that is bound to an address.
func (c Config) advertised(bound string) (string, error) {
	if _, _, err := net.SplitHostPort(c.Advertise); err == nil {
		return c.Advertise, nil
	}
	host, port, err := net.SplitHostPort(bound)
	if c.Advertise != "" {
		host = c.Advertise
	} else if net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, port), err
}

// advertise stores this replica's address, unless it is there.
func (r *replica) advertise(term *store.Term) error {
	address, err := r.config.advertised(r.address)
	if err != nil {
		return err
	}
	return r.store.Update(term, func(tx *store.Txn) error {
		if _, stored := replicaAddresses.Read(tx, replicaKey(term)); !stored {
			replicaAddresses.PutFor(tx, term, replicaKey(term), address)
		}
		return nil
	})
}

// keepFellows makes this replica known to the others, and them to it, until the term ends.
func (r *replica) keepFellows(term *store.Term) {
	if len(r.config.EtcdEndpoints) == 0 {
		return // An embedded etcd has one controller.
	}
	for err := r.advertise(term); err != nil; err = r.advertise(term) {
		select {
		case <-term.Done():
			return
		case <-time.After(time.Second):
			r.config.Log.Warn("cannot store this replica's address; trying again", "error", err)
		}
	}
	defer r.setFellows(nil)
	for {
		others := map[int64]string{}
		var changed <-chan struct{}
		r.store.Read(func(v *store.View) {
			changed = replicaAddresses.Changed(v)
			for key, address := range replicaAddresses.All(v) {
				if lease, err := strconv.ParseInt(key, 10, 64); err == nil && lease != term.Replica {
					others[lease] = address
				}
			}
		})
		r.setFellows(others)
		select {
		case <-term.Done():
			return
		case <-changed:
		}
	}
}

func (r *replica) setFellows(addresses map[int64]string) {
	before, after := r.inquiries.knownFellows(), map[int64]fellow{}
	for lease, address := range addresses {
		if known, ok := before[lease]; ok {
			after[lease] = known
		} else if conn, err := replicas.Dial([]string{address}, r.config.Credentials.ClientTLS(pki.HasRole(pki.RoleController))); err == nil {
			after[lease] = fellow{address, conn}
		} else {
			r.config.Log.Warn("cannot use another replica's address: correct its --advertise", "error", err)
		}
	}
	r.inquiries.fellows.Store(&after)
	for lease, gone := range before {
		if _, kept := after[lease]; !kept {
			_ = gone.conn.Close()
		}
	}
}
