package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/topology"
)

// statusPatience is how long a status waits for a server. It outlasts the 3 s that
// RabbitMQ takes to refuse a password.
const statusPatience = 5 * time.Second

var errNoAnswer = fmt.Errorf("no answer in %s", statusPatience)

// Status is every table and queue of the file, in the file's order.
type Status struct {
	At     time.Time     `json:"at"`
	Tables []TableStatus `json:"tables"`
	Queues []QueueStatus `json:"queues"`
}

// TableStatus is one outbox table's backlog, or why it is unknown.
type TableStatus struct {
	Name     string `json:"name"`
	*Backlog        // nil with an Error
	Error    string `json:"error,omitempty"`
}

// Backlog is what an outbox table has not yet published.
type Backlog = outbox.Backlog

// QueueStatus is one queue's numbers, or why they are unknown.
type QueueStatus struct {
	Name            string `json:"name"`
	DeadLetterQueue string `json:"deadLetterQueue,omitempty"`
	*QueueCounts           // nil with an Error
	Error           string `json:"error,omitempty"`
}

// QueueCounts is what the broker holds for a queue.
type QueueCounts struct {
	Depth       int `json:"depth"` // ready; not those that a consumer holds
	Consumers   int `json:"consumers"`
	Parked      int `json:"parked"` // in its wait queues
	DeadLetters int `json:"deadLetters"`

	deadLetterReaders int // what they have in hand is not in DeadLetters
}

// Complete reports whether every table and queue could be read.
func (s Status) Complete() bool {
	return !slices.ContainsFunc(s.Tables, func(t TableStatus) bool { return t.Backlog == nil }) &&
		!slices.ContainsFunc(s.Queues, func(q QueueStatus) bool { return q.QueueCounts == nil })
}

// Status asks all the servers at once, and waits 5 s at most. What cannot be read
// has an Error, and the rest is still there.
func (o *Operator) Status(ctx context.Context) Status {
	return o.survey(ctx, surveyTables|surveyParked)
}

// scope is what a survey reads beside the queues and their DLQs.
type scope uint8

const (
	surveyQueues scope = 0
	surveyTables scope = 1
	surveyParked scope = 2
)

func (o *Operator) survey(ctx context.Context, of scope) Status {
	ctx, cancel := context.WithTimeoutCause(ctx, statusPatience, errNoAnswer)
	defer cancel()
	s := Status{At: time.Now().UTC()}
	var wg sync.WaitGroup
	if of&surveyTables != 0 {
		s.Tables = make([]TableStatus, len(o.cfg.Outbox.Tables))
		for i, t := range o.cfg.Outbox.Tables {
			wg.Go(func() { s.Tables[i] = o.tableStatus(ctx, t) })
		}
	}
	s.Queues = o.queueStatuses(ctx, of&surveyParked != 0)
	wg.Wait()
	return s
}

func (o *Operator) tableStatus(ctx context.Context, t config.OutboxTable) TableStatus {
	status := TableStatus{Name: t.Name.String()}
	inspector, err := o.inspector(ctx, t)
	if err == nil {
		status.Backlog, err = inspector.Backlog(ctx)
	}
	if err != nil {
		status.Error = explain(ctx, "PostgreSQL", err)
	}
	return status
}

func (o *Operator) inspector(ctx context.Context, t config.OutboxTable) (*pgtable.Inspector, error) {
	pool, err := o.pool(t.DatabaseURL)
	if err != nil {
		return nil, err
	}
	return pgtable.NewInspector(ctx, pool, o.cfg, t)
}

// explain reasking err as text, unless it only says that the time for a server ran out.
func explain(ctx context.Context, server string, err error) string {
	if errors.Is(context.Cause(ctx), errNoAnswer) {
		return server + " gave " + errNoAnswer.Error()
	}
	return err.Error()
}

func (o *Operator) queueStatuses(ctx context.Context, withParked bool) []QueueStatus {
	statuses := make([]QueueStatus, len(o.cfg.Queues))
	if len(statuses) == 0 {
		return statuses
	}
	conn, dialErr := o.queries.get(ctx)
	var wg sync.WaitGroup
	asking := make(chan struct{}, 8) // each question takes an AMQP channel
	for i, q := range o.cfg.Queues {
		asking <- struct{}{}
		wg.Go(func() {
			defer func() { <-asking }()
			status, err := QueueStatus{Name: q.Name}, dialErr
			if q.DeadLetter != nil {
				status.DeadLetterQueue = q.DeadLetter.Queue
			}
			if err == nil {
				status.QueueCounts, err = o.queueCounts(ctx, conn, q, withParked)
			}
			if err != nil {
				status.Error = explain(ctx, "RabbitMQ", err)
			}
			statuses[i] = status
		})
	}
	wg.Wait()
	return statuses
}

func (o *Operator) queueCounts(ctx context.Context, conn *broker.Conn, q config.Queue, withParked bool) (*QueueCounts, error) {
	state, err := queueState(ctx, conn, q.Name)
	if err != nil {
		return nil, err
	}
	counts := &QueueCounts{Depth: state.Messages, Consumers: state.Consumers}
	if q.DeadLetter != nil {
		if state, err = queueState(ctx, conn, q.DeadLetter.Queue); err != nil {
			return nil, err
		}
		counts.DeadLetters, counts.deadLetterReaders = max(state.Messages, o.dlqs[q.Name].DepthInRound()), state.Consumers
	}
	if withParked && len(q.Handlers()) > 0 {
		if counts.Parked, err = o.parked(ctx, conn, q); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// absentFor is how long a wait queue that was missing is not asked for again. Most
// never exist, and each question about one leaves an error in the broker's log.
const absentFor = 30 * time.Second

func (o *Operator) parked(ctx context.Context, conn *broker.Conn, q config.Queue) (total int, err error) {
	for _, wait := range topology.WaitQueues(q) {
		if at, ok := o.absent.Load(wait.Name); ok && time.Since(at.(time.Time)) < absentFor {
			continue
		}
		state, err := queueState(ctx, conn, wait.Name)
		if errors.Is(err, errkind.ErrNotSetUp) {
			o.absent.Store(wait.Name, time.Now())
		} else if err != nil {
			return 0, err
		}
		total += state.Messages
	}
	return total, nil
}

func queueState(ctx context.Context, conn *broker.Conn, queue string) (broker.QueueState, error) {
	return askQueue(ctx, conn, queue, conn.QueueState)
}

// askQueue reasking when ctx ends. The question that it leaves behind ends with the
// broker's answer or with the connection, which is closed if the broker was too slow.
func askQueue(ctx context.Context, conn *broker.Conn, queue string, ask func(string) (broker.QueueState, error)) (broker.QueueState, error) {
	if ctx.Err() != nil {
		return broker.QueueState{}, ctx.Err()
	}
	var state broker.QueueState
	answered := make(chan error, 1)
	go func() {
		var err error
		state, err = ask(queue)
		answered <- err
	}()
	select {
	case err := <-answered:
		if broker.IsNotFound(err) {
			err = errkind.NotSetUp(fmt.Errorf("queue %q is not on the broker; `kzhost topology apply` declares the queues of the file", queue))
		}
		return state, err
	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), errNoAnswer) {
			conn.Close()
		}
		return broker.QueueState{}, ctx.Err()
	}
}
