package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/admin"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/devstack"
	"github.com/kzhost/kzhost/internal/devstack/daemon"
	"github.com/kzhost/kzhost/internal/host"
	"github.com/kzhost/kzhost/internal/schema"
)

// devReady sets what devEnviron sets. Without its last line, a command would reach
// the servers of a file that does not name them by the first two.
const devReady = `
Ready. To reach these servers from another terminal:

  export AMQP_URL='%s'
  export DATABASE_URL='%s'
  export KZHOST_BROKER_URL="$AMQP_URL" KZHOST_DATABASE_URL="$DATABASE_URL"

`

func (a *app) devCommand() *cobra.Command {
	var sqlFiles []string
	var migration string
	cmd := &cobra.Command{
		Use:   "dev [-- COMMAND...]",
		Short: "Run on a private RabbitMQ and PostgreSQL, which are thrown away at the end",
		Long: "Start a private RabbitMQ and PostgreSQL, create the tables and run the file on them.\n" +
			"Saving the file, a plugin or a contract reloads it, with no message lost.\n" +
			"It uses no other server of the file: every table is in that database, and a redis store is kept in memory.\n" +
			"COMMAND, such as your service, starts once all is ready, with AMQP_URL and DATABASE_URL set.\n" +
			"Ctrl-C, or the end of COMMAND, stops everything and deletes the data. If COMMAND fails, its exit code is kzhost's.",
		Example: "  kzhost dev --sql schema.sql -- node server.js\n  kzhost dev --migrate 'npx prisma migrate deploy' -- npm test",
		RunE: func(cmd *cobra.Command, command []string) error {
			if len(command) > 0 && cmd.ArgsLenAtDash() != 0 {
				return usageError("put -- before the command to run")
			}
			return a.dev(cmd.Context(), migration, sqlFiles, command)
		},
	}
	cmd.Flags().StringArrayVar(&sqlFiles, "sql", nil, "run this `FILE` of SQL before kzhost's own tables are created; may be repeated")
	cmd.Flags().StringVar(&migration, "migrate", "", "run this shell `COMMAND` on the empty database, before any --sql")
	return cmd
}

func (a *app) dev(ctx context.Context, migration string, sqlFiles, command []string) (err error) {
	// Servers take seconds to start, so a bad file is refused first.
	if _, err := a.loadForDev(devEnviron("amqp://localhost", "postgres://localhost")); err != nil {
		return err
	}
	fmt.Println("Starting a private RabbitMQ and PostgreSQL...")
	stack, err := devstack.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()
	environ := devEnviron(stack.Broker.URL(), stack.Database.URL())
	if migration != "" {
		if err := runMigration(ctx, migration, environ); err != nil {
			return err
		}
	}
	token := config.Secret(rand.Text())
	load := func(ctx context.Context, sqlFiles []string) (*config.Config, error) {
		cfg, err := a.loadForDev(environ)
		if err != nil {
			return nil, err
		}
		makePrivate(cfg, token)
		return cfg, schema.Seed(ctx, cfg, sqlFiles)
	}
	cfg, err := load(ctx, sqlFiles)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopCommand := func() error { return nil }
	opts := hostOptions(cfg)
	opts.Watch = true
	opts.Load = func(ctx context.Context) (*config.Config, error) { return load(ctx, nil) }
	opts.Ready = func(adminAddr string) {
		fmt.Printf(devReady, stack.Broker.URL(), stack.Database.URL())
		if adminAddr != "" {
			fmt.Printf("The console: %s\n\n", admin.LoginLink(adminAddr, cfg.Admin.Token))
		}
		if len(command) == 0 {
			return
		}
		var err error
		if stopCommand, err = startCommand(command, environ, stop); err != nil {
			stopCommand = func() error { return err }
			stop()
		}
	}
	err = host.Run(ctx, cfg, opts)
	return errors.Join(err, stopCommand())
}

// runMigration runs a tool that wants an empty database, or that creates the outbox table itself.
func runMigration(ctx context.Context, script string, environ []string) error {
	running, ended := context.WithCancel(ctx)
	defer ended()
	stop, err := startCommand([]string{"sh", "-c", script}, environ, ended)
	if err == nil {
		<-running.Done()
		err = cmp.Or(stop(), ctx.Err())
	}
	if err != nil {
		return fmt.Errorf("--migrate: %w", err)
	}
	return nil
}

// startCommand is daemon.StartCompanion for a command line. If the command fails, stop returns a commandError.
func startCommand(command, environ []string, ended func()) (stop func() error, err error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environ, os.Stdout, os.Stderr
	stopCompanion, err := daemon.StartCompanion(cmd, ended)
	return func() error {
		err := stopCompanion()
		exit, failed := errors.AsType[*exec.ExitError](err)
		if !failed {
			return err
		}
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return commandError{err, 128 + int(status.Signal())} // as a shell has it
		}
		return commandError{err, exit.ExitCode()}
	}, err
}

// commandError is the failure of a user's own command, whose exit code becomes kzhost's.
type commandError struct {
	error
	code int
}

// loadForDev ignores broker.tls, since the private broker has none.
func (a *app) loadForDev(environ []string) (*config.Config, error) {
	return config.Load(a.configPath, environ, "broker.tls")
}

// devEnviron points any file at the private servers, however it names its own.
func devEnviron(brokerURL, databaseURL string) []string {
	return slices.Concat(os.Environ(), []string{
		"AMQP_URL=" + brokerURL, "KZHOST_BROKER_URL=" + brokerURL,
		"DATABASE_URL=" + databaseURL, "KZHOST_DATABASE_URL=" + databaseURL,
	})
}

// makePrivate keeps a file that was written for production off its other servers,
// and declares what someone else would have declared there.
func makePrivate(cfg *config.Config, token config.Secret) {
	cfg.Admin.Token = cmp.Or(cfg.Admin.Token, token)
	cfg.Broker.Declare, cfg.Broker.ManagementURL = true, ""
	for i := range cfg.Outbox.Tables {
		cfg.Outbox.Tables[i].DatabaseURL = cfg.Database.URL
	}
	for i, q := range cfg.Queues {
		cfg.Queues[i].Declare = true
		if q.Dedup.Store == config.StoreRedis {
			cfg.Queues[i].Dedup.Store = config.StoreMemory
		}
		if q.DeadLetter != nil {
			q.DeadLetter.Declare = true
		}
	}
}
