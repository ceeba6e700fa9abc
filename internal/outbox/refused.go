package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// commit records the rows' fates, ends the transaction that locked them, and reports them.
func (r *Relay) commit(ctx context.Context, tx *pg.Tx, rows []*row) error {
	if tx.Commit(ctx, r.records.record(rows)) == nil {
		r.report(rows)
		return nil
	}
	// The table refused a row, or the database ended a transaction that waited too long
	// for the broker. The confirms still hold, and recording them now saves a second publish.
	tx.End(ctx)
	var failure error
	var recorded []*row
	for i, err := range batch.Split(rows, func(some []*row) []error {
		if failure == nil {
			err := r.Pool.Transact(ctx, r.records.record(some))
			if err == nil || isRefusal(err) {
				return batch.All(len(some), err)
			}
			failure = err
		}
		return batch.All(len(some), failure)
	}, isRefusal) {
		if isRefusal(err) {
			err = r.recordRefused(ctx, rows[i], err)
		}
		if err != nil {
			failure = err
			continue
		}
		recorded = append(recorded, rows[i])
	}
	r.report(recorded)
	return failure
}

// recordRefused has a row whose fate the table refused back off, by the best means that it allows.
func (r *Relay) recordRefused(ctx context.Context, refused *row, refusal error) error {
	if result := refused.fate.result; result == published || result == dropped {
		refused.err = errors.New("it was sent, but the table refuses to mark or delete it, with " + causeOf(refusal))
		refused.fate = decide(refused.err, refused.attempts, r.Config.Outbox.MaxAttempts, false)
		if refusal = r.Pool.Transact(ctx, r.records.record([]*row{refused})); !isRefusal(refusal) {
			return refusal
		}
	}
	// With no count of its tries, it waits the longest.
	refused.err = fmt.Errorf("%w; the table refuses to record that, with %s", refused.err, causeOf(refusal))
	refused.fate = fate{result: retried, attempts: refused.attempts, delay: maxBackoff}
	err := r.Pool.Transact(ctx, r.records.postpone(refused.id))
	if !isRefusal(err) {
		return err
	}
	r.held.add(refused.id, time.Now().Add(maxBackoff))
	return nil
}

func isRefusal(err error) bool { return errors.Is(err, errSkipped) || pg.IsRefusal(err) }

func causeOf(refusal error) string {
	if errors.Is(refusal, errSkipped) {
		return errSkipped.Error()
	}
	return pg.Cause(refusal)
}
