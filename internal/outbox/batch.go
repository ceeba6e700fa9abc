package outbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/broker"
)

// RelayBatch takes due rows from the source, publishes them, and records what became of each.
// It returns how many rows it took. Run calls it for as long as there are any.
func (r *Relay) RelayBatch(ctx context.Context) (int, error) {
	held := r.held.ids(time.Now())
	if len(held) >= maxHeld {
		return 0, errUnwritable
	}
	b, err := r.Source.Take(ctx, Request{Limit: int(r.limit.Load()), Skip: held})
	if err != nil {
		return 0, err
	}
	defer b.Tx.End(ctx)
	if len(b.Rows) == 0 {
		return 0, b.Blocking
	}
	if r.resize(b) {
		select {
		case r.backlog <- struct{}{}:
		default:
		}
	}

	publish, maxAttempts := r.publish, r.Config.Outbox.MaxAttempts
	if r.ordered() {
		publish = r.publishInOrder
	}
	if b.Blocking != nil {
		maxAttempts = 1
	}
	outage := publish(ctx, b.Rows, maxAttempts)

	if err := r.commit(ctx, b); err != nil {
		return b.Locked, err
	}
	if b.Blocking != nil && !AnyFailed(b.Rows) { // the table would not let them fail, so they still block it
		return 0, b.Blocking
	}
	return b.Locked, outage
}

// resize reports whether a batch left due rows behind, and sets the size of the next. After a batch
// that locked more rows than it had room to read, the next locks fewer, and leaves the rest to the
// batches beside it. Sizes are powers of two, since a source may prepare a statement for each.
func (r *Relay) resize(b Batch) (full bool) {
	read := len(b.Rows)
	if full = int64(b.Locked) >= r.limit.Load() || read < b.Locked; full && !r.ordered() {
		r.limit.Store(int64(min(1<<bits.Len(uint(read)), r.Config.Outbox.BatchSize)))
	}
	return full
}

// publish sends the rows and sets the disposition of each. It fails if an outage left some pending.
func (r *Relay) publish(ctx context.Context, rows []*Row, maxAttempts int) (outage error) {
	var sent []*Row
	var messages []*broker.Publishing
	now := time.Now()
	for _, row := range rows {
		if row.Err == nil {
			row.message, row.Err = row.publishing(r.Config, now)
		}
		if row.Err == nil && r.Contract != nil {
			row.Err = r.Contract(row.RoutingKey, row.version(), row.Payload)
		}
		if row.Err == nil {
			r.instruments.startSend(ctx, row)
			sent, messages = append(sent, row), append(messages, row.message)
		}
	}
	exchangeLost := false
	for i, err := range r.Publisher.Publish(ctx, messages) {
		if broker.IsNotFound(err) && messages[i].Exchange == r.Config.Exchanges.Events {
			err, exchangeLost = broker.ErrOffline, true // ours to declare, so not the row's fault
		}
		sent[i].Err = err
		r.instruments.endSend(sent[i])
	}
	for _, row := range rows {
		row.Disposition = decide(row.Err, row.Attempts, maxAttempts, r.Table.DropUnroutable)
		if errors.Is(row.Err, broker.ErrNacked) {
			var born time.Time
			if row.Dated {
				born = row.OccurredAt
			}
			row.Disposition.Delay = r.nacks.delay(now, born)
		}
		if row.Disposition.Result == Pending {
			outage = row.Err
		}
	}
	if exchangeLost {
		_ = r.Topology.Repair(ctx) // the next batch tells whether it helped
	}
	return outage
}

// maxWaveTime is how long a batch may go on starting waves. Keys that are not in it wait meanwhile.
const maxWaveTime = 100 * time.Millisecond

// publishInOrder publishes in waves: each has the rows whose predecessors the broker has confirmed.
// A row that failed frees its key only once that is committed, since a crash would have it tried again.
func (r *Relay) publishInOrder(ctx context.Context, rows []*Row, maxAttempts int) error {
	for began := time.Now(); ; {
		var wave, later []*Row
		for _, row := range rows {
			if before := row.Follows; before == nil || before.Disposition.Result.Delivered() {
				wave = append(wave, row)
			} else {
				later = append(later, row)
			}
		}
		if wave == nil {
			return nil
		}
		if outage := r.publish(ctx, wave, maxAttempts); outage != nil || time.Since(began) > maxWaveTime {
			return outage
		}
		rows = later
	}
}

// commit records the rows' dispositions, ends the batch, and reports them.
func (r *Relay) commit(ctx context.Context, b Batch) error {
	if b.Tx.Commit(ctx, b.Rows) == nil {
		r.report(b.Rows)
		return nil
	}
	// The table refused a row, or the database ended a transaction that waited too long
	// for the broker. The confirms still hold, and recording them now saves a second publish.
	b.Tx.End(ctx)
	return r.recordApart(ctx, b.Rows)
}

// recordApart records dispositions outside their batch. If the table refuses, it halves the
// rows until it has those at fault, so that the others are recorded.
func (r *Relay) recordApart(ctx context.Context, rows []*Row) (failure error) {
	errs := batch.Split(rows, func(some []*Row) []error {
		if failure == nil { // after any error but a refusal, more tries would only wait for the same database
			err := r.Source.Record(ctx, some)
			if err == nil || r.isRefusal(err) {
				return batch.All(len(some), err)
			}
			failure = err
		}
		return batch.All(len(some), failure)
	}, r.isRefusal)
	var recorded []*Row
	for i, err := range errs {
		if cause, refused := r.Source.Refusal(err); refused {
			err = r.backOffRefused(ctx, rows[i], cause)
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

// backOffRefused keeps a row whose disposition the table refuses from being sent again at once,
// and for ever. It tries three ways, each of which asks less of the table than the one before.
func (r *Relay) backOffRefused(ctx context.Context, row *Row, cause string) error {
	// 1. A row that cannot be marked or deleted, as under a foreign key, spends an attempt.
	if row.Disposition.Result.Delivered() {
		row.Err = errors.New("it was sent, but the table refuses to mark or delete it, with " + cause)
		row.Disposition = decide(row.Err, row.Attempts, r.Config.Outbox.MaxAttempts, false)
		err := r.Source.Record(ctx, []*Row{row})
		var refused bool
		if cause, refused = r.Source.Refusal(err); !refused {
			return err
		}
	}
	// 2. A row whose attempts cannot be counted is only postponed, by the longest back-off.
	row.Err = fmt.Errorf("%w; the table refuses to record that, with %s", row.Err, cause)
	row.Disposition = Disposition{Result: Retried, Attempts: row.Attempts, Delay: maxBackoff}
	if err := r.Source.Postpone(ctx, row.ID, maxBackoff); !r.isRefusal(err) {
		return err
	}
	// 3. A row that cannot be changed at all is skipped by this relay for as long.
	r.held.add(row.ID, time.Now().Add(maxBackoff))
	return nil
}

func (r *Relay) isRefusal(err error) bool {
	_, refused := r.Source.Refusal(err)
	return refused
}

// maxHeld is the number of held rows at which the fault is taken to be the table's.
const maxHeld = 10_000

var errUnwritable = fmt.Errorf("the table refuses every change to %d rows; mend its triggers, constraints or privileges", maxHeld)

// held has the rows that the table lets nobody change. They stay due there, so the
// relay itself remembers to skip them for a while.
type held struct {
	mu    sync.Mutex
	until map[string]time.Time
}

func (h *held) add(id string, until time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.until == nil {
		h.until = map[string]time.Time{}
	}
	h.until[id] = until
}

func (h *held) ids(now time.Time) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.until, func(_ string, until time.Time) bool { return now.After(until) })
	return slices.Collect(maps.Keys(h.until))
}

// maxLogged keeps the retries of a batch from flooding the log. A row that fails for
// good is always logged, since its table may have no column for the reason.
const maxLogged = 10

// report counts the rows whose dispositions were recorded, and logs those that were not published.
func (r *Relay) report(rows []*Row) {
	retries := 0
	for _, row := range rows {
		r.instruments.rows[row.Disposition.Result].Add(1)
		if row.Disposition.Result != Retried && row.Disposition.Result != Failed {
			continue
		}
		if row.Disposition.Result == Retried {
			if retries++; retries > maxLogged {
				continue
			}
		}
		log := r.Log.With(row.identity()...).With("attempts", row.Disposition.Attempts, "reason", row.Err)
		if row.Disposition.Result == Failed {
			log.Error("row failed; it stays in the table and is not tried again")
		} else {
			log.Warn("row not published; backing off", "retry_in", row.Disposition.Delay.Round(time.Second).String())
		}
	}
	if retries > maxLogged {
		r.Log.Warn("more rows of the same batch were not published", "rows", retries-maxLogged)
	}
}
