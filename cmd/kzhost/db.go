package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/ops"
)

func (a *app) dbCommand() *cobra.Command {
	return group("db", "Create the tables, indexes and functions that kzhost needs", a.dbMigrateCommand(), a.dbSQLCommand())
}

func (a *app) dbMigrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "migrate",
		Short:   "Create what the database lacks; never alters a table",
		Example: "  kzhost db migrate",
		Args:    cobra.NoArgs,
		RunE: a.withConfig(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
			m, err := ops.Migrate(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			for _, statement := range m.SQL() {
				head, _, _ := strings.Cut(statement, "(")
				fmt.Println(strings.TrimSpace(head))
			}
			if m.Mismatch == nil {
				fmt.Println("The database is up to date.")
			}
			return finishMigration(m)
		}),
	}
}

func (a *app) dbSQLCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "sql",
		Short:   "Print the SQL that `db migrate` would run",
		Example: "  kzhost db sql --all > migrations/V7__kzhost.sql",
		Args:    cobra.NoArgs,
		RunE: a.withConfig(func(cmd *cobra.Command, cfg *config.Config, _ []string) (err error) {
			m := ops.Schema(cfg)
			if !all {
				if m, err = ops.PlanMigration(cmd.Context(), cfg); err != nil {
					return fmt.Errorf("%w\n`kzhost db sql --all` needs no connection", err)
				}
			}
			for _, statement := range m.SQL() {
				fmt.Printf("%s;\n\n", statement)
			}
			if len(m.SQL()) == 0 && m.Mismatch == nil {
				fmt.Println("-- The database is up to date.")
			}
			return finishMigration(m)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "print the SQL for an empty database, without connecting")
	return cmd
}

func finishMigration(m ops.Migration) error {
	for _, note := range m.Notes {
		fmt.Fprintln(os.Stderr, "Note:", note)
	}
	return m.Mismatch
}
