package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/ops"
)

func (a *app) dlqReplayCommand() *cobra.Command {
	var replay ops.Replay
	cmd := a.dlqAction(&cobra.Command{
		Use:   "replay QUEUE",
		Short: "Send dead letters back to their work queue",
		Long: "Send dead letters back to their work queue, and to no other, for a fresh set of attempts. It needs a filter,\n" +
			"or --all. A letter that is recorded as done stays where it is, and the command then exits with 1.",
		Example: "  kzhost dlq replay orders --reason 'HTTP 500' --dry-run\n  kzhost dlq replay orders --reason 'HTTP 500' --rate 50/s",
	}, func(cmd *cobra.Command, c *dlqCall) error {
		replay.Filter = c.filter
		changed, err := c.operator.ReplayDeadLetters(cmd.Context(), c.queue, replay, c.progress.set)
		c.printChanged(changed, err, "Replayed", "Would replay")
		if changed.Warning != "" {
			fmt.Fprintln(os.Stderr, "Warning:", printable(changed.Warning, ""))
		}
		if err != nil || changed.Done == 0 || replay.Force {
			return err
		}
		ids := strings.Join(changed.DoneIDs, ", ")
		if changed.Done > len(changed.DoneIDs) {
			ids += ", …"
		}
		return fmt.Errorf("left in the DLQ, as recorded as done: %s (%s)\nDrop those that were handled; --force has the others handled again",
			count(changed.Done, "dead letter"), printable(ids, ""))
	})
	addSelectionFlags(cmd, &replay.Selection)
	cmd.Flags().BoolVar(&replay.Force, "force", false, "delete a letter's done record, so that it is handled again")
	cmd.Flags().Func("rate", "replay no faster than this `RATE`, such as 50/s or 100/m", func(text string) (err error) {
		replay.Rate, err = config.ParseRate(text)
		return err
	})
	return cmd
}

func (a *app) dlqDropCommand() *cobra.Command {
	var selection ops.Selection
	cmd := a.dlqAction(&cobra.Command{
		Use:   "drop QUEUE",
		Short: "Delete dead letters for good",
		Long: "Delete dead letters for good. It needs a filter, or --all. To drop just those that you have seen or saved,\n" +
			"and none that dies meanwhile, give the output of `kzhost dlq export` to --only.",
		Example: "  kzhost dlq drop orders --reason 'HTTP 400' --dry-run\n  kzhost dlq drop orders --only rejected.jsonl\n  kzhost dlq drop orders --id order-1234",
	}, func(cmd *cobra.Command, c *dlqCall) error {
		selection.Filter = c.filter
		changed, err := c.operator.DropDeadLetters(cmd.Context(), c.queue, selection, c.progress.set)
		c.printChanged(changed, err, "Dropped", "Would drop")
		return err
	})
	addSelectionFlags(cmd, &selection)
	return cmd
}

func addSelectionFlags(cmd *cobra.Command, s *ops.Selection) {
	cmd.Flags().BoolVar(&s.All, "all", false, "take every dead letter")
	only(filterFlags{cmd}, &s.Refs, "dlq export or dlq list --json", func(l struct{ Ref string }) bool {
		s.Refs = append(s.Refs, l.Ref)
		return l.Ref != ""
	})
	cmd.Flags().BoolVar(&s.DryRun, "dry-run", false, "count them, and change nothing")
}

// printChanged also says how far a command got before its error.
func (c *dlqCall) printChanged(changed ops.Changed, err error, did, would string) {
	c.progress.clear()
	switch {
	case err != nil && changed.Matched == 0:
	case c.asJSON:
		printJSON(changed)
	case changed.Matched == 0:
		c.printNone()
	case changed.DryRun:
		fmt.Printf("%s %s.\n", would, count(changed.Removed, "dead letter"))
	default:
		fmt.Printf("%s %s.\n", did, count(changed.Removed, "dead letter"))
	}
}
