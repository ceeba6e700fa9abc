package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/deadletter"
)

func (a *app) dlqSummaryCommand() *cobra.Command {
	return a.dlqAction(&cobra.Command{
		Use:     "summary QUEUE",
		Short:   "Count the dead letters of a work queue by cause",
		Example: "  kzhost dlq summary orders\n  kzhost dlq summary orders --since 2h",
	}, func(cmd *cobra.Command, c *dlqCall) error {
		summary, err := c.operator.SummarizeDeadLetters(cmd.Context(), c.queue, c.filter, c.progress.set)
		c.progress.clear()
		switch {
		case err != nil:
			return err
		case c.asJSON:
			printJSON(summary)
		case summary.Matched == 0:
			c.printNone()
		default:
			return printDLQSummary(summary)
		}
		return nil
	})
}

func printDLQSummary(s deadletter.Summary) error {
	t := newTable("COUNT", "FIRST", "LAST", "TYPES", "EXAMPLE ID", "CAUSE")
	for _, g := range s.Groups {
		types := shorten(g.Types[0], 60)
		if len(g.Types) > 1 {
			types += ", …"
		}
		t.row(strconv.Itoa(g.Count), timeText(g.First), timeText(g.Last), types, shorten(g.ExampleID, 255), g.Group)
	}
	if s.Ungrouped > 0 {
		t.row(strconv.Itoa(s.Ungrouped), "", "", "", "", "(other causes; narrow the filter to see them)")
	}
	err := t.flush()
	if s.Matched == s.Total {
		fmt.Printf("\n%s.\n", count(s.Total, "dead letter"))
	} else {
		fmt.Printf("\n%d of %s.\n", s.Matched, count(s.Total, "dead letter"))
	}
	return err
}

func (a *app) dlqListCommand() *cobra.Command {
	return a.dlqAction(&cobra.Command{
		Use:     "list QUEUE",
		Short:   "List the dead letters of a work queue, without their bodies",
		Example: "  kzhost dlq list orders --limit 20\n  kzhost dlq list orders --where body:/orderId=1234",
	}, func(cmd *cobra.Command, c *dlqCall) error {
		t := newTable("ID", "TYPE", "ATTEMPTS", "FAILED AT", "REASON")
		err := c.operator.ListDeadLetters(cmd.Context(), c.queue, c.filter, c.progress.set, func(l deadletter.Letter) error {
			c.progress.clear()
			if c.asJSON {
				return writeJSON(l)
			}
			t.row(shorten(l.ID, 255), shorten(l.Type, 255), attemptsText(l), timeText(l.FailedAt), shorten(l.Reason, 200))
			return t.err
		})
		c.progress.clear()
		if err == nil && t.rows == 0 && !c.asJSON {
			c.printNone()
		}
		return cmp.Or(err, t.flush())
	})
}

func (a *app) dlqShowCommand() *cobra.Command {
	return a.dlqAction(&cobra.Command{
		Use:     "show QUEUE [ID]",
		Short:   "Show a dead letter whole: why it failed, its headers and its body",
		Long:    "Show the first dead letter that matches, whole. With --limit, show that many.",
		Example: "  kzhost dlq show orders order-1234\n  kzhost dlq show orders --reason timeout",
		Args:    cobra.RangeArgs(1, 2),
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 && cmd.Flags().Set("id", args[1]) != nil {
				return usageError("give one ID, as an argument or with --id")
			}
			return nil
		},
	}, func(cmd *cobra.Command, c *dlqCall) error {
		c.filter.Limit = cmp.Or(c.filter.Limit, 1)
		shown := 0
		err := c.operator.ExportDeadLetters(cmd.Context(), c.queue, c.filter, c.progress.set, func(r deadletter.Record) error {
			c.progress.clear()
			if shown++; c.asJSON {
				return writeJSON(r)
			}
			if shown > 1 {
				fmt.Println()
			}
			printDeadLetter(r)
			return nil
		})
		if err == nil && shown == 0 {
			return errors.New("no dead letter matches; `kzhost dlq list` shows those that there are")
		}
		return err
	})
}

func printDeadLetter(r deadletter.Record) {
	values := func(values map[string]deadletter.Value) string {
		var lines []string
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if v := values[name]; !deadletter.IsFailureHeader(name) {
				lines = append(lines, printable(name+": "+encodedText(v.Value, v.Encoding), ""))
			}
		}
		return strings.Join(lines, "\n")
	}
	fmt.Println(cmp.Or(printable(r.ID, ""), "(no id)"))
	printField("type", r.Type)
	printField("routing key", r.RoutingKey)
	printField("exchange", r.Exchange)
	printField("failed at", timeText(r.FailedAt))
	printField("attempts", attemptsText(r.Letter))
	printField("reason", r.Reason)
	printField("detail", r.Detail)
	printField("ref", r.Ref)
	printField("properties", values(r.Properties))
	printField("headers", values(r.Headers))
	if r.Content != "" {
		printField("body", encodedText(r.Content, "decoded"))
	} else {
		printField("body", encodedText(r.Body, r.BodyEncoding))
	}
}

func (a *app) dlqExportCommand() *cobra.Command {
	return a.dlqAction(&cobra.Command{
		Use:     "export QUEUE",
		Short:   "Print dead letters whole, as JSON Lines, and leave them in place",
		Example: "  kzhost dlq export orders > dead.jsonl\n  kzhost dlq export orders --limit 1 | kzhost plugin invoke orders -",
	}, func(cmd *cobra.Command, c *dlqCall) error {
		return c.operator.ExportDeadLetters(cmd.Context(), c.queue, c.filter, c.progress.set, func(r deadletter.Record) error {
			c.progress.clear()
			return writeJSON(r)
		})
	})
}

func attemptsText(l deadletter.Letter) string {
	if l.Attempts == 0 {
		return "" // not recorded
	}
	return strconv.Itoa(l.Attempts)
}

func encodedText(text, encoding string) string {
	if encoding == "" {
		return text
	}
	return "(" + encoding + ") " + text
}
