package schema

import (
	"context"
	"errors"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/outbox/pgpoll"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// CheckTables checks every outbox and dedup table of a file, in each of its databases. What
// keeps kzhost from using a table is an error; what makes it slow or risky is a warning.
func CheckTables(ctx context.Context, cfg *config.Config) (warnings []string, err error) {
	var errs []error
	var mappings pgtable.Mappings
	for _, d := range Databases(cfg) {
		err := d.connect(ctx, func(pool *pg.Pool) error {
			if err := pool.Ping(ctx); err != nil {
				return err
			}
			for _, t := range d.outboxes {
				m, err := mappings.Map(ctx, pool, cfg, t)
				if err == nil {
					var more []string
					more, err = pgpoll.Review(ctx, pool, m)
					warnings = append(warnings, more...)
				}
				errs = append(errs, err)
			}
			for _, t := range d.dedup {
				_, err := t.Require(ctx, pool)
				errs = append(errs, err)
			}
			return nil
		})
		errs = append(errs, err)
	}
	return warnings, errors.Join(errs...)
}
