package dedup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// EffectError means that a message's own SQL failed, so nothing of it was committed.
type EffectError struct {
	Err error
}

func (e *EffectError) Error() string { return e.Err.Error() }
func (e *EffectError) Unwrap() error { return e.Err }

// aloneError asks for another try in a transaction of the message's own. Its SQL
// may have failed for what another member did, or be waiting for a lock.
type aloneError struct{ error }

func (e *aloneError) Unwrap() error { return e.error }

// Batches of effects lock many rows, so they are sorted by their first argument,
// which is nearly always the row's key. They give up on a lock before PostgreSQL
// would look for a deadlock, and so never make a victim of the application.
//
// A host whose batch has had to do that is contended for a while. It then takes
// this lock alone, so that no other batch of its consumer can be in its way, and waits even less.
const (
	shareTurnSQL = `SELECT pg_advisory_xact_lock_shared(hashtext($1), hashtext($2::text::regclass::oid::text))`
	ownTurnSQL   = `SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2::text::regclass::oid::text))`
	contendedFor = 10 * time.Second

	lockWaitSQL      = `SET LOCAL lock_timeout = '250ms'`
	shortLockWaitSQL = `SET LOCAL lock_timeout = '10ms'`
)

// completeWithEffects commits all the members that it can, together, and says why not for the rest.
func (p *postgres) completeWithEffects(ctx context.Context, leases []lease) ([]error, error) {
	failures := map[string]error{}
	var outage error
	var commitSome func(members []lease, round int)
	commitSome = func(members []lease, round int) {
		blamed, err := p.commit(ctx, members)
		if err != nil {
			outage = err
			for _, m := range members {
				failures[m.key] = err
			}
			return
		}
		for key, cause := range blamed {
			failures[key] = p.verdict(cause, len(leases) == 1)
		}
		if len(blamed) == 0 {
			return
		}
		// Each round finds as few as one, so a batch with many is split.
		rest := slices.DeleteFunc(slices.Clone(members), func(l lease) bool { return blamed[l.key] != nil })
		size := len(rest)
		if round > 0 {
			size = (size + 1) / 2
		}
		for some := range slices.Chunk(rest, max(size, 1)) {
			commitSome(some, round+1)
		}
	}
	commitSome(leases, 0)
	answers := make([]error, len(leases))
	for i, l := range leases {
		answers[i] = failures[l.key]
	}
	if slices.ContainsFunc(answers, func(answer error) bool { return !errors.Is(answer, outage) }) {
		return answers, nil // what was learned must not be lost with the rest
	}
	return answers, outage
}

// verdict returns the answer for a member that was blamed.
func (p *postgres) verdict(cause error, wasAlone bool) error {
	if pg.IsContention(cause) {
		p.contendedAt.Store(time.Now().UnixNano())
	}
	if wasAlone && (!pg.IsOutage(cause) || errors.Is(cause, errTooSlow)) {
		return &EffectError{cause}
	}
	return &aloneError{cause}
}

var errTooSlow = fmt.Errorf("its statements together ran for over %s", pg.RoundTripTimeout)

// commit records the members as done and runs their effects, in one transaction.
// If it blames any member, it has committed nothing.
func (p *postgres) commit(ctx context.Context, members []lease) (blamed map[string]error, err error) {
	tx, err := p.effectsPool.Routine().Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.End(ctx)

	keys, tokens := columnsOf(members)
	turn, lockWait := shareTurnSQL, lockWaitSQL
	if time.Since(time.Unix(0, p.contendedAt.Load())) < contendedFor && len(members) > 1 {
		turn, lockWait = ownTurnSQL, shortLockWaitSQL
	}
	// Only the insert that wins applies the effects. That is what makes them
	// happen once, whoever holds the claim and however often this is retried.
	won := map[string]bool{}
	if err := tx.Send(ctx, func(b *pgx.Batch) {
		if len(members) > 1 {
			b.Queue(turn, p.queue.Consumer, p.claims)
		}
		b.Queue(p.sql.record+" RETURNING message_id::text", p.queue.Consumer, keys).Query(func(rows pgx.Rows) error {
			var key string
			_, err := pgx.ForEachRow(rows, []any{&key}, func() error { won[key] = true; return nil })
			return err
		})
		pg.QueueUserSettings(b)
		b.Queue(lockWait)
	}); err != nil {
		return nil, err
	}

	blamed = map[string]error{}
	calls, owners := callsOf(members, won)
	results, err := tx.Run(ctx, calls)
	for i, result := range results {
		if result.Err != nil && blamed[owners[i]] == nil {
			blamed[owners[i]] = result.Err
		}
	}
	tooSlow := errors.Is(err, context.DeadlineExceeded) && p.pool.Ping(ctx) == nil
	if tooSlow {
		err = errTooSlow
	}
	committing := false // a lock that is met from then on is one of a deferred constraint
	if err == nil && len(blamed) == 0 {
		err = tx.Commit(ctx, func(b *pgx.Batch) {
			tx.QueueSettings(b)
			p.queueRelease(b, keys, tokens)
			b.Queue(lockWait).Exec(func(pgconn.CommandTag) error { committing = true; return nil })
		})
	}
	if err != nil && (tooSlow || committing && pg.IsContention(err) || !pg.IsOutage(err)) { // a deferred constraint names no statement
		for _, key := range keys {
			blamed[key] = fmt.Errorf("commit: %w", err)
		}
		return blamed, nil
	}
	return blamed, err
}

// callsOf returns the calls of the members that won, each member's in their own
// order, and the key of each call's member.
func callsOf(members []lease, won map[string]bool) (calls []sqldb.Call, owners []string) {
	firstArg := func(l lease) []byte {
		if len(l.effects) == 0 || len(l.effects[0].Args) == 0 {
			return nil
		}
		return l.effects[0].Args[0]
	}
	members = slices.SortedStableFunc(slices.Values(members), func(a, b lease) int { return bytes.Compare(firstArg(a), firstArg(b)) })
	for _, m := range members {
		if won[m.key] {
			calls = append(calls, m.effects...)
			owners = append(owners, slices.Repeat([]string{m.key}, len(m.effects))...)
		}
	}
	return calls, owners
}
