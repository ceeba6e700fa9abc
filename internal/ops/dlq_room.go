package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/internal/topology"
)

const (
	roomPatience = time.Minute
	roomPoll     = 20 * time.Millisecond
)

// planRoom returns the Room of a replay to a queue, which is nil if no limit could make the queue drop messages.
// A replay is often urgent, so it does not depend on the management API. If that cannot tell the
// policies, the replay assumes the tightest limit, and caution says so.
func (o *Operator) planRoom(ctx context.Context, q config.Queue) (room func(context.Context) (int, error), caution string) {
	policy, err := topology.PolicyOf(ctx, o.cfg.Broker, q.Name)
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
		if errors.Is(err, ErrUnavailable) && caution != "" {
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
			return 0, kindError{fmt.Errorf("queue %q holds %d messages, and past a length limit the broker deletes the oldest, so the other letters stay; "+
				"replay again once its consumers have worked it down", queue, state.Messages), ErrUnavailable}
		}
	}
}
