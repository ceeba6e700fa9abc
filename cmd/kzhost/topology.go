package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/topology"
	"github.com/kzhost/kzhost/internal/topology/migrate"
)

func (a *app) topologyCommand() *cobra.Command {
	return group("topology", "Compare, declare, export and migrate the exchanges, queues and bindings",
		a.topologyPlanCommand(), a.topologyApplyCommand(), a.topologyExportCommand(), a.topologyMigrateCommand())
}

func (a *app) topologyPlanCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "plan",
		Short:   "Show how the broker differs from the file; exit 1 if `topology apply` cannot mend that",
		Example: "  kzhost topology plan",
		Args:    cobra.NoArgs,
		RunE: a.withServers(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
			plan, err := topology.Compare(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			if asJSON {
				printJSON(plan)
			} else {
				printPlan(plan)
			}
			stuck := 0
			for _, d := range plan.Differences {
				if d.Remedy != "" {
					stuck++
				}
			}
			if stuck > 0 {
				return fmt.Errorf("`kzhost topology apply` cannot mend %s", count(stuck, "difference"))
			}
			if len(plan.Differences) > 0 && !asJSON {
				fmt.Println("`kzhost topology apply`, or a host as it starts, declares what is missing.")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printPlan(plan topology.Plan) {
	for i, d := range plan.Differences {
		printDifference(string(d.State), d)
		for _, m := range d.Mismatches {
			printDifferenceNote("it has " + m.String())
		}
		// A run of differences with one remedy shows it once.
		if last := i+1 == len(plan.Differences); d.Remedy != "" && (last || plan.Differences[i+1].Remedy != d.Remedy) {
			printDifferenceNote(d.Remedy)
		}
	}
	if len(plan.Differences) == 0 {
		fmt.Println("No differences found.")
	}
	for _, what := range plan.Unknown {
		fmt.Println("Not known:", what)
	}
}

func printDifference(state string, d topology.Difference) {
	fmt.Printf("%-9s  %s %s\n", state, d.Kind, printable(d.Name, ""))
}

func printDifferenceNote(note string) {
	fmt.Printf("%-9s  %s\n", "", printable(note, ""))
}

func (a *app) topologyApplyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "apply",
		Short:   "Declare what is missing; never deletes or changes anything",
		Example: "  kzhost topology apply",
		Args:    cobra.NoArgs,
		RunE: a.withServers(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
			before, err := topology.Apply(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			for _, d := range before.Differences {
				if d.Remedy == "" {
					printDifference("declared", d)
				} else {
					printDifference(string(d.State), d)
					printDifferenceNote(d.Remedy)
				}
			}
			fmt.Println("All that the file declares is on the broker.")
			return nil
		}),
	}
}

func (a *app) topologyExportCommand() *cobra.Command {
	var user, version string
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print a RabbitMQ definitions file, with the least permissions needed",
		Long: "Print a RabbitMQ definitions file, with the least permissions that this file needs. It connects to nothing.\n" +
			"The vhost and the user must exist, and an import replaces that user's permissions in that vhost.",
		Example: "  kzhost topology export > definitions.json\n  rabbitmqctl import_definitions definitions.json",
		Args:    cobra.NoArgs,
		RunE: a.withOffline(func(_ *cobra.Command, cfg *config.Config, _ []string) error {
			definitions := topology.Export(cfg, cmp.Or(user, broker.AccountOf(cfg.Broker).User), version)
			fmt.Fprintf(os.Stderr, "Note: an import replaces the permissions of user %q in vhost %q.\n", definitions.Permissions[0].User, definitions.Permissions[0].Vhost)
			encoder := json.NewEncoder(os.Stdout)
			encoder.SetIndent("", "  ")
			return encoder.Encode(definitions)
		}, "broker.url"),
	}
	cmd.Flags().StringVar(&user, "user", "", "the `NAME` of the user to permit (default: the one in broker.url)")
	cmd.Flags().StringVar(&version, "rabbitmq", "", "the broker's `VERSION`; 4.2.6 and 4.3.0 need more permissions than any other")
	return cmd
}

func (a *app) topologyMigrateCommand() *cobra.Command {
	var opts migrate.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "migrate QUEUE",
		Short: "Redeclare a queue and its DLQ as the file has them, keeping every message",
		Long: "Redeclare a queue and its DLQ as the file has them, keeping every message and binding.\n" +
			"Stop its consumers first, and whatever publishes to it through the default exchange. Other publishers may go on.\n" +
			"If it is stopped, at any step, run it again. To abort it, put the queue's old settings back in the file and run it again.\n" +
			"It can lose a message that comes through the default exchange as the queue is replaced, one that the broker takes\n" +
			"over 1 s to route, and with --trust-file one that a policy drops. Read docs/topology.md first.",
		Example:           "  kzhost topology migrate orders",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeQueues,
		RunE: a.withServers(func(cmd *cobra.Command, cfg *config.Config, args []string) error {
			q, ok := cfg.Queue(args[0])
			if !ok {
				return fmt.Errorf("%s has no queue %q; a DLQ is migrated with its work queue, so name that", cfg.Path, args[0])
			}
			bar := newProgress("moving")
			opts.Limits = func(limits []string) {
				for _, limit := range limits {
					fmt.Fprintln(os.Stderr, "Note:", limit)
				}
			}
			opts.Progress = func(p migrate.Progress) {
				if p.Total > 0 {
					bar.set(p.Done, p.Total)
					return
				}
				bar.clear()
				fmt.Fprintf(os.Stderr, "%s: %s\n", printable(p.Queue, ""), p.Step)
			}
			done, err := migrate.Run(cmd.Context(), cfg, broker.NewDialer(cfg.Broker), q, opts)
			bar.clear()
			switch {
			case asJSON && err == nil:
				printJSON(done)
			case len(done) == 0 && err == nil:
				fmt.Println("Nothing to migrate: it is as the file has it.")
			case !asJSON:
				printMigratedQueues(done)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&opts.TrustFile, "trust-file", false, "go on without broker.management-url: the file lists every binding, and every consumer has exited")
	cmd.Flags().BoolVar(&opts.DirectPublishersStopped, "direct-publishers-stopped", false, "go on though messages in the queue came through the default exchange")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printMigratedQueues(done []migrate.Migrated) {
	for _, m := range done {
		fmt.Printf("Migrated %s, and moved %s into it.\n", printable(m.Queue, ""), count(m.Messages, "message"))
		for _, binding := range m.Unlisted {
			fmt.Printf("Kept the binding %s, which the file does not list.\n", printable(binding, ""))
		}
	}
}
