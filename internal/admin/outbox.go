package admin

import (
	"context"
	"math"

	"github.com/kzhost/kzhost/internal/ops"
)

// rows returns the filter that a request names, but for the limit.
func (q *query) rows() ops.RowFilter {
	return ops.RowFilter{
		Table: q.text("table"), ID: q.text("id"), Key: q.text("key"), Type: q.text("type"), Reason: q.text("reason"),
		Since: q.time("since"), Until: q.time("until"),
	}
}

func (s *Server) listRows(r *request) error {
	filter, list := r.query.rows(), r.operator.ListFailedRows
	if r.query.flag("backingOff") {
		list = r.operator.ListBackingOffRows
	}
	return answerList(r, func(limit int, visit func(ops.Row) error) error {
		filter.Limit = limit
		return list(r.Context(), filter, visit)
	})
}

func (s *Server) retryRows(r *request) error {
	return s.changeRows(r, "outbox-retry", (*ops.Operator).RetryFailedRows)
}

func (s *Server) dropRows(r *request) error {
	return s.changeRows(r, "outbox-drop", (*ops.Operator).DropFailedRows)
}

func (s *Server) changeRows(r *request, kind string, change ops.RowChange) (err error) {
	selection := ops.RowSelection{RowFilter: r.query.rows(), All: r.query.flag("all"), DryRun: r.query.flag("dryRun")}
	selection.Limit = r.query.number("limit", 0, math.MaxInt32)
	if selection.Shown, err = shown(r, "a list's items", func(row ops.ShownRow) bool { return row.Table != "" }); err != nil {
		return err
	}
	return s.startJob(r, job{Kind: kind, Table: selection.Table}, func(ctx context.Context, o *ops.Operator, progress func(done, total int)) (jobResult, error) {
		changed, err := change(o, ctx, selection, progress)
		return jobResult{Rows: &changed}, err
	})
}
