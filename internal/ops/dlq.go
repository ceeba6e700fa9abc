package ops

import (
	"context"
	"fmt"
	"strings"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/errkind"
)

// ErrBeingRead means that another command or request is at work on the DLQ.
var ErrBeingRead = broker.ErrBeingRead

// ListDeadLetters shows visit the dead letters of a work queue that match, in their
// order, and leaves them all in place. It calls visit only once it has let go of the
// store, so visit may be slow. Progress may be nil.
func (o *Operator) ListDeadLetters(ctx context.Context, queue string, f deadletter.Filter, progress func(done, total int), visit func(deadletter.Letter) error) error {
	letterOf := func(t *deadletter.Taken, _ string) deadletter.Letter { return t.Letter }
	return listAs(ctx, o, queue, deadletter.Search{Filter: f, Progress: progress}, letterOf, visit)
}

// ExportDeadLetters is ListDeadLetters with each letter's properties, headers and body.
func (o *Operator) ExportDeadLetters(ctx context.Context, queue string, f deadletter.Filter, progress func(done, total int), visit func(deadletter.Record) error) error {
	return listAs(ctx, o, queue, deadletter.Search{Filter: f, Progress: progress}, (*deadletter.Taken).Record, visit)
}

// listAs spools the matches in some form, and then shows them to visit.
func listAs[T any](ctx context.Context, o *Operator, queue string, search deadletter.Search, form func(t *deadletter.Taken, queue string) T, visit func(T) error) error {
	store, err := o.deadLetters(queue, search.Filter)
	if err != nil {
		return err
	}
	found := newSpool[T](o.spoolLimit)
	defer found.close()
	_, err = store.Read(ctx, search, func(matches []*deadletter.Taken) error {
		for _, t := range matches {
			if err := found.put(form(t, queue)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return found.each(ctx, visit)
}

// SummarizeDeadLetters groups the dead letters of a work queue that match, and leaves them all in place.
func (o *Operator) SummarizeDeadLetters(ctx context.Context, queue string, f deadletter.Filter, progress func(done, total int)) (deadletter.Summary, error) {
	store, err := o.deadLetters(queue, f)
	if err != nil {
		return deadletter.Summary{}, err
	}
	return deadletter.Summarize(ctx, store, queue, deadletter.Search{Filter: f, Progress: progress})
}

// deadLetters returns the store of a work queue's dead letters, if the filter can be applied to it.
func (o *Operator) deadLetters(queue string, f deadletter.Filter) (deadletter.Store, error) {
	if dlq := o.dlqs[queue]; dlq != nil {
		return dlq, f.Check()
	}
	var names []string
	for _, q := range o.cfg.Queues {
		if q.Name == queue {
			return nil, errkind.NotFound(fmt.Errorf("queue %q has no DLQ in %s", queue, o.cfg.Path))
		}
		if q.DeadLetter != nil {
			names = append(names, q.Name)
		}
	}
	return nil, errkind.NotFound(fmt.Errorf("%s has no queue %q; give the name of the work queue, one of: %s", o.cfg.Path, queue, strings.Join(names, ", ")))
}
