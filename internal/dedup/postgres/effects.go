package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Batches of effects lock many rows, so they are sorted by their first argument,
// which is nearly always the row's key. They give up on a lock before PostgreSQL
// would look for a deadlock, and so never make a victim of the application.
//
// Batches normally share the advisory lock below. For contendedFor after one has had to give up,
// its host takes that lock exclusively, so that no other batch of the consumer can be in its
// way, and waits even less for rows.
const (
	sharedLockSQL    = `SELECT pg_advisory_xact_lock_shared(hashtext($1), hashtext($2::text::regclass::oid::text))`
	exclusiveLockSQL = `SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2::text::regclass::oid::text))`
	contendedFor     = 10 * time.Second

	lockWaitSQL      = `SET LOCAL lock_timeout = '250ms'`
	shortLockWaitSQL = `SET LOCAL lock_timeout = '10ms'`
)

var errTooSlow = fmt.Errorf("its statements together ran for over %s", pg.RoundTripTimeout)

// completeWithEffects records the members as done and runs their effects, in one transaction.
// If it blames any member, it has committed nothing.
func (p *store) completeWithEffects(ctx context.Context, members []dedup.Lease) (blamed map[string]error, err error) {
	tx, err := p.effectsPool.Routine().Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.End(ctx)

	keys, tokens := columnsOf(members)
	lock, lockWait := sharedLockSQL, lockWaitSQL
	if time.Since(time.Unix(0, p.contendedAt.Load())) < contendedFor && len(members) > 1 {
		lock, lockWait = exclusiveLockSQL, shortLockWaitSQL
	}
	// Only the insert that wins applies the effects. That is what makes them
	// happen once, whoever holds the claim and however often this is retried.
	won := map[string]bool{}
	if err := tx.Send(ctx, func(b *pgx.Batch) {
		if len(members) > 1 {
			b.Queue(lock, p.queue.Consumer, p.claims)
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
	committing := false // set just before COMMIT, when only a deferred constraint can still wait for a lock
	if err == nil && len(blamed) == 0 {
		err = tx.Commit(ctx, func(b *pgx.Batch) {
			tx.QueueSettings(b)
			p.queueRelease(b, keys, tokens)
			b.Queue(lockWait).Exec(func(pgconn.CommandTag) error { committing = true; return nil })
		})
	}
	if err != nil && (tooSlow || committing && pg.IsContention(err) || !pg.IsOutage(err)) {
		// The error does not say whose statement caused it, so every member is a suspect.
		for _, key := range keys {
			blamed[key] = fmt.Errorf("commit: %w", err)
		}
		return blamed, nil
	}
	return blamed, err
}

// callsOf returns the calls of the members that won, each member's in their own
// order, and the key of each call's member.
func callsOf(members []dedup.Lease, won map[string]bool) (calls []sqldb.Call, owners []string) {
	firstArg := func(l dedup.Lease) []byte {
		if len(l.Effects) == 0 || len(l.Effects[0].Args) == 0 {
			return nil
		}
		return l.Effects[0].Args[0]
	}
	members = slices.SortedStableFunc(slices.Values(members), func(a, b dedup.Lease) int { return bytes.Compare(firstArg(a), firstArg(b)) })
	for _, m := range members {
		if won[m.Key] {
			calls = append(calls, m.Effects...)
			owners = append(owners, slices.Repeat([]string{m.Key}, len(m.Effects))...)
		}
	}
	return calls, owners
}
