package pgwrite

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

func (w Writer) writable(c config.Column) bool {
	return c.Name != "" && !w.shape.Columns[c.Name].Generated
}

func (w Writer) takesUUID(c config.Column) bool {
	return w.writable(c) && slices.Contains(append(pgtable.Texts(), "uuid"), w.shape.Columns[c.Name].BaseType)
}

// as casts a value to its column's type.
func (w Writer) as(c config.Column, value string) string {
	switch column := w.shape.Columns[c.Name]; column.BaseType {
	case "bytea":
		return "convert_to(" + value + "::text, 'UTF8')"
	case "enum", "citext":
		return value + "::" + column.Cast
	default:
		return value + "::" + column.BaseType
	}
}

// assign returns the columns that an INSERT fills, and the value of each.
func (w Writer) assign(routingKey, messageID, payload, headers, delay string) (columns, values []string) {
	set := func(c config.Column, value string) {
		if w.writable(c) && !slices.Contains(columns, c.Name) {
			columns, values = append(columns, c.Name), append(values, value)
		}
	}
	c := w.table.Columns
	if c.ID != w.id && !w.shape.Columns[c.ID.Name].Defaults && w.takesUUID(c.ID) {
		set(c.ID, "gen_random_uuid()")
	}
	if w.shape.Columns[c.RoutingKey.Name].BaseType == "enum" {
		routingKey = w.as(c.RoutingKey, routingKey)
	}
	set(c.Exchange, pg.Literal(w.cfg.Exchanges.Events))
	set(c.RoutingKey, routingKey)
	set(w.id, w.as(w.id, messageID))
	set(c.Payload, w.as(c.Payload, payload))
	set(c.Headers, w.as(c.Headers, headers))
	set(c.CreatedAt, "now()")
	if w.shape.Columns[c.PublishedAt.Name].Defaults && w.shape.Columns[c.PublishedAt.Name].Nullable {
		set(c.PublishedAt, "NULL") // its default would say that the row is published
	}
	set(c.Attempts, "0")
	set(c.NextAttemptAt, "now() + "+delay)
	if c.Status != nil {
		set(c.Status.Column, pg.Literal(c.Status.Pending))
	}
	return columns, values
}

// insertSQL returns the INSERT of the given SQL expressions. The source is a format for their list.
func (w Writer) insertSQL(table, source, routingKey, messageID, payload, headers, delay string) string {
	columns, values := w.assign(routingKey, messageID, payload, headers, delay)
	for i, column := range columns {
		columns[i] = pg.Name(column)
	}
	return fmt.Sprintf("INSERT INTO %s (%s)\n    "+source, table, strings.Join(columns, ", "), strings.Join(values, ", "))
}

// CanEmit returns a sqldb.MismatchError if kzhost cannot make a row of an event.
func (w Writer) CanEmit() error { return w.refuse(w.obstacles()) }

// CanPublish is CanEmit for an event whose id the publisher must be able to rely on.
func (w Writer) CanPublish() error {
	obstacles := w.obstacles()
	if !w.id.Exists() {
		obstacles = append(obstacles, "no column can hold the message id; add a text column, and name it in columns.message-id")
	}
	return w.refuse(obstacles)
}

func (w Writer) obstacles() (all []string) {
	const computed = " is computed from other columns, for which kzhost has no values; insert the rows yourself"
	if !w.writable(w.table.Columns.RoutingKey) {
		return []string{"columns.routing-key" + computed}
	}
	if !w.writable(w.table.Columns.Payload) {
		return []string{"columns.payload" + computed}
	}
	filled, _ := w.assign("", "", "", "", "")
	for _, name := range slices.Sorted(maps.Keys(w.shape.Columns)) {
		if w.shape.Columns[name].Required && !w.shape.Triggered && !slices.Contains(filled, name) {
			all = append(all, "column "+pg.Name(name)+" is NOT NULL with no default, and kzhost has no value for it; give it a default")
		}
	}
	return all
}

func (w Writer) refuse(obstacles []string) error {
	if obstacles == nil {
		return nil
	}
	for i, obstacle := range obstacles {
		obstacles[i] = fmt.Sprintf("kzhost cannot write to table %s: %s", w.table.Name, obstacle)
	}
	return &sqldb.MismatchError{Problems: obstacles}
}
