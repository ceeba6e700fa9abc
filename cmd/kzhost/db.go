package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/schema"
)

func (a *app) dbCommand() *cobra.Command {
	return group("db", "Create the tables, indexes and functions that kzhost needs", a.dbMigrateCommand(), a.dbSQLCommand())
}

func (a *app) dbMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "migrate",
		Short:   "Create what the databases lack; never alters a table",
		Example: "  kzhost db migrate",
	}
	return a.forEachDatabase(cmd, new(false), func(d schema.Database) error {
		m, err := d.Migrate(cmd.Context())
		if err != nil {
			return err
		}
		for _, statement := range m.Statements {
			fmt.Println(schema.Headline(statement))
		}
		for _, statement := range m.Indexes {
			fmt.Println(statement)
		}
		if m.Mismatch == nil && m.Mending == nil {
			fmt.Println("The database is up to date.")
		}
		printMigrationNotes(m.Notes)
		return m.Mismatch
	})
}

func (a *app) dbSQLCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sql",
		Short:   "Print the SQL that `db migrate` would run, and the ALTER TABLEs that it would not",
		Example: "  kzhost db sql --all > migrations/V7__kzhost.sql",
	}
	all := cmd.Flags().Bool("all", false, "print the SQL for an empty database, without connecting")
	return a.forEachDatabase(cmd, all, func(d schema.Database) error {
		plan := d.Plan
		if *all {
			plan = d.Schema
		}
		m, err := plan(cmd.Context())
		if err != nil {
			return fmt.Errorf("%w\n`kzhost db sql --all` needs no connection", err)
		}
		for _, statement := range slices.Concat(m.SQL(), m.Mending) {
			fmt.Printf("%s;\n\n", statement)
		}
		if len(m.SQL()) == 0 && m.Mismatch == nil && m.Mending == nil {
			fmt.Println("-- The database is up to date.")
		}
		printMigrationNotes(m.Notes)
		if m.Mending != nil && m.Mismatch != nil {
			printMigrationNotes([]string{"read each ALTER TABLE before you run it; `kzhost check --connect` gives its reason, and a setting under columns may spare it"})
		}
		return m.Unmendable
	})
}

// forEachDatabase has a command call do for each of the file's databases, or for the one that it is given.
func (a *app) forEachDatabase(cmd *cobra.Command, offline *bool, do func(schema.Database) error) *cobra.Command {
	only := cmd.Flags().Uint("database", 0, "only the nth database of a file that has several, as the output numbers them")
	cmd.Args = cobra.NoArgs
	run := func(_ *cobra.Command, cfg *config.Config, _ []string) error {
		databases := schema.Databases(cfg)
		if len(databases) == 0 {
			return schema.NoDatabaseError(cfg)
		}
		if *only > uint(len(databases)) {
			return fmt.Errorf("--database %d: %s has only %s", *only, cfg.Path, count(len(databases), "database"))
		}
		var errs []error
		for i, d := range databases {
			if *only != 0 && *only != uint(i+1) {
				continue
			}
			if len(databases) > 1 {
				fmt.Printf("-- Database %d: %s\n", i+1, d.Setting)
			}
			errs = append(errs, do(d))
		}
		return errors.Join(errs...)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *offline {
			return a.withOffline(run)(cmd, args)
		}
		return a.withConfig(run)(cmd, args)
	}
	return cmd
}

func printMigrationNotes(notes []string) {
	for _, note := range notes {
		fmt.Fprintln(os.Stderr, "Note:", note)
	}
}
