package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/ops"
	"github.com/kzhost/kzhost/internal/outbox"
)

func (a *app) traceCommand() *cobra.Command {
	var query ops.TraceQuery
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "trace [ID]",
		Short: "Tell what happened to a message",
		Long: "Tell what happened to a message: pending, published or failed in the outbox, and done, running or dead\n" +
			"for each consumer. By id it uses the tables' indexes; the other ways read the tables through.\n" +
			"It exits with 1 if it finds nothing, or if a server cannot be asked.",
		Example: "  kzhost trace 0198f2a4-7c1e-7b52-9d0a-3f6c1e8b5a77\n  kzhost trace --correlation-id request-42\n" +
			"  kzhost trace --where body:/orderId=1234",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withOperator(func(cmd *cobra.Command, operator *ops.Operator, args []string) error {
			if len(args) == 1 {
				query.ID = args[0]
			}
			bar := newProgress("reading dead letters")
			query.Progress = bar.set
			trace, err := operator.Trace(cmd.Context(), query)
			if bar.clear(); err != nil {
				return invalidAsUsage(err)
			}
			if asJSON {
				printJSON(trace)
			} else if err := printTrace(trace); err != nil {
				return err
			}
			switch {
			case len(trace.Errors) > 0:
				return errors.New("cannot read " + strings.Join(trace.Errors, "\ncannot read "))
			case len(trace.Messages) == 0 && query.ID != "":
				return errors.New("no row, done record or dead letter has that id; it was never committed, is still in a queue, or is past the retention")
			case len(trace.Messages) == 0:
				return errors.New("no row or dead letter matches; a message that has left both can be traced only by its id")
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&query.CorrelationID, "correlation-id", "", "trace the messages with this correlation `ID`")
	cmd.Flags().StringVar(&query.Where, "where", "", "trace the messages with this `FIELD=VALUE`: body:/json/pointer, header:NAME or routing-key")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

// invalidAsUsage makes wrong usage of a request that the operator refuses as it stands.
func invalidAsUsage(err error) error {
	if _, invalid := errors.AsType[*errkind.InvalidError](err); invalid {
		return usageError(err.Error())
	}
	return err
}

func printTrace(trace ops.Trace) error {
	for i, s := range trace.Messages {
		if i > 0 {
			fmt.Println()
		}
		fmt.Println(printable(storyTitle(s), ""))
		steps := newTable("WHERE", "STATE", "AT", "DETAIL")
		for _, r := range s.Rows {
			at, detail := rowStep(r)
			steps.row("table "+r.Table, r.State, timeText(at), detail)
		}
		for _, c := range s.Consumers {
			if c.State != ops.StateDead {
				steps.row("queue "+c.Queue, c.State, timeText(c.DoneAt), stateDetail(c.State))
			}
			for _, l := range c.DeadLetters {
				steps.row("queue "+c.Queue, ops.StateDead, timeText(l.FailedAt), afterAttempts(l.Attempts, l.Reason))
			}
		}
		if err := steps.flush(); err != nil {
			return err
		}
	}
	if trace.Truncated {
		fmt.Printf("\nMore messages match than these %d.\n", ops.TraceLimit)
	}
	for _, note := range trace.Notes {
		fmt.Println("Note: " + printable(note, ""))
	}
	return nil
}

func storyTitle(s *ops.Story) string {
	title := "Message " + cmp.Or(s.ID, "with no id")
	if len(s.Rows) == 0 {
		return title + ", in no outbox table"
	}
	r := s.Rows[0]
	title += ", " + r.RoutingKey
	if r.CorrelationID != s.ID {
		title += ", correlation id " + r.CorrelationID
	}
	if !r.CreatedAt.IsZero() {
		title += ", written " + timeText(r.CreatedAt)
	}
	return title
}

func rowStep(r ops.Row) (at time.Time, detail string) {
	switch r.State {
	case outbox.StatePublished:
		return r.PublishedAt, "to " + cmp.Or(r.Exchange, "the default exchange")
	case outbox.StateFailed:
		return at, afterAttempts(int(r.Attempts), cmp.Or(r.LastError, "the reason is in the host's log"))
	case outbox.StatePending:
		if detail = "due"; !r.NextAttemptAt.IsZero() {
			detail += " at " + timeText(r.NextAttemptAt)
		}
		if r.Attempts > 0 || r.LastError != "" {
			detail += "; " + afterAttempts(int(r.Attempts), r.LastError)
		}
		return at, detail
	}
	return at, "its status is " + cmp.Or(r.Status, "null")
}

func afterAttempts(n int, reason string) string {
	if n == 0 {
		return reason
	}
	return strings.TrimSuffix("after "+count(n, "attempt")+": "+reason, ": ")
}

func stateDetail(state string) string {
	return map[string]string{
		ops.StateRunning: "a host has claimed it",
		ops.StateNone:    "no record: not yet delivered, between attempts, or past the retention",
		ops.StateUnknown: "there is no done record that can be read",
	}[state]
}
