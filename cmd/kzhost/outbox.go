package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/ops"
	"github.com/kzhost/kzhost/internal/outbox"
)

func (a *app) outboxCommand() *cobra.Command {
	retry := a.outboxChangeCommand("retry", "Retried", (*ops.Operator).RetryFailedRows)
	retry.Short = "Make failed rows due again, with all their attempts"
	drop := a.outboxChangeCommand("drop", "Dropped", (*ops.Operator).DropFailedRows)
	drop.Short = "Delete failed rows for good; no other row is ever touched"
	return group("outbox", "Work with the outbox rows that have failed", a.outboxListCommand(), retry, drop)
}

func (a *app) outboxListCommand() *cobra.Command {
	var filter ops.RowFilter
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the failed rows, and then those that are backing off",
		Example: "  kzhost outbox list\n  kzhost outbox list --type 'evt.order.*' --since 2h --json",
		Args:    cobra.NoArgs,
		RunE: a.withOperator(func(cmd *cobra.Command, operator *ops.Operator, _ []string) error {
			rows := newTable("TABLE", "ID", "ROUTING KEY", "ATTEMPTS", "WRITTEN", "LAST ERROR")
			listed := 0
			show := func(r ops.Row) error {
				if listed++; asJSON {
					return writeJSON(r)
				}
				attempts := strconv.FormatInt(r.Attempts, 10)
				if r.State == outbox.StatePending {
					attempts += ", next at " + timeText(cmp.Or(r.NextAttemptAt, time.Now()))
				}
				rows.row(r.Table, r.ID, r.RoutingKey, attempts, timeText(r.CreatedAt), r.LastError)
				return rows.err
			}
			err := operator.ListFailedRows(cmd.Context(), filter, show)
			if err == nil && (filter.Limit == 0 || listed < filter.Limit) {
				filter.Limit = max(filter.Limit-listed, 0)
				err = operator.ListBackingOffRows(cmd.Context(), filter, show)
			}
			if err == nil && !asJSON && rows.rows == 0 {
				fmt.Println("No failed rows.")
			}
			return cmp.Or(invalidAsUsage(err), rows.flush())
		}),
	}
	a.addRowFilter(cmd, &filter)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each row")
	return cmd
}

func (a *app) outboxChangeCommand(verb, past string, change ops.RowChange) *cobra.Command {
	var selection ops.RowSelection
	var asJSON bool
	cmd := &cobra.Command{
		Use:     verb,
		Example: fmt.Sprintf("  kzhost outbox %[1]s --type evt.order.placed --dry-run\n  kzhost outbox %[1]s --id 0198f2a4-7c1e-7b52-9d0a-3f6c1e8b5a77\n  kzhost outbox %[1]s --all", verb),
		Args:    cobra.NoArgs,
		RunE: a.withOperator(func(cmd *cobra.Command, operator *ops.Operator, _ []string) error {
			bar := newProgress(verb)
			done, err := change(operator, cmd.Context(), selection, bar.set)
			bar.clear()
			switch invalid, ok := errors.AsType[*errkind.InvalidError](err); {
			case ok && invalid.Field == "all":
				return usageError("give either a filter, such as --id or --type, or --all")
			case err != nil && done.Changed == 0:
			case asJSON:
				printJSON(done)
			case done.DryRun:
				fmt.Printf("Would %s %s.\n", verb, count(done.Matched, "failed row"))
			default:
				fmt.Printf("%s %s.\n", past, count(done.Changed, "failed row"))
			}
			return invalidAsUsage(err)
		}),
	}
	a.addRowFilter(cmd, &selection.RowFilter)
	cmd.Flags().BoolVar(&selection.All, "all", false, verb+" every failed row")
	only(filterFlags{cmd}, &selection.Shown, "outbox list --json", func(r ops.Row) bool {
		if r.State != outbox.StatePending { // nobody has seen such a row as failed
			selection.Shown = append(selection.Shown, ops.ShownRow{Table: r.Table, Key: r.Key})
		}
		return r.Table != ""
	})
	cmd.Flags().BoolVar(&selection.DryRun, "dry-run", false, "count the rows, and change nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func (a *app) addRowFilter(cmd *cobra.Command, f *ops.RowFilter) {
	flags := filterFlags{cmd}
	flags.text(&f.Table, "table", "only in this `TABLE` (default: all of the file's)")
	flags.text(&f.ID, "id", "only the row with this message `ID`")
	flags.text(&f.Key, "key", "only the row with this primary `KEY`")
	flags.text(&f.Type, "type", "only this routing `KEY`, or a pattern such as evt.order.*")
	flags.text(&f.Reason, "reason", "only rows whose last error has this `TEXT` in it")
	flags.moment(&f.Since, "since", "only rows written since this `TIME`, such as 2h or 2026-03-01T14:00:00Z")
	flags.moment(&f.Until, "until", "only rows written by this `TIME`")
	flags.limit(&f.Limit)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	_ = cmd.RegisterFlagCompletionFunc("table", a.completeTables) // the flag is there
}

func (a *app) completeTables(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if cfg, err := config.LoadOffline(a.configPath, os.Environ()); err == nil {
		for _, t := range cfg.Outbox.Tables {
			names = append(names, printable(t.Name.String(), ""))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
