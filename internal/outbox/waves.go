package outbox

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// maxWaveTime is how long a batch goes on starting waves, while keys that it lacks wait.
const maxWaveTime = 100 * time.Millisecond

// lockInOrder locks the rows that are next in their keys' lines. Each comes after the
// row that it follows.
func (r *Relay) lockInOrder(ctx context.Context, tx *pg.Tx, held []string) ([]*row, error) {
	runs, err := r.order.pick(ctx, tx, held)
	if pg.IsRowError(err) {
		return nil, &unreadableError{code: pg.Code(err), unplaced: true}
	}
	if err != nil {
		return nil, err
	}
	// What does not fit the batch, in rows or in bytes, must not be the same keys each time.
	rand.Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
	// A held row is not locked, and so holds back its key.
	slices.Sort(held)
	ids := slices.DeleteFunc(slices.Concat(runs...), func(id string) bool {
		_, found := slices.BinarySearch(held, id)
		return found
	})
	rows, err := r.reads.lock(ctx, tx, ids[:min(len(ids), r.Config.Outbox.BatchSize)])
	return link(runs, rows), err
}

// link has each row follow the one before it in its run. A run ends at a row that could not be
// locked. The rows are in the order of the runs.
func link(runs [][]string, rows []*row) (linked []*row) {
	for _, run := range runs {
		var previous *row
		broken := false
		for _, id := range run {
			if len(rows) == 0 || rows[0].id != id {
				broken = true
				continue
			}
			if !broken {
				rows[0].follows, previous = previous, rows[0]
				linked = append(linked, rows[0])
			}
			rows = rows[1:]
		}
	}
	return linked
}

// publishInOrder publishes in waves: each has the rows whose predecessors the broker has confirmed.
// A row that failed frees its key only once that is committed, since a crash would have it tried again.
func (r *Relay) publishInOrder(ctx context.Context, rows []*row) error {
	for began := time.Now(); ; {
		var wave, later []*row
		for _, row := range rows {
			if before := row.follows; before == nil || before.fate.result == published || before.fate.result == dropped {
				wave = append(wave, row)
			} else {
				later = append(later, row)
			}
		}
		if wave == nil {
			return nil
		}
		if outage := r.publish(ctx, wave); outage != nil || time.Since(began) > maxWaveTime {
			return outage
		}
		rows = later
	}
}
