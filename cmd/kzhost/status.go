package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/ops"
	"github.com/kzhost/kzhost/internal/outbox"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON, strict bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each outbox table's backlog, and each queue's depth and dead letters",
		Long: "Show each outbox table's backlog and failed rows, and each queue's depth, consumers, parked messages\n" +
			"and dead letters. It exits with 1 if a table or a queue cannot be read, and still shows the others.",
		Example:           "  kzhost status\n  kzhost status --json\n  kzhost status --strict || echo 'needs attention'",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withOperator(func(cmd *cobra.Command, operator *ops.Operator, _ []string) error {
			status := operator.Status(cmd.Context())
			faults := unreadable(status)
			advice := adviceOn(status)
			if asJSON {
				printJSON(status)
			} else if err := printStatus(status, advice); err != nil {
				return err
			}
			if strict && len(advice) > 0 {
				faults = append(faults, errors.New("there are failed rows or dead letters"))
			}
			return errors.Join(faults...)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 also if there is a failed row or a dead letter")
	return cmd
}

func printStatus(status ops.Status, advice []string) error {
	tables := newTable("TABLE", "DUE", "OLDEST DUE", "DELAYED", "BACKING OFF", "FAILED")
	for _, t := range status.Tables {
		if t.Backlog == nil {
			tables.row(t.Name, "?", "?", "?", "?", "?")
			continue
		}
		var oldest string
		if t.Due > 0 {
			oldest = t.OldestDue().Round(time.Second).String()
		}
		later := t.Delayed + t.BackingOff
		tables.row(t.Name, atLeast(t.Due, t.Due), oldest, atLeast(t.Delayed, later), atLeast(t.BackingOff, later), atLeast(t.Failed, t.Failed))
	}
	queues := newTable("QUEUE", "DEPTH", "CONSUMERS", "PARKED", "DEAD LETTERS")
	for _, q := range status.Queues {
		if q.QueueCounts == nil {
			queues.row(q.Name, "?", "?", "?", "?")
			continue
		}
		var dead string
		if q.DeadLetterQueue != "" {
			dead = strconv.Itoa(q.DeadLetters)
		}
		queues.row(q.Name, strconv.Itoa(q.Depth), strconv.Itoa(q.Consumers), strconv.Itoa(q.Parked), dead)
	}
	err := tables.flush()
	if tables.rows > 0 && queues.rows > 0 {
		fmt.Println()
	}
	err = errors.Join(err, queues.flush())
	if len(advice) > 0 {
		fmt.Println("\n" + printable(strings.Join(advice, "\n"), "\n"))
	}
	return err
}

// atLeast marks a number that is part of a count that stopped at its limit.
func atLeast(n, counted int) string {
	if counted == outbox.CountLimit {
		return strconv.Itoa(n) + "+"
	}
	return strconv.Itoa(n)
}

// adviceOn names the next command for each thing that will not mend by itself.
func adviceOn(status ops.Status) (lines []string) {
	if slices.ContainsFunc(status.Tables, func(t ops.TableStatus) bool { return t.Backlog != nil && t.Failed > 0 }) {
		lines = append(lines, "For the failed rows: kzhost outbox list")
	}
	for _, q := range status.Queues {
		if q.QueueCounts != nil && q.DeadLetters > 0 {
			lines = append(lines, "For the dead letters: kzhost dlq summary "+q.Name)
		}
	}
	return lines
}

// unreadable says why tables and queues could not be read. One server that is down is the cause
// for many, so it gives each cause once.
func unreadable(status ops.Status) (errs []error) {
	var causes []string
	names := map[string][]string{}
	add := func(name, cause string) {
		if cause != "" && names[cause] == nil {
			causes = append(causes, cause)
		}
		names[cause] = append(names[cause], name)
	}
	for _, t := range status.Tables {
		add(t.Name, t.Error)
	}
	for _, q := range status.Queues {
		add(q.Name, q.Error)
	}
	for _, cause := range causes {
		errs = append(errs, fmt.Errorf("cannot read %s: %s", strings.Join(names[cause], ", "), cause))
	}
	return errs
}
