package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract/compat"
)

func (a *app) contractsCommand() *cobra.Command {
	return group("contracts", "Check the JSON Schemas of events", a.contractsCheckCommand())
}

func (a *app) contractsCheckCommand() *cobra.Command {
	var against string
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Check that the schemas are valid and give each queue what it expects; it needs no server",
		Example: "  kzhost contracts check\n  kzhost contracts check --against released/contracts",
		Args:    cobra.NoArgs,
	}
	cmd.RunE = a.withOffline(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
		if against == "" && cmd.Flags().Changed("against") { // an unset variable must not skip the comparison
			return usageError("--against needs a folder")
		}
		report, err := compat.Check(cfg, against)
		if err != nil {
			return err
		}
		if asJSON {
			printJSON(report)
		} else {
			printContractsReport(report, against)
		}
		if !report.Valid {
			return errors.New("the contracts have " + count(len(report.Findings), "problem"))
		}
		return nil
	})
	cmd.Flags().StringVar(&against, "against", "", "refuse what changed incompatibly since the schemas in `DIR`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func printContractsReport(report compat.Report, against string) {
	for _, f := range report.Findings {
		heading := string(f.Verdict) + ": " + f.File
		if f.Path != "" {
			heading += " at " + f.Path
		}
		fmt.Println(printable(heading, ""))
		for _, line := range [][2]string{{"queue", f.Queue}, {"problem", f.Problem}, {"example", f.Example}, {"next", f.Next}} {
			if line[1] != "" {
				fmt.Printf("  %-8s %s\n", line[0], printable(line[1], ""))
			}
		}
	}
	if !report.Valid {
		return
	}
	parts := []string{count(report.Contracts, "valid contract")}
	if report.Consumers > 0 {
		parts = append(parts, "as expected by "+count(report.Consumers, "queue"))
	}
	if against != "" {
		parts = append(parts, "compatible with "+printable(against, ""))
	}
	fmt.Println(strings.Join(parts, ", ") + ".")
}
