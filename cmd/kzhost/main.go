// Command kzhost gives services in any language reliable messaging on RabbitMQ.
// This package holds only flags and printing, a file for each command.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/ops"
	"github.com/kzhost/kzhost/internal/telemetry"
)

func main() {
	os.Exit(execute())
}

// execute returns 0 if all is well, 1 if the command failed and 2 for wrong usage.
func execute() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	app := &app{}
	cmd, err := app.root().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, printable(err.Error(), "\n\t"))
	if failed, ok := errors.AsType[commandError](err); ok {
		return failed.code
	}
	if _, misused := errors.AsType[usageError](err); misused || !app.parsed {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
		return 2
	}
	return 1
}

// usageError is wrong usage that cobra cannot see by itself.
type usageError string

func (e usageError) Error() string { return string(e) }

// app holds what all commands share.
type app struct {
	configPath string
	parsed     bool // the command line was well formed
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "kzhost",
		Short: "Reliable messaging on RabbitMQ for services in any language",
		Long: "kzhost relays PostgreSQL outbox tables to RabbitMQ, consumes queues, and calls a webhook or a\n" +
			"WASM plugin for each message, with deduplication, retries and dead-lettering around every call.",
		Example:          "  kzhost init\n  kzhost dev",
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.parsed = true },
	}
	root.PersistentFlags().StringVarP(&a.configPath, "config", "c", "kzhost.yaml", "the configuration `FILE`")
	root.AddCommand(a.initCommand(), a.checkCommand(), a.runCommand(), a.devCommand(),
		a.dbCommand(), a.topologyCommand(), a.contractsCommand(), a.publishCommand(),
		a.statusCommand(), a.traceCommand(), a.dlqCommand(), a.outboxCommand(), a.pluginCommand(), configCommand(), versionCommand())
	addBuiltIns(root)
	return root
}

// addBuiltIns adds cobra's own commands now, so that they can have examples like the rest.
func addBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, example := range map[string]string{
		"help":                  "kzhost help dlq replay",
		"completion":            "source <(kzhost completion bash)",
		"completion bash":       "source <(kzhost completion bash)",
		"completion zsh":        "source <(kzhost completion zsh)",
		"completion fish":       "kzhost completion fish | source",
		"completion powershell": "kzhost completion powershell | Out-String | Invoke-Expression",
	} {
		cmd, _, _ := root.Find(strings.Fields(path)) // they were just added
		cmd.Example = "  " + example
	}
}

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, Example: commands[0].Example}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return usageError(cmd.CommandPath() + " needs a command, such as " + commands[0].Name())
	}
	cmd.AddCommand(commands...)
	return cmd
}

// withConfig makes a command's RunE of a function that needs the file.
func (a *app) withConfig(run func(cmd *cobra.Command, cfg *config.Config, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(a.configPath, os.Environ())
		if err != nil {
			return err
		}
		return run(cmd, cfg, args)
	}
}

// withOffline is withConfig for a command that connects to nothing, and so asks for no secret but those used.
func (a *app) withOffline(run func(cmd *cobra.Command, cfg *config.Config, args []string) error, used ...string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.LoadOffline(a.configPath, os.Environ(), used...)
		if err != nil {
			return err
		}
		return run(cmd, cfg, args)
	}
}

// withServers is withConfig for a command that reaches the file's servers, which may be those of `kzhost dev`.
func (a *app) withServers(run func(cmd *cobra.Command, cfg *config.Config, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(a.configPath, os.Environ())
		if err != nil {
			if _, other := config.Load(a.configPath, withoutServers(os.Environ())); other == nil {
				return fmt.Errorf("%w\nTo reach the servers of `kzhost dev`, first paste the export lines that it printed", err)
			}
			return err
		}
		return run(cmd, cfg, args)
	}
}

// withOperator is withServers for a command that an operator carries out.
func (a *app) withOperator(run func(cmd *cobra.Command, operator *ops.Operator, args []string) error) func(*cobra.Command, []string) error {
	return a.withServers(func(cmd *cobra.Command, cfg *config.Config, args []string) error {
		telemetry.LogRedis(telemetry.NewLogger(os.Stderr, cfg.Log))
		operator := ops.NewOperator(cfg)
		defer operator.Close()
		return run(cmd, operator, args)
	})
}

// withoutServers stands in for the broker and the database, however the file names them.
func withoutServers(environ []string) []string {
	return append(environ, "KZHOST_BROKER_URL=amqps://unused.invalid", "KZHOST_DATABASE_URL=postgres://unused.invalid")
}
