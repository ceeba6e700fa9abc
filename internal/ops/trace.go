package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/message"
)

// TraceLimit is the most messages that one trace tells of.
const TraceLimit = 100

// TraceQuery names the messages to trace, in exactly one way.
type TraceQuery struct {
	ID            string `json:"id,omitempty"`
	CorrelationID string `json:"correlationId,omitempty"`
	Where         string `json:"where,omitempty"` // body:/orderId=1234, header:NAME=value or routing-key=value

	Progress func(done, total int) `json:"-"` // through a DLQ; may be nil
}

// Trace is what the servers know of some messages.
type Trace struct {
	Messages  []*Story `json:"messages"`
	Truncated bool     `json:"truncated"` // more than TraceLimit match
	Notes     []string `json:"notes"`     // what the answer cannot show, and why
	Errors    []string `json:"errors"`    // what could not be read, so the answer may lack something
}

// Story is one message.
type Story struct {
	ID        string          `json:"id"`
	Rows      []Row           `json:"rows"`      // none if it was purged, or came from elsewhere
	Consumers []ConsumerState `json:"consumers"` // the queues that it reached, or may reach

	idIn    map[string]string // queue → the id that it goes by there, if that is another
	letters map[string][]deadletter.Letter
}

// The states of a message at a consumer.
const (
	StateDone    = "done"
	StateRunning = "running" // claimed: in its call, or waiting for the throttle
	StateDead    = "dead"
	StateNone    = "none"    // no record: on its way, between attempts, never sent here, or past the retention
	StateUnknown = "unknown" // the store keeps nothing that can be read, or is out of reach
)

// ConsumerState is a message at one queue. One copy can be done while another is dead.
type ConsumerState struct {
	Queue       string              `json:"queue"`
	Consumer    string              `json:"consumer"`
	State       string              `json:"state"`
	DoneAt      time.Time           `json:"doneAt,omitzero"`
	DeadLetters []deadletter.Letter `json:"deadLetters,omitempty"`
}

// Trace looks in every outbox table, DLQ and dedup store. By id it uses the tables'
// indexes; otherwise it reads them through. A DLQ that is not empty is always read through.
// A server that is down is named in Errors. It fails only with an InvalidError, or when ctx ends.
func (o *Operator) Trace(ctx context.Context, q TraceQuery) (Trace, error) {
	field, value, err := q.parse()
	if err != nil {
		return Trace{}, err
	}
	t := &tracer{Operator: o, query: q, Trace: Trace{Messages: []*Story{}, Notes: []string{}, Errors: []string{}}}
	if q.ID != "" {
		t.story(q.ID) // a done record may be all that is left of it
	}
	for _, table := range o.cfg.Outbox.Tables {
		t.failed("table "+table.Name.String(), t.findRows(ctx, table, field, value))
	}
	t.findLetters(ctx)
	t.findRecords(ctx)
	t.Messages = slices.DeleteFunc(t.Messages, func(s *Story) bool { return !s.known() })
	return t.Trace, ctx.Err()
}

func (q TraceQuery) parse() (field message.Field, value string, err error) {
	given := slices.DeleteFunc([]string{q.ID, q.CorrelationID, q.Where}, func(s string) bool { return s == "" })
	switch {
	case len(given) == 0:
		return field, "", errkind.Invalid("id", "required", "name a message by its id, its correlation id, or a where such as body:/orderId=1234")
	case len(given) > 1:
		return field, "", errkind.Invalid("id", "invalid", "give only one of an id, a correlation id and a where")
	case q.CorrelationID != "":
		return message.Field{Source: message.FromHeader, Name: message.HeaderCorrelationID}, q.CorrelationID, nil
	case q.ID != "":
		return field, q.ID, nil
	}
	return deadletter.ParseWhere(q.Where)
}

// known reports whether any server has a sign of the message.
func (s *Story) known() bool {
	return len(s.Rows) > 0 || slices.ContainsFunc(s.Consumers, func(c ConsumerState) bool {
		return c.State != StateNone && c.State != StateUnknown
	})
}

// tracer is one trace as it is gathered.
type tracer struct {
	*Operator
	Trace
	query TraceQuery
}

// story returns the story of an id, or nil if there are too many.
func (t *tracer) story(id string) *Story {
	if i := slices.IndexFunc(t.Messages, func(s *Story) bool { return s.ID == id && id != "" }); i >= 0 {
		return t.Messages[i]
	}
	if len(t.Messages) == TraceLimit {
		t.Truncated = true
		return nil
	}
	s := &Story{ID: id, Rows: []Row{}, Consumers: []ConsumerState{}, idIn: map[string]string{}, letters: map[string][]deadletter.Letter{}}
	t.Messages = append(t.Messages, s)
	return s
}

func (t *tracer) failed(what string, err error) {
	if err != nil {
		t.Errors = append(t.Errors, what+": "+err.Error())
	}
}

func (t *tracer) findRows(ctx context.Context, table config.OutboxTable, field message.Field, value string) error {
	in, err := t.inspector(ctx, table)
	if err != nil {
		return err
	}
	found := false
	add := func(r Row, m *message.Message) error {
		s := t.story(r.ID)
		if s == nil || len(s.Rows) == TraceLimit {
			return errEnough
		}
		found, s.Rows = true, append(s.Rows, r)
		for _, q := range t.cfg.Queues {
			s.idIn[q.Name] = strings.Clone(q.MessageID.Of(m)) // or it would keep the body alive
		}
		return nil
	}
	if field.Source == message.FromProperty {
		err = in.Find(ctx, value, add)
		if index := in.IndexSQL(); index != "" {
			t.Notes = append(t.Notes, fmt.Sprintf("table %s was read through, since its message id has no index; add one with: %s;", table.Name, index))
		}
	} else if end, waitErr := t.beginLongRead(ctx); waitErr == nil {
		defer end()
		err = in.Search(ctx, field, value, add)
	}
	if c := table.Columns; !found && (t.cfg.Outbox.Retention == 0 || !c.PublishedAt.Exists() && c.Status == nil) {
		t.Notes = append(t.Notes, fmt.Sprintf("table %s deletes a row as it is published, so it has no trace of a message that has left", table.Name))
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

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
	f := deadletter.Filter{CorrelationID: t.query.CorrelationID, Where: t.query.Where}
	if t.query.ID != "" {
		f.ID = cmp.Or(t.Messages[0].idAt(queue), t.query.ID)
	}
	store, err := t.deadLetters(queue, f)
	if err != nil {
		return err
	}
	copies := 0
	_, err = store.Read(ctx, deadletter.Search{Filter: f, Progress: t.query.Progress}, func(matches []*deadletter.Taken) error {
		for _, taken := range matches {
			l := taken.Letter
			l.ID = strings.Clone(l.ID) // or it would keep the body alive
			s := t.storyAt(queue, l.ID)
			if s == nil {
				continue
			}
			if len(s.letters[queue]) > 0 {
				if copies++; copies > TraceLimit {
					continue
				}
			}
			s.letters[queue] = append(s.letters[queue], l)
		}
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
		if err := errs[i]; err != nil && (len(q.Handlers()) > 0 || !errors.Is(errkind.FromDatabase(err), errkind.ErrNotSetUp)) {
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
