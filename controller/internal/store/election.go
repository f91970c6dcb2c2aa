package store

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// Campaign waits until this replica is the elected one, which it then stays until
// the term ends. If the election fails, it ends the term.
func (s *Store) Campaign(term *Term) error {
	session, err := concurrency.NewSession(s.client, concurrency.WithLease(clientv3.LeaseID(term.Replica)), concurrency.WithContext(term))
	if err == nil {
		// A cancelled campaign resigns with no time-out, which would wait for ever
		// on an etcd that is gone. Revoking the term's lease has the same effect.
		result := make(chan error, 1)
		go func() { result <- concurrency.NewElection(session, s.prefix+electionTable).Campaign(term, "") }()
		select {
		case err = <-result:
		case <-term.Done():
			err = context.Cause(term)
		}
	}
	if err != nil {
		err = fmt.Errorf("stand for election: %w", err)
		term.end(err)
	}
	return err
}
