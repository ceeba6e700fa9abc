package main

import (
	"os"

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
			"SIGTERM or Ctrl-C drains: running calls finish first. It creates no table; `kzhost db migrate` does.",
		Example: "  kzhost db migrate && kzhost run",
		Args:    cobra.NoArgs,
		RunE: a.withConfig(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
			return host.Run(cmd.Context(), cfg, hostOptions(cfg))
		}),
	}
}

func hostOptions(cfg *config.Config) host.Options {
	return host.Options{Version: version(), Log: telemetry.NewLogger(os.Stderr, cfg.Log)}
}
