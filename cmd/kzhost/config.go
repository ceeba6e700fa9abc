package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost"
	"github.com/kzhost/kzhost/internal/config"
)

func configCommand() *cobra.Command {
	return group("config", "Describe kzhost.yaml", &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of kzhost.yaml, for editors",
		Example: "  kzhost config schema > kzhost.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := os.Stdout.Write(config.Schema(kzhost.ConfigurationManual))
			return err
		},
	})
}
