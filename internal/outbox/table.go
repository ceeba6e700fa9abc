package outbox

import (
	"slices"
	"strconv"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/pg"
)

// Table returns the kit's outbox, with defaults that make a routing key and a
// payload enough for an INSERT.
func Table(cfg *config.Config, name config.TableName) pg.Table {
	json := append(pg.Text(), "jsonb", "json")
	return pg.Table{
		Name: name,
		Columns: []pg.Column{
			{Name: "id", Type: "uuid", Constraints: "NOT NULL DEFAULT gen_random_uuid()"},
			{Name: "exchange", Type: "varchar(" + strconv.Itoa(max(100, len(cfg.Exchanges.Events))) + ")",
				Constraints: "NOT NULL DEFAULT " + pg.Literal(cfg.Exchanges.Events), Accepts: pg.Text()},
			{Name: "routing_key", Type: "varchar(255)", Constraints: "NOT NULL", Accepts: pg.Text()},
			{Name: "message_id", Type: "varchar(255)", Constraints: "NOT NULL UNIQUE DEFAULT gen_random_uuid()", Accepts: append(pg.Text(), "uuid")},
			{Name: "payload", Type: "jsonb", Constraints: "NOT NULL", Accepts: append(slices.Clip(json), "bytea")},
			{Name: "headers", Type: "jsonb", Constraints: "NOT NULL DEFAULT '{}'", Accepts: json},
			{Name: "created_at", Type: "timestamptz", Constraints: "NOT NULL DEFAULT now()", Accepts: pg.Time()},
			{Name: "published_at", Type: "timestamptz", Accepts: pg.Time()},
			{Name: "attempts", Type: "int", Constraints: "NOT NULL DEFAULT 0", Accepts: []string{"int4", "int8", "int2"}},
			{Name: "next_attempt_at", Type: "timestamptz", Constraints: "NOT NULL DEFAULT now()", Accepts: pg.Time()},
		},
		PrimaryKey: []string{"id"},
		NeedsKey:   true, // rows are marked by id, so a shared one would mark a row that was never sent
		Index:      &pg.Index{Column: "next_attempt_at", Where: "published_at IS NULL"},
	}
}
