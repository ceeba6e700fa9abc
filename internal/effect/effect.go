// Package effect turns what a handler asks of the database into SQL: the
// statements that the file names, emitted events and on-done. A handler can run
// no other SQL, and its values are only ever arguments.
package effect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Catalog holds the statements of one handler.
type Catalog struct {
	// Mappings, if it is set before Prepare, saves inspecting the outbox table again.
	Mappings *pgtable.Mappings

	pool   *pg.Pool
	reader pg.Reader
	named  map[string]*sqldb.Statement
	onDone *sqldb.Statement

	writer     pgwrite.Writer
	emit       *sqldb.Statement
	cannotEmit error
}

// NewCatalog returns a catalog with no statements, whose queries will use pool.
func NewCatalog(pool *pg.Pool) *Catalog {
	return &Catalog{pool: pool, reader: pg.Reader{Pool: pool, MaxRow: maxResultBytes}, named: map[string]*sqldb.Statement{},
		cannotEmit: errors.New("that needs an outbox table in database.url and dedup.store: postgres")}
}

// Prepare checks a handler's statements against the database, and adds them. It
// must have returned before the catalog is used.
func (c *Catalog) Prepare(ctx context.Context, cfg *config.Config, q config.Queue) error {
	var errs []error
	prepare := func(key string, s sqldb.Statement) *sqldb.Statement {
		prepared, err := c.pool.Prepare(ctx, s)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s.%s: %w", q.Origin, key, err))
		}
		return prepared
	}
	if q.OnDone != "" {
		c.onDone = prepare("on-done", sqldb.Statement{Label: "on-done", SQL: q.OnDone})
		if c.onDone != nil && c.onDone.Params() > 1 {
			errs = append(errs, &sqldb.MismatchError{Problems: []string{q.Origin + ".on-done: has only $1, the message id"}})
		}
	}
	if q.Wasm != nil {
		for _, name := range slices.Sorted(maps.Keys(q.Wasm.SQL)) {
			s := q.Wasm.SQL[name]
			c.named[name] = prepare("wasm.sql."+name, sqldb.Statement{Label: "statement " + name, SQL: s.SQL, Rows: s.Rows})
		}
	}
	if cfg.CanEmit(q) {
		home, _ := cfg.HomeTable()
		mapping, err := c.Mappings.Map(ctx, c.pool, cfg, home)
		if err != nil {
			return errors.Join(append(errs, err)...)
		}
		c.writer = pgwrite.For(mapping)
		if c.cannotEmit = c.writer.CanEmit(); c.cannotEmit == nil { // only a plugin that does emit needs that
			c.emit = prepare("wasm", sqldb.Statement{Label: "Emit", SQL: c.writer.InsertNewSQL()})
		}
	}
	return errors.Join(errs...)
}

// Equal reports whether two catalogs of one handler found the database alike, and so send the same statements.
func (c *Catalog) Equal(other *Catalog) bool {
	return reflect.DeepEqual(c.named, other.named) && reflect.DeepEqual(c.onDone, other.onDone) && reflect.DeepEqual(c.emit, other.emit)
}

// ErrNoID means that a message has no dedup record for its effects to commit with.
var ErrNoID = errors.New("the message has no id, so its effects could not be made to happen once")

// Admit fails with ErrNoID for a message that no call could complete.
func (c *Catalog) Admit(m *message.Message) error {
	if c.onDone != nil && m.ID == "" {
		return ErrNoID
	}
	return nil
}

// Calls returns the SQL that commits with a message's dedup record. Events join
// the trace in ctx.
func (c *Catalog) Calls(ctx context.Context, m *message.Message, effects message.Effects) ([]sqldb.Call, error) {
	if m.ID == "" && !effects.Empty() {
		return nil, ErrNoID
	}
	var calls []sqldb.Call
	for _, exec := range effects.Execs {
		call, err := c.bind(exec)
		if err != nil {
			return nil, err
		}
		calls = append(calls, call)
	}
	if c.onDone != nil {
		calls = append(calls, sqldb.Call{Statement: c.onDone, Args: [][]byte{[]byte(m.ID)}[:c.onDone.Params()]})
	}
	for _, e := range effects.Events {
		if c.cannotEmit != nil {
			return nil, fmt.Errorf("the plugin emitted an event, but %w", c.cannotEmit)
		}
		event := outbox.Event{ID: outbox.NewID(), Type: e.Type, Version: e.Version, Body: e.Body}
		args, err := c.writer.Args(event.CausedBy(ctx, m))
		if err != nil {
			return nil, fmt.Errorf("the plugin emitted an event, but %w", err)
		}
		calls = append(calls, sqldb.Call{Statement: c.emit, Args: args})
	}
	return calls, nil
}

func (c *Catalog) bind(exec message.Exec) (sqldb.Call, error) {
	statement := c.named[exec.Name]
	switch {
	case statement == nil:
		return sqldb.Call{}, fmt.Errorf("there is no statement %q under wasm.sql", exec.Name)
	case statement.Params() != len(exec.Args):
		return sqldb.Call{}, fmt.Errorf("%s takes %d argument(s), but got %d", statement.Label, statement.Params(), len(exec.Args))
	}
	return sqldb.Call{Statement: statement, Args: exec.Args}, nil
}

// Outcome returns how a message ends whose effects failed with err.
func Outcome(err error) message.Outcome {
	o := message.Outcome{Kind: message.Failed, Reason: err.Error(), Summary: "its effects failed"}
	if code := pg.Code(err); code != "" {
		o.Summary += " with SQLSTATE " + code
	}
	if pg.IsBadData(err) || errors.Is(err, ErrNoID) {
		o.Kind = message.Permanent
	}
	return o
}
