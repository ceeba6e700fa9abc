package topology

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kzhost/kzhost/internal/broker"
)

// Declare declares all that it can and may, and looks for the rest. It explains
// each thing that is refused or missing, and gives up only on broker.ErrOffline.
func (t Topology) Declare(conn *broker.Conn) error {
	return t.declare(conn, false)
}

// declare is Declare. A routine pass is one that follows a pass that found nothing amiss.
func (t Topology) declare(conn *broker.Conn, routine bool) error {
	migrating, errs := t.declareUnbound(conn, routine)
	return joinUnlessOffline(t.bind(conn, migrating, errs))
}

// declareThenBind binds only if no exchange or queue was refused.
func (t Topology) declareThenBind(conn *broker.Conn) error {
	migrating, errs := t.declareUnbound(conn, false)
	if errors.Join(errs...) == nil {
		errs = t.bind(conn, migrating, nil)
	}
	return joinUnlessOffline(errs)
}

// declareUnbound declares the exchanges and queues, but for the queues that are being migrated.
// Binding one of those would deliver its messages twice, so it returns their names.
//
// Looking for a migration that is not there leaves an error in the broker's log. So a routine pass
// looks only if a queue is refused, or has no consumer here that would keep a migration from starting.
func (t Topology) declareUnbound(conn *broker.Conn, routine bool) (migrating map[string]bool, errs []error) {
	migrating = map[string]bool{}
	for _, e := range t.Exchanges {
		errs = append(errs, t.declareExchange(conn, e))
	}
	for _, q := range t.Queues {
		ours := !t.Passive && !q.Foreign
		lookFirst := !routine || q.Unconsumed
		var err error
		if migrating[q.Name] = ours && lookFirst && beingMigrated(conn, q.Name); !migrating[q.Name] {
			err = t.declareQueue(conn, q)
			migrating[q.Name] = ours && !lookFirst && err != nil && beingMigrated(conn, q.Name)
		}
		if migrating[q.Name] {
			err = fmt.Errorf("%s: queue %q is being migrated; wait for `%s` to end or, if it was stopped, run it again", q.Origin, q.Name, q.MigrateCommand())
		}
		errs = append(errs, err)
	}
	return migrating, errs
}

// bind declares the bindings, and adds its errors to those of declareUnbound.
func (t Topology) bind(conn *broker.Conn, migrating map[string]bool, errs []error) []error {
	for _, b := range t.Bindings {
		if t.Passive || b.Foreign || migrating[b.Queue] {
			continue // and AMQP cannot look for a binding
		}
		// If the exchange or the queue is missing, an earlier error has said so.
		if err := conn.Bind(b.Binding); !broker.IsNotFound(err) || errors.Join(errs...) == nil {
			errs = append(errs, explain(err, b.Origin, "a binding of queue", b.Queue))
		}
	}
	return errs
}

// joinUnlessOffline joins errors, but gives a lost connection alone, since it is the cause of the rest.
func joinUnlessOffline(errs []error) error {
	for _, err := range errs {
		if errors.Is(err, broker.ErrOffline) {
			return err
		}
	}
	return errors.Join(errs...)
}

// Check returns what Declare would be refused for because it exists otherwise, or is
// someone else's and missing. It declares only what exists already, and no binding.
func (t Topology) Check(conn *broker.Conn) error {
	existing := Topology{Passive: t.Passive}
	for _, e := range t.Exchanges {
		if t.Passive || e.Foreign || !broker.IsNotFound(conn.FindExchange(e.Name)) {
			existing.Exchanges = append(existing.Exchanges, e)
		}
	}
	for _, q := range t.Queues {
		if _, err := conn.QueueState(q.Name); t.Passive || q.Foreign || !broker.IsNotFound(err) {
			existing.Queues = append(existing.Queues, q)
		}
	}
	return existing.Declare(conn)
}

func (t Topology) declareExchange(conn *broker.Conn, e Exchange) error {
	if t.Passive || e.Foreign {
		return t.require(conn.FindExchange(e.Name), e.Origin, "exchange", e.Name, e.Foreign)
	}
	if e.AnyKind && conn.FindExchange(e.Name) == nil {
		return nil
	}
	return e.explain(e.declare(conn))
}

// declare accepts an exchange that differs only in its alternate exchange, which the file
// cannot set. That is the one argument that the broker compares, and it does so last.
func (e Exchange) declare(conn *broker.Conn) error {
	err := conn.DeclareExchange(e.Name, e.Kind)
	if refused, ok := errors.AsType[*broker.RefusedError](err); ok && strings.Contains(refused.Reason, "inequivalent arg 'alternate-exchange'") {
		return nil
	}
	return err
}

func (t Topology) declareQueue(conn *broker.Conn, q Queue) error {
	if t.Passive || q.Foreign {
		_, err := conn.QueueState(q.Name)
		return t.require(err, q.Origin, "queue", q.Name, q.Foreign)
	}
	return q.explain(conn.DeclareQueue(q.Name, q.Arguments))
}

// require explains the answer to a passive declaration. Some brokers refuse one to
// a user who may not configure, which tells nothing.
func (t Topology) require(err error, origin, what, name string, foreign bool) error {
	switch {
	case broker.IsNotFound(err):
		return fmt.Errorf("%s: %s %q does not exist; %s", origin, what, name, t.whoDeclares(foreign))
	case broker.IsForbidden(err):
		return nil
	}
	return explain(err, origin, what, name)
}

// whoDeclares is the next step for something that is missing, or "" if kzhost declares it.
func (t Topology) whoDeclares(foreign bool) string {
	switch {
	case foreign:
		return "this file leaves it to someone else, so have them declare it, or declare it in the file"
	case t.Passive:
		return "broker.declare is false, so import the output of `kzhost topology export` into the broker"
	}
	return ""
}

// BacklogOf names the queue in which a migration keeps a queue's messages. It is declared first
// and deleted last, so it exists for just as long as the migration is unfinished.
func BacklogOf(queue string) string { return "kzhost.backlog." + queue }

// FindMigration reports whether a migration of the queue has begun and not finished.
func FindMigration(conn *broker.Conn, queue string) (bool, error) {
	backlog := BacklogOf(queue)
	if len(backlog) > broker.MaxName {
		return false, nil
	}
	_, err := conn.QueueState(backlog)
	if broker.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// beingMigrated is FindMigration for a host or a plan, whose user may not be allowed to look.
// If such a host binds the queue again, the migration notices that and refuses.
func beingMigrated(conn *broker.Conn, queue string) bool {
	begun, _ := FindMigration(conn, queue)
	return begun
}
