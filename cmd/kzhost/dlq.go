package main

import (
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/ops"
)

func (a *app) dlqCommand() *cobra.Command {
	return group("dlq", "Work with dead letters", a.dlqListCommand())
}

func (a *app) dlqListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list QUEUE",
		Short:   "List the dead letters of a work queue, and leave them in place",
		Example: "  kzhost dlq list notifications.user-events",
		Args:    cobra.ExactArgs(1),
		RunE: a.withConfig(func(cmd *cobra.Command, cfg *config.Config, args []string) error {
			if asJSON {
				return ops.ListDeadLetters(cmd.Context(), cfg, args[0], printJSON[deadletter.Letter])
			}
			table, letters := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), 0
			err := ops.ListDeadLetters(cmd.Context(), cfg, args[0], func(l deadletter.Letter) {
				if letters++; letters == 1 {
					_, _ = fmt.Fprintln(table, "ID\tROUTING KEY\tATTEMPTS\tFAILED AT\tREASON") // Flush reports it
				}
				failedAt := "-"
				if !l.FailedAt.IsZero() {
					failedAt = l.FailedAt.Format(time.RFC3339)
				}
				_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n",
					printable(l.ID, ""), printable(l.RoutingKey, ""), l.Attempts, failedAt, printable(l.Reason, ""))
			})
			if err == nil && letters == 0 {
				fmt.Println("No dead letters.")
			}
			return errors.Join(err, table.Flush())
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each dead letter")
	return cmd
}
