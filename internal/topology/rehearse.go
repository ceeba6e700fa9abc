package topology

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/kzhost/kzhost/internal/broker"
)

// rehearse returns what the broker would refuse in the exchanges and queues that are new, such
// as a bad argument. Only declaring one tells. A real one could not safely be deleted if a later
// one were refused, since another host may have begun to use it, so each is tried under a random name.
func (t Topology) rehearse(conn *broker.Conn) error {
	if t.Passive {
		return nil
	}
	var errs []error
	for _, e := range t.Exchanges {
		if !e.Foreign && broker.IsNotFound(conn.FindExchange(e.Name)) {
			errs = append(errs, e.explain(tryOut(e.Name, func(name string) error { return conn.DeclareExchange(name, e.Kind) }, conn.DeleteExchange)))
		}
	}
	deleteQueue := func(name string) error {
		_, err := conn.DeleteQueue(name, false)
		return err
	}
	for _, q := range t.Queues {
		if _, err := conn.QueueState(q.Name); !q.Foreign && broker.IsNotFound(err) {
			errs = append(errs, q.explain(tryOut(q.Name, func(name string) error { return conn.DeclareQueue(name, q.Arguments) }, deleteQueue)))
		}
	}
	return errors.Join(errs...)
}

// tryOut declares a stand-in for something, and deletes it. A user whose permissions name only
// the real thing may not have a stand-in, which says nothing about the real thing.
func tryOut(name string, declare, remove func(name string) error) error {
	standIn := fmt.Sprintf("%.50s.trial-%s", name, rand.Text()) // 50 characters are 200 bytes at most
	switch err := declare(standIn); {
	case broker.IsForbidden(err):
		return nil
	case err != nil:
		return err
	}
	return remove(standIn)
}
