package postgres

import (
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// minKeyWidth holds 128 bits of an id's hash.
const minKeyWidth = 32

// ProcessedTable returns the table in which a row means "done".
func ProcessedTable(q config.Queue) pg.Table {
	return pg.Table{
		Name: q.Dedup.Table,
		Columns: []pg.Column{
			{Name: "consumer", Type: "varchar(255)", Constraints: "NOT NULL", Accepts: pg.Text(), MinWidth: utf8.RuneCountInString(q.Consumer)},
			{Name: "message_id", Type: "varchar(255)", Constraints: "NOT NULL", Accepts: pg.Text(), MinWidth: minKeyWidth},
			{Name: "processed_at", Type: "timestamptz", Constraints: "NOT NULL DEFAULT now()", Accepts: pg.Time()},
		},
		PrimaryKey: []string{"consumer", "message_id"},
		NeedsKey:   true,
		Filled:     true,
	}
}

// ClaimsTable returns the table of leases, which lives beside the processed one.
func ClaimsTable(q config.Queue) pg.Table {
	return pg.Table{
		Name: config.TableName{Schema: q.Dedup.Table.Schema, Name: "kzhost_claims"},
		Columns: []pg.Column{
			{Name: "consumer", Type: "text", Constraints: `COLLATE "C" NOT NULL`, Accepts: pg.Text()},
			{Name: "expires_at", Type: "timestamptz", Constraints: "NOT NULL", Accepts: []string{"timestamptz"}},
			{Name: "token", Type: "bigint", Constraints: "NOT NULL", Accepts: []string{"int8"}},
			{Name: "hashes", Type: "bigint[]", Constraints: "NOT NULL", Accepts: []string{"_int8"}},
		},
		PrimaryKey: []string{"consumer", "expires_at", "token"},
		NeedsKey:   true,
		Filled:     true,
	}
}
