package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/message"
)

// findLetters reads each DLQ that is not empty.
func (t *tracer) findLetters(ctx context.Context) {
	for _, q := range t.survey(ctx, surveyQueues).Queues {
		switch {
		case q.DeadLetterQueue == "":
		case q.QueueCounts == nil:
			t.failed("the dead letters of "+q.Name, errors.New(q.Error))
		case q.DeadLetters > 0 || q.deadLetterReaders > 0:
			t.failed("the dead letters of "+q.Name, t.readLetters(ctx, q.Name))
		}
	}
}

// readLetters looks at every match, since the DLQ's order is not the tables'. It keeps
// the first letter of each story, and TraceLimit further copies in all.
func (t *tracer) readLetters(ctx context.Context, queue string) error {
	f := Filter{CorrelationID: t.query.CorrelationID, Where: t.query.Where}
	if t.query.ID != "" {
		f.ID = cmp.Or(t.Messages[0].idAt(queue), t.query.ID)
	}
	copies := 0
	_, err := t.readDeadLetters(ctx, queue, f, t.query.Progress, func(taken *deadletter.Taken) error {
		l := taken.Letter
		l.ID = strings.Clone(l.ID) // or it would keep the body alive
		s := t.storyAt(queue, l.ID)
		if s == nil {
			return nil
		}
		if len(s.letters[queue]) > 0 {
			if copies++; copies > TraceLimit {
				return nil
			}
		}
		s.letters[queue] = append(s.letters[queue], l)
		return nil
	})
	return err
}

// storyAt is story, for the id that a message goes by at a queue.
func (t *tracer) storyAt(queue, id string) *Story {
	if i := slices.IndexFunc(t.Messages, func(s *Story) bool { return id != "" && s.idAt(queue) == id }); i >= 0 {
		return t.Messages[i]
	}
	return t.story(id)
}

// idAt returns the id that the message goes by at a queue, which may read it from a header or the body.
func (s *Story) idAt(queue string) string {
	if id, ok := s.idIn[queue]; ok {
		return id
	}
	return s.ID
}

// findRecords asks each queue's store, and then gives each message its state there.
func (t *tracer) findRecords(ctx context.Context) {
	if len(t.Messages) == 0 {
		return
	}
	ctx, cancel := context.WithTimeoutCause(ctx, statusPatience, errNoAnswer)
	defer cancel()
	records, errs := make([][]dedup.Record, len(t.cfg.Queues)), make([]error, len(t.cfg.Queues))
	var wg sync.WaitGroup
	for i, q := range t.cfg.Queues {
		wg.Go(func() { records[i], errs[i] = t.look(ctx, q) })
	}
	wg.Wait()
	for i, q := range t.cfg.Queues {
		// A queue that is left to others need not have a store.
		if err := errs[i]; err != nil && (len(q.Handlers()) > 0 || !errors.Is(fromDatabase(err), ErrNotSetUp)) {
			t.failed("the done records of "+q.Name, errors.New(explain(ctx, "the store", err)))
		}
		for n, s := range t.Messages {
			var record *dedup.Record
			if records[i] != nil && errs[i] == nil && s.idAt(q.Name) != "" {
				record = &records[i][n]
			}
			state := stateAt(q, record, s.letters[q.Name])
			if state.State != StateNone && state.State != StateUnknown || t.mayReach(s, q) {
				s.Consumers = append(s.Consumers, state)
			}
		}
	}
}

func (t *tracer) look(ctx context.Context, q config.Queue) ([]dedup.Record, error) {
	store, err := t.records(ctx, q)
	if store == nil {
		return nil, err
	}
	ids := make([]string, len(t.Messages))
	for i, s := range t.Messages {
		ids[i] = s.idAt(q.Name)
	}
	return store.Look(ctx, ids)
}

// stateAt takes a nil record for one that cannot be known.
func stateAt(q config.Queue, record *dedup.Record, letters []deadletter.Letter) ConsumerState {
	c := ConsumerState{Queue: q.Name, Consumer: q.Consumer, State: StateNone, DeadLetters: letters}
	switch {
	case record != nil && record.Done:
		c.State, c.DoneAt = StateDone, record.DoneAt.UTC()
	case record != nil && record.Claimed:
		c.State = StateRunning
	case len(letters) > 0:
		c.State = StateDead
	case record == nil:
		c.State = StateUnknown
	}
	return c
}

// mayReach is false only where the file's bindings show that no row of the story leads to the queue.
func (t *tracer) mayReach(s *Story, q config.Queue) bool {
	if len(s.Rows) == 0 || len(q.Bind) == 0 {
		return len(q.Handlers()) > 0
	}
	return slices.ContainsFunc(s.Rows, func(r Row) bool {
		ignoresKey := slices.ContainsFunc(t.cfg.Exchanges.Others, func(e config.Exchange) bool {
			return e.Name == r.Exchange && (e.Type == "fanout" || e.Type == "headers")
		})
		return r.Exchange == "" && r.RoutingKey == q.Name || slices.ContainsFunc(q.Bind, func(b config.Binding) bool {
			return b.Exchange == r.Exchange && (ignoresKey || message.MatchTopic(b.Key, r.RoutingKey))
		})
	})
}
