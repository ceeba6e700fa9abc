package topology

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

// migration is that of one queue.
type migration struct {
	MigrateOptions
	queue  Queue
	entry  config.Queue // the queue itself, or the one whose DLQ it is
	detour detour
	listed []broker.Binding

	conn      *broker.Conn
	api       *management // may be nil
	subscribe func(queue string) (*broker.Subscription, error)

	bindings []broker.Binding // those listed, and those found
	actual   broker.Table     // the arguments of the queue that now has the name; nil if there is none
	differs  bool
	step     string
	refilled int

	unconsumedSince time.Time // when the queue was first seen to have no consumer
}

func (m *migration) run(ctx context.Context) error {
	m.begin("setting up a detour")
	if err := m.buildDetour(); err != nil {
		return err
	}
	err := m.replace(ctx)
	if _, refused := errors.AsType[refusal](err); err != nil && !refused {
		return err
	}
	// After a refusal, the same steps put everything back in the old queue.
	if unfinished := m.restore(ctx); unfinished != nil {
		return fmt.Errorf("%v", errors.Join(err, unfinished)) //nolint:errorlint // it is no longer a refusal
	}
	return err
}

// replace leaves an empty queue as the file has it. A host with an older file may
// declare the old one again in the moment between, so it tries more than once.
func (m *migration) replace(ctx context.Context) error {
	for range 3 {
		if m.differs {
			for _, step := range []func(context.Context) error{m.divert, m.drain, m.deleteOld} {
				if err := step(ctx); err != nil {
					return err
				}
			}
		}
		err := m.conn.DeclareQueue(m.queue.Name, m.queue.Arguments)
		if _, differs := mismatchIn(err); err != nil && !differs {
			return err
		}
		if err := m.look(); err != nil || !m.differs {
			return err
		}
	}
	return refusal("something keeps declaring it with other arguments; stop that, such as a host with an older file")
}

// look learns what the queue is now.
func (m *migration) look() error {
	m.actual, m.differs = nil, false
	if _, err := m.conn.QueueState(m.queue.Name); broker.IsNotFound(err) {
		return nil
	}
	mismatches, actual, err := compare(m.conn, m.queue)
	if err == nil && actual == nil {
		last := mismatches[len(mismatches)-1]
		return fmt.Errorf("it exists with %s, which cannot be migrated; let its consumers empty it, delete it, and run `kzhost topology apply`", last)
	}
	m.actual, m.differs = actual, len(mismatches) > 0
	return err
}

func (m *migration) begin(step string) {
	m.step = step
	m.Progress(Progress{Queue: m.queue.Name, Step: step})
}

// refusal says why the old queue must not be deleted, and what to do about it.
type refusal string

func (r refusal) Error() string { return string(r) }

func (m *migration) failure(err error) error {
	if _, refused := errors.AsType[refusal](err); refused {
		return fmt.Errorf("queue %q is as it was, with its messages: %w", m.queue.Name, err)
	}
	return fmt.Errorf("queue %q: stopped while %s: %w\nits messages wait in it, in %q and in %q; run `%s` again to finish",
		m.queue.Name, m.step, err, m.detour.backlog, m.detour.arrivals, m.queue.migrateCommand())
}
