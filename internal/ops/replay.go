package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/internal/topology"
)

const (
	maxDoneIDs = 20
	// recordsPatience bounds the wait for the dedup store, since letters are in hand.
	recordsPatience = 10 * time.Second
)

// Selection picks the dead letters to replay or drop. It needs a filter, or All.
type Selection struct {
	deadletter.Filter
	All    bool `json:"all,omitempty"`
	DryRun bool `json:"dryRun,omitempty"` // count them, and change nothing
	// Shown, unless it is nil, leaves out the letters that these groups did not count.
	Shown []deadletter.Shown `json:"-"`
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
// a fresh set of attempts. Each leaves its store only once the broker has confirmed that.
func (o *Operator) ReplayDeadLetters(ctx context.Context, queue string, r Replay, progress func(done, total int)) (Changed, error) {
	changed := Changed{Queue: queue, DryRun: r.DryRun}
	store, err := o.deadLetters(queue, r.Filter)
	if err = cmp.Or(err, r.check()); err != nil {
		return changed, err
	}
	if r.Rate != 0 && !(r.Rate >= 1e-5 && r.Rate <= 1e9) {
		return changed, errkind.BadField("rate", "must be between one a day and 1000000000 a second")
	}
	q, _ := o.cfg.Queue(queue) // it has a store, so the file has it
	records, err := o.records(ctx, q)
	if err != nil {
		return changed, fmt.Errorf("a replay must ask the dedup store which letters are done: %w", errkind.FromDatabase(err))
	}
	approve := deadletter.ApproveAll
	if records != nil {
		forced := map[string]bool{}
		approve = func(matches []*deadletter.Taken) ([]*deadletter.Taken, error) {
			return r.notDone(ctx, records, matches, forced, &changed)
		}
	}
	if r.DryRun {
		err = changed.rehearse(ctx, store, r.search(progress), approve)
		return changed, err
	}
	room, caution := o.planRoom(ctx, q)
	tally, err := store.Replay(ctx, r.search(progress), deadletter.Pace{Rate: r.Rate, Room: room}, approve)
	if changed.Matched, changed.Removed = tally.Matched, tally.Removed; err == nil {
		changed.Warning = caution
	}
	return changed, err
}

// DropDeadLetters deletes the dead letters that match, for good.
func (o *Operator) DropDeadLetters(ctx context.Context, queue string, s Selection, progress func(done, total int)) (Changed, error) {
	changed := Changed{Queue: queue, DryRun: s.DryRun}
	store, err := o.deadLetters(queue, s.Filter)
	if err = cmp.Or(err, s.check()); err != nil {
		return changed, err
	}
	if s.DryRun {
		err = changed.rehearse(ctx, store, s.search(progress), deadletter.ApproveAll)
		return changed, err
	}
	tally, err := store.Drop(ctx, s.search(progress), deadletter.ApproveAll)
	changed.Matched, changed.Removed = tally.Matched, tally.Removed
	return changed, err
}

// check refuses a selection that would take every letter by accident.
func (s Selection) check() error {
	switch {
	case !s.All && s.Filter == deadletter.Filter{} && s.Refs == nil:
		return errkind.BadField("all", "is needed to change every dead letter; or give a filter")
	case s.All && s.Filter != deadletter.Filter{Limit: s.Limit}:
		return errkind.BadField("all", "cannot go with a filter; give one or the other")
	}
	return nil
}

func (s Selection) search(progress func(done, total int)) deadletter.Search {
	return deadletter.Search{Filter: s.Filter, Shown: s.Shown, Refs: s.Refs, Progress: progress}
}

// rehearse is a dry run: it counts the letters that would be removed, and only reads the store.
func (c *Changed) rehearse(ctx context.Context, store deadletter.Store, search deadletter.Search, approve deadletter.Approve) error {
	tally, err := store.Read(ctx, search, func(matches []*deadletter.Taken) error {
		approved, err := approve(matches)
		c.Removed += len(approved)
		return err
	})
	c.Matched = tally.Matched
	return err
}

// notDone returns the matches that are not recorded as done. The consumer would drop the others
// as duplicates, so they stay; a forced replay deletes their records instead, and sends them too.
//
// Forced holds the ids that a forced replay has sent. If two letters have one id, the record that
// the second meets may be the new one that the first has just earned. Deleting that would have
// the message handled twice, so a record is deleted only the first time.
func (r Replay) notDone(ctx context.Context, records dedup.Records, matches []*deadletter.Taken, forced map[string]bool, changed *Changed) ([]*deadletter.Taken, error) {
	ctx, cancel := context.WithTimeout(ctx, recordsPatience)
	defer cancel()
	ids := make([]string, len(matches))
	for i, t := range matches {
		ids[i] = t.ID
	}
	found, err := records.Look(ctx, ids)
	if err != nil {
		return nil, fmt.Errorf("ask the dedup store which letters are done: %w", errkind.FromDatabase(err))
	}
	var approved []*deadletter.Taken
	var done []string
	for i, id := range ids {
		isDone := found[i].Done && id != "" && !forced[id]
		if isDone {
			done = append(done, id)
		}
		if r.Force {
			forced[strings.Clone(id)] = true // an id can be part of a body, and would keep all of it in memory
		}
		if r.Force || !isDone {
			approved = append(approved, matches[i])
		}
	}
	if r.Force && !r.DryRun && len(done) > 0 {
		if err := records.Forget(ctx, done); err != nil {
			return nil, fmt.Errorf("delete done records: %w", errkind.FromDatabase(err))
		}
	}
	changed.Done += len(done)
	changed.DoneIDs = append(changed.DoneIDs, done[:min(len(done), maxDoneIDs-len(changed.DoneIDs))]...)
	return approved, nil
}

const (
	roomPatience = time.Minute
	roomPoll     = 20 * time.Millisecond
)

// planRoom returns the Room of a replay to a queue, which is nil if no limit could make the queue drop messages.
// A replay is often urgent, so it does not depend on the management API. If that cannot tell the
// policies, the replay assumes the tightest limit, and caution says so.
func (o *Operator) planRoom(ctx context.Context, q config.Queue) (room func(context.Context) (int, error), caution string) {
	policy, err := topology.NewManagement(o.cfg.Broker).PolicyOf(ctx, q.Name)
	depth, dropsHead := safeDepth(q, policy)
	if err != nil {
		depth, dropsHead = 1, true
		caution = fmt.Sprintf("Letters go one at a time, and only to an empty queue, since a policy may limit its length unseen (%v). "+
			"If none does, a file without broker.management-url replays at full speed.", err)
	}
	if !dropsHead {
		return nil, ""
	}
	return func(ctx context.Context) (int, error) {
		room, err := o.awaitRoom(ctx, q.Name, depth)
		if errors.Is(err, errkind.ErrUnavailable) && caution != "" {
			err = fmt.Errorf("%w. %s", err, caution)
		}
		return room, err
	}, caution
}

// safeDepth returns how far a replay may fill a queue that, when full, confirms a
// publish and deletes its oldest message. Half of the limit is left for live traffic.
// An argument and a policy can each set the limit. Where they disagree on overflow, brokers
// differ in which wins, so that counts as deleting.
func safeDepth(q config.Queue, policy broker.Table) (depth int, dropsHead bool) {
	rejects := func(overflow any) bool {
		return overflow == "reject-publish" || overflow == "reject-publish-dlx" && q.Type == config.Classic
	}
	byArgument, byPolicy := q.Arguments["x-overflow"], policy["overflow"]
	if rejects(cmp.Or(byArgument, byPolicy)) && rejects(cmp.Or(byPolicy, byArgument)) {
		return 0, false
	}
	if q.Arguments["x-max-length-bytes"] != nil || policy["max-length-bytes"] != nil {
		return 1, true // AMQP does not tell how many bytes a queue holds
	}
	depth = math.MaxInt
	for _, setting := range []any{q.Arguments["x-max-length"], policy["max-length"]} {
		if limit, limited := setting.(int64); limited {
			depth, dropsHead = min(depth, int(limit-limit/2)), true
		}
	}
	return depth, dropsHead
}

// awaitRoom returns how many messages a queue lacks to that depth, once it lacks any.
func (o *Operator) awaitRoom(ctx context.Context, queue string, depth int) (int, error) {
	conn, err := o.queries.get(ctx)
	if err != nil {
		return 0, err
	}
	for deadline := time.Now().Add(roomPatience); ; timing.Sleep(ctx, roomPoll) {
		state, err := askQueue(ctx, conn, queue, conn.VerifiedState)
		switch {
		case err != nil:
			return 0, err
		case state.Messages < depth:
			return depth - state.Messages, nil
		case state.Consumers == 0 || time.Now().After(deadline):
			return 0, errkind.Unavailable(fmt.Errorf("queue %q holds %d messages, and past a length limit the broker deletes the oldest, so the other letters stay; "+
				"replay again once its consumers have worked it down", queue, state.Messages))
		}
	}
}
