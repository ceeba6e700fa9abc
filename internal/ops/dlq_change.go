package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/dedup"
)

const (
	maxDoneIDs = 20
	// recordsPatience bounds the wait for the dedup store, since letters are in hand.
	recordsPatience = 10 * time.Second
)

// Selection picks the dead letters to replay or drop. It needs a filter, or All.
type Selection struct {
	Filter
	All    bool `json:"all,omitempty"`
	DryRun bool `json:"dryRun,omitempty"` // count them, and change nothing
	// Shown, unless it is nil, leaves out the letters that these groups did not count.
	Shown []Shown `json:"-"`
	// Refs, unless it is nil, leaves out all other letters. It counts as a filter.
	Refs []string `json:"-"`
}

// Replay is a request to send dead letters back to their work queue.
type Replay struct {
	Selection
	Rate  float64 `json:"rate,omitempty"`  // a second; 0 for no limit
	Force bool    `json:"force,omitempty"` // delete done records, so that those letters are handled again
}

// Changed is what a replay or a drop did, or in a dry run would do. It is true after an error too.
type Changed struct {
	Queue   string `json:"queue"`
	DryRun  bool   `json:"dryRun"`
	Matched int    `json:"matched"`
	Removed int    `json:"removed"` // replayed or dropped
	// Done counts the matches that a replay found recorded as done. They stay, unless it was forced.
	Done    int      `json:"done"`
	DoneIDs []string `json:"doneIds,omitempty"` // the first twenty
	Warning string   `json:"warning,omitempty"` // why a replay that succeeded had to go slowly
}

// ReplayDeadLetters sends the dead letters that match to their work queue alone, for
// a fresh set of attempts. Each leaves the DLQ only once the broker has confirmed that.
func (o *Operator) ReplayDeadLetters(ctx context.Context, queue string, r Replay, progress func(done, total int)) (Changed, error) {
	changed := Changed{Queue: queue, DryRun: r.DryRun}
	round, err := o.planChange(queue, r.Selection, progress)
	if err != nil {
		return changed, err
	}
	if r.Rate != 0 && !(r.Rate >= 1e-5 && r.Rate <= 1e9) {
		return changed, badFilter("rate", "must be between one a day and 1000000000 a second")
	}
	records, err := o.records(ctx, round.Queue)
	if err != nil {
		return changed, fmt.Errorf("a replay must ask the dedup store which letters are done: %w", fromDatabase(err))
	}
	var caution string
	if !r.DryRun {
		round.Rate = r.Rate
		round.Room, caution = o.planRoom(ctx, round.Queue)
	}
	forced := map[string]bool{}
	round.Decide = func(ctx context.Context, matches []*deadletter.Taken) ([]deadletter.Fate, error) {
		return r.decide(ctx, records, matches, forced, &changed)
	}
	if err = o.change(ctx, round, &changed); err == nil {
		changed.Warning = caution
	}
	return changed, err
}

// decide keeps the letters that are recorded as done, since the consumer would drop them as duplicates.
// Forced holds the ids that a forced replay has sent. Where the DLQ has one twice, the record that the
// second letter meets may be the first one's new one, and deleting that would have it handled twice.
func (r Replay) decide(ctx context.Context, records dedup.Records, matches []*deadletter.Taken, forced map[string]bool, changed *Changed) ([]deadletter.Fate, error) {
	fates := slices.Repeat([]deadletter.Fate{deadletter.Replay}, len(matches))
	if records == nil {
		return fates, nil
	}
	ctx, cancel := context.WithTimeout(ctx, recordsPatience)
	defer cancel()
	ids := make([]string, len(matches))
	for i, t := range matches {
		ids[i] = t.ID
	}
	found, err := records.Look(ctx, ids)
	if err != nil {
		return nil, fmt.Errorf("ask the dedup store which letters are done: %w", fromDatabase(err))
	}
	var done []string
	for i, record := range found {
		sentBefore := forced[ids[i]]
		if r.Force {
			forced[strings.Clone(ids[i])] = true // or it could keep a body alive
		}
		if !record.Done || ids[i] == "" || sentBefore {
			continue
		}
		if done = append(done, ids[i]); !r.Force {
			fates[i] = deadletter.Keep
		}
	}
	if r.Force && !r.DryRun && len(done) > 0 {
		if err := records.Forget(ctx, done); err != nil {
			return nil, fmt.Errorf("delete done records: %w", fromDatabase(err))
		}
	}
	changed.Done += len(done)
	changed.DoneIDs = append(changed.DoneIDs, done[:min(len(done), maxDoneIDs-len(changed.DoneIDs))]...)
	return fates, nil
}

// DropDeadLetters deletes the dead letters that match, for good.
func (o *Operator) DropDeadLetters(ctx context.Context, queue string, s Selection, progress func(done, total int)) (Changed, error) {
	changed := Changed{Queue: queue, DryRun: s.DryRun}
	round, err := o.planChange(queue, s, progress)
	if err != nil {
		return changed, err
	}
	round.Decide = func(_ context.Context, matches []*deadletter.Taken) ([]deadletter.Fate, error) {
		return slices.Repeat([]deadletter.Fate{deadletter.Drop}, len(matches)), nil
	}
	err = o.change(ctx, round, &changed)
	return changed, err
}

func (o *Operator) planChange(queue string, s Selection, progress func(done, total int)) (deadletter.Round, error) {
	round, err := o.planRound(queue, s.Filter, progress)
	if s.Shown != nil {
		round.Match = within(s.Shown, round.Match)
	}
	if s.Refs != nil {
		round.Match = among(s.Refs, round.Match)
	}
	conditions := s.Filter
	conditions.Limit = 0
	switch {
	case err != nil:
	case !s.All && s.Filter == Filter{} && s.Refs == nil:
		err = badFilter("all", "is needed to change every dead letter; or give a filter")
	case s.All && conditions != Filter{}:
		err = badFilter("all", "cannot go with a filter; give one or the other")
	}
	return round, err
}

// change runs a round. In a dry run it counts the fates, and keeps every letter.
func (o *Operator) change(ctx context.Context, round deadletter.Round, changed *Changed) error {
	if decide := round.Decide; changed.DryRun {
		round.Decide = func(ctx context.Context, matches []*deadletter.Taken) ([]deadletter.Fate, error) {
			fates, err := decide(ctx, matches)
			changed.Removed += len(slices.DeleteFunc(fates, func(f deadletter.Fate) bool { return f == deadletter.Keep }))
			return nil, err
		}
	}
	tally, err := o.runRound(ctx, round)
	changed.Matched = tally.Matched
	changed.Removed += tally.Removed
	return err
}
