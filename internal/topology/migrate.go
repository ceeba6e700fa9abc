package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/timing"
)

// MigrateOptions holds what the operator vouches for, since the broker cannot tell.
type MigrateOptions struct {
	// TrustFile says that the file lists every binding, and that no client holds a message unacked.
	TrustFile bool
	// DirectPublishersStopped says that nothing publishes to the queue through the default exchange.
	DirectPublishersStopped bool
	// Limits, if set, is told what the migration cannot promise, before anything is changed.
	Limits func([]string)
	// Progress is called as each step begins, and as a step moves messages.
	Progress func(Progress)
}

// Progress is how far the migration of a queue has come.
type Progress struct {
	Queue, Step string
	Done, Total int // messages; 0 as a step begins
}

// Migrated is a queue that a migration has made as the file has it.
type Migrated struct {
	Queue    string   `json:"queue"`
	Messages int      `json:"messages"`         // that this run moved into it
	Unlisted []string `json:"unlistedBindings"` // kept, though the file does not list them
}

// Migrate redeclares a queue of the file and its DLQ, where they differ from it,
// and keeps their messages and bindings. All of its state is on the broker, so
// another run finishes one that was stopped. It returns the queues that it changed.
func Migrate(ctx context.Context, cfg *config.Config, dialer *broker.Dialer, entry config.Queue, opts MigrateOptions) ([]Migrated, error) {
	if !cfg.Broker.Declare {
		return nil, errors.New("broker.declare is false; to migrate, set KZHOST_BROKER_DECLARE=true and KZHOST_BROKER_URL to a user who may configure")
	}
	// The connections outlast ctx a little, so that an interrupt leaves no message both copied and unacked.
	life, end := timing.Linger(ctx, 10*time.Second)
	defer end()
	conn, err := dialer.Dial(life, "migrate")
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	t := Of(cfg)
	var pending []*migration
	for _, q := range t.Queues { // the DLQ comes first
		if q.Entry != entry.Name {
			continue
		}
		unlock, err := lock(ctx, conn, q.Name)
		if err != nil {
			return nil, err
		}
		defer unlock()
		if q.Foreign {
			continue
		}
		m := &migration{
			MigrateOptions: opts, queue: q, entry: entry, detour: detourOf(q.Name), listed: t.bindingsOf(q.Name),
			conn: conn, api: newManagement(cfg.Broker),
			subscribe: func(queue string) (*broker.Subscription, error) { return dialer.SubscribeToMove(life, queue) },
		}
		if needed, err := m.check(ctx); err != nil {
			return nil, fmt.Errorf("queue %q: %w", q.Name, err)
		} else if needed {
			pending = append(pending, m)
		}
	}
	if len(pending) == 0 && !entry.Declare {
		return nil, fmt.Errorf("%s: queue %q has declare: false, so the file does not say how it should be; remove that to migrate it", entry.Origin, entry.Name)
	}
	if len(pending) > 0 && opts.Limits != nil {
		opts.Limits(limits(cfg.Broker.ManagementURL != ""))
	}
	if err := t.around(entry.Name, pending).Declare(conn); err != nil {
		return nil, err
	}
	done := []Migrated{}
	for _, m := range pending {
		if err := m.run(ctx); err != nil {
			return done, m.failure(err)
		}
		migrated := Migrated{Queue: m.queue.Name, Messages: m.refilled, Unlisted: []string{}}
		for _, b := range without(m.bindings, m.listed) {
			migrated.Unlisted = append(migrated.Unlisted, describe(b))
		}
		done = append(done, migrated)
	}
	return done, nil
}

// limits lists the ways to lose a message that no check can rule out.
func limits(management bool) []string {
	all := []string{
		"A publisher that uses the default exchange can go unnoticed, and what it sends as the queue is replaced is lost. Stop every such publisher.",
		fmt.Sprintf("A message that is already routed gets %s to arrive after each change of routing, and can be lost if it takes longer. "+
			"Do not migrate during a partition, a leader election, an alarm or an overload.", settleTime),
		"A message that arrives meanwhile with over 124 KiB of headers loses the largest of them.",
	}
	if !management {
		all = append(all, "Without broker.management-url no policy is seen: one with a length limit or a TTL can drop messages. "+
			"A binding that the file does not list is lost, and so is a message that a client holds unacked.")
	}
	return all
}

// around returns what an entry of the file needs beside the queues that are to be migrated.
func (t Topology) around(entry string, pending []*migration) (rest Topology) {
	used := map[string]bool{}
	for _, q := range t.Queues {
		if q.Entry != entry {
			continue
		}
		migrates := slices.ContainsFunc(pending, func(m *migration) bool { return m.queue.Name == q.Name })
		if !migrates {
			rest.Queues = append(rest.Queues, q)
		}
		for _, b := range t.Bindings {
			if used[b.Exchange] = used[b.Exchange] || b.Queue == q.Name; b.Queue == q.Name && !migrates {
				rest.Bindings = append(rest.Bindings, b)
			}
		}
	}
	rest.Exchanges = slices.DeleteFunc(slices.Clone(t.Exchanges), func(e Exchange) bool { return !used[e.Name] })
	return rest
}

func lock(ctx context.Context, conn *broker.Conn, queue string) (unlock func(), err error) {
	err = insist(ctx, letGo, func() (err error) {
		unlock, err = conn.Lock(queue)
		return err
	})
	if errors.Is(err, broker.ErrBeingRead) {
		err = errors.New("another migration or a `kzhost dlq` command is at work on it; try again when that has finished")
	}
	if err != nil {
		return nil, fmt.Errorf("queue %q: %w", queue, err)
	}
	return unlock, nil
}
