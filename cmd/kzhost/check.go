package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/host"
)

func (a *app) checkCommand() *cobra.Command {
	var asJSON, connect bool
	var warnings []string
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Validate the file, its plugins and its contracts; it changes nothing",
		Example: "  kzhost check -c production.yaml --connect",
		Args:    cobra.NoArgs,
	}
	check := a.withConfig(func(cmd *cobra.Command, cfg *config.Config, _ []string) (err error) {
		warnings, err = host.Check(cmd.Context(), cfg, hostOptions(cfg), connect)
		for _, warning := range warnings {
			if !asJSON {
				fmt.Fprintln(os.Stderr, "warning:", printable(warning, "\n\t"))
			}
		}
		if err == nil && !asJSON {
			fmt.Printf("%s is valid: %s, %s.\n", cfg.Path, count(len(cfg.Outbox.Tables), "outbox table"), count(len(cfg.Queues), "queue"))
		}
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := check(cmd, args)
		if asJSON {
			report := struct {
				Valid    bool     `json:"valid"`
				Problems []string `json:"problems,omitempty"`
				Warnings []string `json:"warnings,omitempty"`
			}{Valid: err == nil, Warnings: warnings}
			if err != nil {
				report.Problems = strings.Split(err.Error(), "\n")
			}
			printJSON(report)
		}
		return err
	}
	cmd.Flags().BoolVar(&connect, "connect", false, "also log in to each server, and check the tables, statements and queues")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}
