package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/host"
	"github.com/kzhost/kzhost/internal/telemetry"
)

func (a *app) runCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Declare the topology, relay the outboxes and consume the queues",
		Long: "Declare the topology, relay the outboxes and consume the queues.\n" +
			"SIGTERM or Ctrl-C drains: running calls finish first. SIGHUP reloads the file, its plugins,\n" +
			"contracts and secrets. It creates no table; `kzhost db migrate` does.",
		Example: "  kzhost db migrate && kzhost run",
		Args:    cobra.NoArgs,
		RunE: a.withConfig(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			opts := hostOptions(cfg)
			opts.Reload = hangups
			opts.Load = func(context.Context) (*config.Config, error) { return config.Load(a.configPath, os.Environ()) }
			return host.Run(cmd.Context(), cfg, opts)
		}),
	}
}

func hostOptions(cfg *config.Config) host.Options {
	log := telemetry.NewLogger(os.Stderr, cfg.Log)
	telemetry.LogRedis(log)
	return host.Options{Version: version(), Log: log}
}
