package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/ops"
)

func (a *app) dlqCommand() *cobra.Command {
	return group("dlq", "Read, replay and drop dead letters",
		a.dlqSummaryCommand(), a.dlqListCommand(), a.dlqShowCommand(), a.dlqReplayCommand(), a.dlqDropCommand(), a.dlqExportCommand())
}

// dlqCall is what every dlq command is given.
type dlqCall struct {
	operator *ops.Operator
	queue    string
	filter   deadletter.Filter
	asJSON   bool
	progress *progress
}

// dlqAction completes a command that takes a work queue and the filters.
func (a *app) dlqAction(cmd *cobra.Command, run func(*cobra.Command, *dlqCall) error) *cobra.Command {
	var call dlqCall
	if cmd.Args == nil {
		cmd.Args = cobra.ExactArgs(1)
	}
	cmd.ValidArgsFunction = a.completeQueues
	cmd.RunE = a.withOperator(func(cmd *cobra.Command, operator *ops.Operator, args []string) error {
		call.operator, call.queue, call.progress = operator, args[0], newProgress(args[0])
		defer call.progress.clear()
		err := run(cmd, &call)
		if bad, ok := errors.AsType[*errkind.InvalidError](err); ok {
			return usageError("--" + bad.Message)
		}
		if err != nil && cmd.Context().Err() != nil {
			return errors.New("interrupted; no dead letter was lost")
		}
		return err
	})
	addFilterFlags(cmd, &call.filter)
	cmd.Flags().BoolVar(&call.asJSON, "json", false, "print JSON, one object a line")
	return cmd
}

func addFilterFlags(cmd *cobra.Command, f *deadletter.Filter) {
	flags := filterFlags{cmd}
	flags.text(&f.ID, "id", "only the message with this `ID`")
	flags.text(&f.Ref, "ref", "only the letter with this `REF`, which show and list --json print")
	flags.text(&f.Type, "type", "only events of this `TYPE`, or of a pattern such as evt.order.*")
	flags.text(&f.Reason, "reason", "only those whose reason has this `TEXT` in it")
	flags.text(&f.Group, "group", "only those of this `CAUSE`, exactly as the summary prints it")
	flags.text(&f.CorrelationID, "correlation-id", "only those with this correlation `ID`")
	flags.text(&f.Where, "where", "only those with this `FIELD=VALUE`, such as body:/orderId=1234 or header:tenant=acme")
	flags.moment(&f.Since, "since", "only those that failed since this `TIME`, such as 2h or 2026-03-01T14:00:00Z")
	flags.moment(&f.Until, "until", "only those that failed by this `TIME`")
	flags.limit(&f.Limit)
}

// printNone says that a command found nothing.
func (c *dlqCall) printNone() {
	if c.filter == (deadletter.Filter{}) {
		fmt.Println("No dead letters.")
	} else {
		fmt.Println("No dead letter matches.")
	}
}

// completeQueues offers the file's queues as a command's first argument.
func (a *app) completeQueues(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if cfg, err := config.LoadOffline(a.configPath, os.Environ()); err == nil && len(args) == 0 {
		for _, q := range cfg.Queues {
			names = append(names, printable(q.Name, ""))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
