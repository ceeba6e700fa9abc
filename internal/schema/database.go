// Package schema is `kzhost db sql`, `db migrate` and the check of tables, for every table and
// function that a file needs. It only ever creates: a table that exists is never altered, and
// what is wrong with one is reported with the SQL that its owner can run.
package schema

import (
	"context"
	"fmt"
	"slices"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup/postgres"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Database is one of a file's databases, with the tables that the file needs there.
type Database struct {
	Setting string // that gives its URL

	cfg      *config.Config
	url      config.Secret
	outboxes []config.OutboxTable
	dedup    []pg.Table
}

// Databases returns a file's databases, starting with database.url if it is set.
func Databases(cfg *config.Config) []Database {
	var all []Database
	if cfg.Database.URL != "" {
		all = append(all, Database{Setting: "database.url", cfg: cfg, url: cfg.Database.URL, dedup: dedupTables(cfg)})
	}
	for _, t := range cfg.Outbox.Tables {
		i := slices.IndexFunc(all, func(d Database) bool { return d.url == t.DatabaseURL })
		if i < 0 {
			i, all = len(all), append(all, Database{Setting: t.Origin + ".database-url", cfg: cfg, url: t.DatabaseURL})
		}
		all[i].outboxes = append(all[i].outboxes, t)
	}
	return all
}

func dedupTables(cfg *config.Config) (all []pg.Table) {
	for _, q := range cfg.Queues {
		if q.Dedup.Store != config.StorePostgres || len(q.Handlers()) == 0 {
			continue
		}
		for _, t := range []pg.Table{postgres.ProcessedTable(q), postgres.ClaimsTable(q)} {
			i := slices.IndexFunc(all, func(other pg.Table) bool { return other.Name == t.Name })
			if i < 0 {
				all = append(all, t)
				continue
			}
			for j, c := range t.Columns[:min(len(t.Columns), len(all[i].Columns))] { // it must hold the longest consumer's name
				all[i].Columns[j].MinWidth = max(all[i].Columns[j].MinWidth, c.MinWidth)
			}
		}
	}
	return all
}

// connect calls use with a pool of one connection, and names the database in any error.
func (d Database) connect(ctx context.Context, use func(*pg.Pool) error) error {
	pool, err := pg.Open(ctx, d.url, 1)
	if err == nil {
		defer pool.Close()
		err = use(pool)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.Setting, pg.Advise(err))
	}
	return nil
}

// OpenDatabase returns a pool of one connection to the file's database.
func OpenDatabase(ctx context.Context, cfg *config.Config) (*pg.Pool, error) {
	if cfg.Database.URL == "" {
		return nil, NoDatabaseError(cfg)
	}
	return pg.Open(ctx, cfg.Database.URL, 1)
}

// NoDatabaseError says that a file names no database.
func NoDatabaseError(cfg *config.Config) error {
	return fmt.Errorf("%s: database.url is not set, so there are no tables", cfg.Path)
}
