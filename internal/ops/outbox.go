package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
)

// Row is a row of an outbox table, without its payload.
type Row = outbox.Entry

// RowFilter picks failed rows. Each part that is set must match.
type RowFilter struct {
	Table  string    `json:"table,omitempty"`  // as Status names it; empty for all
	ID     string    `json:"id,omitempty"`     // a message id
	Key    string    `json:"key,omitempty"`    // a primary key
	Type   string    `json:"type,omitempty"`   // a routing key, or a topic pattern
	Reason string    `json:"reason,omitempty"` // a part of its last error, in any case
	Since  time.Time `json:"since,omitzero"`   // when the row was written
	Until  time.Time `json:"until,omitzero"`
	Limit  int       `json:"limit,omitempty"` // 0 for none
}

func (f RowFilter) matches(r Row) bool {
	return (f.ID == "" || f.ID == r.ID) &&
		(f.Key == "" || f.Key == r.Key) &&
		(f.Type == "" || message.MatchTopic(f.Type, r.RoutingKey)) &&
		deadletter.Mentions(r.LastError, f.Reason) &&
		(f.Since.IsZero() || !r.CreatedAt.Before(f.Since)) &&
		(f.Until.IsZero() || !r.CreatedAt.IsZero() && !r.CreatedAt.After(f.Until))
}

// RowSelection is the failed rows to change: those of a filter, or all. A table alone is no filter.
type RowSelection struct {
	RowFilter
	All    bool `json:"all,omitempty"`
	DryRun bool `json:"dryRun,omitempty"`
	// Shown, unless it is nil, leaves out all other rows. It counts as a filter.
	Shown []ShownRow `json:"-"`
}

// ShownRow names a row that someone saw in a list.
type ShownRow struct {
	Table string `json:"table"`
	Key   string `json:"key"`
}

func (s RowSelection) matcher() func(Row) bool {
	shown := map[ShownRow]bool{}
	for _, r := range s.Shown {
		shown[r] = true
	}
	return func(r Row) bool { return (s.Shown == nil || shown[ShownRow{r.Table, r.Key}]) && s.matches(r) }
}

// RowsChanged is what a retry or a drop did, also one that ended with an error.
type RowsChanged struct {
	Matched int  `json:"matched"`
	Changed int  `json:"changed"` // fewer, if someone else got to a row first; 0 in a dry run
	DryRun  bool `json:"dryRun"`
}

// rowBatch is how many rows one transaction changes.
const rowBatch = 1000

// ListFailedRows shows each failed row that the filter picks to visit, whose error ends the list.
// It calls visit only once the tables are read, so a slow visitor holds no snapshot.
func (o *Operator) ListFailedRows(ctx context.Context, f RowFilter, visit func(Row) error) error {
	return o.listRows(ctx, (*pgtable.Inspector).Failed, f, visit)
}

// ListBackingOffRows is ListFailedRows for the rows that could not be published, and will be tried again.
func (o *Operator) ListBackingOffRows(ctx context.Context, f RowFilter, visit func(Row) error) error {
	return o.listRows(ctx, (*pgtable.Inspector).BackingOff, f, visit)
}

// rowSource shows a table's rows that are in one state.
type rowSource func(*pgtable.Inspector, context.Context, outbox.Visitor) error

func (o *Operator) listRows(ctx context.Context, source rowSource, f RowFilter, visit func(Row) error) error {
	found := newSpool[Row](o.spoolLimit)
	defer found.close()
	err := o.eachBatch(ctx, source, f, f.matches, func(_ *pgtable.Inspector, rows []Row) error {
		for _, r := range rows {
			if err := found.put(r); err != nil {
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

// RowChange is RetryFailedRows or DropFailedRows.
type RowChange func(o *Operator, ctx context.Context, s RowSelection, progress func(done, total int)) (RowsChanged, error)

// RetryFailedRows makes failed rows due, with all their attempts. Progress may be nil.
func (o *Operator) RetryFailedRows(ctx context.Context, s RowSelection, progress func(done, total int)) (RowsChanged, error) {
	return o.changeFailedRows(ctx, s, progress, (*pgtable.Inspector).Retry)
}

// DropFailedRows deletes failed rows, and never any other. Progress may be nil.
func (o *Operator) DropFailedRows(ctx context.Context, s RowSelection, progress func(done, total int)) (RowsChanged, error) {
	return o.changeFailedRows(ctx, s, progress, (*pgtable.Inspector).Drop)
}

type batchChange func(in *pgtable.Inspector, ctx context.Context, keys []string) (int, error)

func (o *Operator) changeFailedRows(ctx context.Context, s RowSelection, progress func(done, total int), change batchChange) (RowsChanged, error) {
	done := RowsChanged{DryRun: s.DryRun}
	switch filtered := s.RowFilter != (RowFilter{Table: s.Table}) || s.Shown != nil; {
	case !filtered && !s.All:
		return done, errkind.Invalid("all", "required", "pick the rows with a filter, such as id or type, or ask for all")
	case s.All && s.RowFilter != (RowFilter{Table: s.Table, Limit: s.Limit}):
		return done, errkind.Invalid("all", "invalid", "ask for all or give a filter, not both")
	}
	var counted *pgtable.Inspector
	var total int // the most that can match, in the tables so far
	err := o.eachBatch(ctx, (*pgtable.Inspector).Failed, s.RowFilter, s.matcher(), func(in *pgtable.Inspector, rows []Row) error {
		if progress != nil && in != counted && len(rows) == rowBatch {
			if backlog, err := in.Backlog(ctx); err == nil { // a progress bar is no reason to stop
				counted, total = in, done.Matched+backlog.Failed
			}
		}
		if done.Matched += len(rows); s.DryRun {
			return nil
		}
		keys := make([]string, len(rows))
		for i, r := range rows {
			keys[i] = r.Key
		}
		n, err := change(in, ctx, keys)
		if done.Changed += n; total > 0 {
			progress(done.Matched, max(total, done.Matched))
		}
		return errkind.FromDatabase(err)
	})
	return done, err
}

var errEnough = errors.New("enough rows")

// eachBatch reads each table once, as it was at the start, so a row that is
// retried and fails again is not met twice.
func (o *Operator) eachBatch(ctx context.Context, source rowSource, f RowFilter, match func(Row) bool, visit func(*pgtable.Inspector, []Row) error) error {
	tables, err := o.tablesFor(f)
	if err != nil {
		return err
	}
	end, err := o.beginLongRead(ctx)
	if err != nil {
		return err
	}
	defer end()
	matched, reasonsKept := 0, len(tables) == 0
	for _, t := range tables {
		in, err := o.inspector(ctx, t)
		if err != nil {
			return errkind.FromDatabase(err)
		}
		reasonsKept = reasonsKept || in.KeepsReasons()
		var rows []Row
		var visitErr error
		err = source(in, ctx, func(r Row, _ *message.Message) error {
			if !match(r) {
				return nil
			}
			if rows = append(rows, r); len(rows) == rowBatch {
				visitErr, rows = visit(in, rows), rows[:0]
			}
			if matched++; matched == f.Limit || visitErr != nil {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			return errkind.FromDatabase(err)
		}
		if len(rows) > 0 {
			visitErr = visit(in, rows)
		}
		if err != nil || visitErr != nil {
			return visitErr
		}
	}
	if f.Reason != "" && !reasonsKept {
		return errkind.Invalid("reason", "invalid", "no reason is kept without a kzhost_error or last-error column; pick the rows by id or type")
	}
	return nil
}

// tablesFor returns the tables that a filter covers, if it can be applied to them.
func (o *Operator) tablesFor(f RowFilter) ([]config.OutboxTable, error) {
	tables := slices.DeleteFunc(slices.Clone(o.cfg.Outbox.Tables), func(t config.OutboxTable) bool {
		return t.Name.String() != cmp.Or(f.Table, t.Name.String())
	})
	switch {
	case f.Limit < 0:
		return nil, errkind.Invalid("limit", "invalid", "the limit cannot be negative")
	case len(tables) == 0 && f.Table != "":
		return nil, errkind.NotFound(fmt.Errorf("%s has no outbox table %s; `kzhost status` lists its tables", o.cfg.Path, f.Table))
	case len(tables) > 1 && f.Key != "":
		return nil, errkind.Invalid("table", "required", "each table has its own keys, so name the table too")
	}
	return tables, nil
}

// beginLongRead admits one read through a table at a time, so that connections stay free for the rest.
func (o *Operator) beginLongRead(ctx context.Context) (end func(), err error) {
	select {
	case o.longRead <- struct{}{}:
		return func() { <-o.longRead }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// ParseTime reads a moment: a duration before now, such as 2h, or a date with or
// without a time. With no offset it is in UTC, as all times are printed.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := config.ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write how long ago, such as 90m or 2d, or a time, such as 2026-03-01T14:00:00Z")
}
