package admin

import (
	"context"
	"encoding/json"
	"math"
	"net/http"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/ops"
)

// letters returns the work queue and the filter that a request names, but for the limit.
func (q *query) letters() (string, deadletter.Filter) {
	return q.required("queue"), deadletter.Filter{
		ID: q.text("id"), Ref: q.text("ref"), Type: q.text("type"), Reason: q.text("reason"), Group: q.text("group"),
		CorrelationID: q.text("correlationId"), Where: q.text("where"), Since: q.time("since"), Until: q.time("until"),
	}
}

func (q *query) letterSelection() (string, ops.Selection) {
	queue, filter := q.letters()
	filter.Limit = q.number("limit", 0, math.MaxInt32)
	return queue, ops.Selection{Filter: filter, All: q.flag("all"), DryRun: q.flag("dryRun")}
}

func (s *Server) summarizeLetters(r *request) error {
	queue, selection := r.query.letterSelection()
	if err := r.query.err(); err != nil {
		return err
	}
	summary, err := r.operator.SummarizeDeadLetters(r.Context(), queue, selection.Filter, nil)
	if err != nil {
		return err
	}
	return r.answer(http.StatusOK, summary)
}

func (s *Server) listLetters(r *request) error {
	queue, filter := r.query.letters()
	return answerList(r, func(limit int, visit func(deadletter.Letter) error) error {
		filter.Limit = limit
		return r.operator.ListDeadLetters(r.Context(), queue, filter, nil, visit)
	})
}

func (s *Server) showLetter(r *request) error {
	queue, filter := r.query.letters()
	if err := r.query.err(); err != nil {
		return err
	}
	filter.Limit, filter.Digest = 1, r.query.text("digest")
	var found *deadletter.Record
	err := r.operator.ExportDeadLetters(r.Context(), queue, filter, nil, func(record deadletter.Record) error {
		found = &record
		return nil
	})
	if err != nil {
		return err
	}
	if found == nil {
		return newProblem(http.StatusNotFound, "not_found", "No dead letter matches. It may have been replayed or dropped.")
	}
	return r.answer(http.StatusOK, found)
}

func (s *Server) exportLetters(r *request) error {
	queue, selection := r.query.letterSelection()
	if err := r.query.err(); err != nil {
		return err
	}
	r.w.Header().Set("Content-Type", "application/x-ndjson")
	lines, begun := json.NewEncoder(r.w), false
	err := r.operator.ExportDeadLetters(r.Context(), queue, selection.Filter, nil, func(record deadletter.Record) error {
		begun = true
		return lines.Encode(record)
	})
	if err != nil && begun {
		panic(http.ErrAbortHandler) // breaks the response off, so that a part cannot pass for the whole
	}
	return err
}

// changedLetters returns the work queue and the letters that a replay or a drop names.
func (r *request) changedLetters() (queue string, selection ops.Selection, err error) {
	queue, selection = r.query.letterSelection()
	selection.Shown, err = shown(r, "a summary's groups", func(g deadletter.Shown) bool { return g.Count > 0 })
	return queue, selection, err
}

func (s *Server) replayLetters(r *request) error {
	queue, selection, err := r.changedLetters()
	if err != nil {
		return err
	}
	replay := ops.Replay{Selection: selection, Rate: parsed(&r.query, "rate", config.ParseRate), Force: r.query.flag("force")}
	return s.startJob(r, job{Kind: "dlq-replay", Queue: queue}, func(ctx context.Context, o *ops.Operator, progress func(done, total int)) (jobResult, error) {
		changed, err := o.ReplayDeadLetters(ctx, queue, replay, progress)
		return jobResult{Letters: &changed}, err
	})
}

func (s *Server) dropLetters(r *request) error {
	queue, selection, err := r.changedLetters()
	if err != nil {
		return err
	}
	return s.startJob(r, job{Kind: "dlq-drop", Queue: queue}, func(ctx context.Context, o *ops.Operator, progress func(done, total int)) (jobResult, error) {
		changed, err := o.DropDeadLetters(ctx, queue, selection, progress)
		return jobResult{Letters: &changed}, err
	})
}
