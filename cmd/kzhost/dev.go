package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/devstack"
	"github.com/kzhost/kzhost/internal/devstack/daemon"
	"github.com/kzhost/kzhost/internal/host"
	"github.com/kzhost/kzhost/internal/ops"
)

func (a *app) devCommand() *cobra.Command {
	var sqlFiles []string
	cmd := &cobra.Command{
		Use:   "dev [-- COMMAND...]",
		Short: "Run on a private RabbitMQ and PostgreSQL, which are thrown away at the end",
		Long: "Start a private RabbitMQ and PostgreSQL, create the tables and run the file on them.\n" +
			"A plugin whose file is rebuilt is swapped in, with no message lost.\n" +
			"COMMAND, such as your service, starts once all is ready, with AMQP_URL and DATABASE_URL set.\n" +
			"Ctrl-C, or the end of COMMAND, stops everything and deletes the data.",
		Example: "  kzhost dev --sql schema.sql -- node server.js",
		RunE: func(cmd *cobra.Command, command []string) error {
			if len(command) > 0 && cmd.ArgsLenAtDash() != 0 {
				return usageError("put -- before the command to run")
			}
			return a.dev(cmd.Context(), sqlFiles, command)
		},
	}
	cmd.Flags().StringArrayVar(&sqlFiles, "sql", nil, "run this `FILE` of SQL before kzhost's own tables are created; may be repeated")
	return cmd
}

func (a *app) dev(ctx context.Context, sqlFiles, command []string) (err error) {
	// Servers take seconds to start, so a bad file is refused first.
	if _, err := config.Load(a.configPath, devEnviron("amqp://localhost", "postgres://localhost")); err != nil {
		return err
	}
	fmt.Println("Starting a private RabbitMQ and PostgreSQL...")
	stack, err := devstack.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()
	environ := devEnviron(stack.Broker.URL(), stack.Database.URL())
	cfg, err := config.Load(a.configPath, environ)
	if err != nil {
		return err
	}
	if err := ops.Seed(ctx, cfg, sqlFiles); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopCommand := func() error { return nil }
	opts := hostOptions(cfg)
	opts.WatchPlugins = true
	opts.Ready = func() {
		fmt.Printf("\nReady. To reach these servers from another terminal:\n\n  export AMQP_URL='%s'\n  export DATABASE_URL='%s'\n\n",
			stack.Broker.URL(), stack.Database.URL())
		if len(command) == 0 {
			return
		}
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = environ, os.Stdout, os.Stderr
		var err error
		if stopCommand, err = daemon.StartCompanion(cmd, stop); err != nil {
			stopCommand = func() error { return err }
			stop()
		}
	}
	err = host.Run(ctx, cfg, opts)
	return errors.Join(err, stopCommand())
}

// devEnviron points any file at the private servers, however it names its own.
func devEnviron(brokerURL, databaseURL string) []string {
	return slices.Concat(os.Environ(), []string{
		"AMQP_URL=" + brokerURL, "KZHOST_BROKER_URL=" + brokerURL,
		"DATABASE_URL=" + databaseURL, "KZHOST_DATABASE_URL=" + databaseURL,
	})
}
