package pg

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// Statement is SQL that a user wrote. Its arguments travel as text, which the
// server reads as the type that the statement needs, so none is rounded on the way.
type Statement struct {
	Label string // for errors
	SQL   string
	Rows  *int // that it must affect, if that matters

	formats []int16
}

// Prepare has the server check a statement, without running it.
func (p *Pool) Prepare(ctx context.Context, s Statement) (*Statement, error) {
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	conn, err := p.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	described, err := conn.Conn().PgConn().Prepare(ctx, "", s.SQL, nil)
	if err != nil {
		return nil, err
	}
	if err := conn.QueryRow(ctx, formatsSQL, described.ParamOIDs).Scan(&s.formats); err != nil {
		return nil, err
	}
	return &s, nil
}

// formatsSQL gives each type its format code: binary for bytea and for any domain over it,
// which has the same output function, and else text.
const formatsSQL = `
SELECT ARRAY(SELECT (typoutput = 'pg_catalog.byteaout'::regproc)::int::smallint
	FROM unnest($1::oid[]) WITH ORDINALITY AS wanted (oid, n) JOIN pg_catalog.pg_type USING (oid) ORDER BY n)`

// Params returns how many arguments the statement takes.
func (s *Statement) Params() int { return len(s.formats) }

// Call is a statement and its arguments; nil is NULL.
type Call struct {
	*Statement
	Args [][]byte
}

// RowsError means that a statement affected another number of rows than it must.
type RowsError struct {
	Got, Want int64
}

func (e *RowsError) Error() string {
	return fmt.Sprintf("it affected %d rows, but must affect %d", e.Got, e.Want)
}

// Result is how one call went.
type Result struct {
	Rows int64
	Err  error // after which the transaction must not commit
}

// Run runs the calls in order, in one round trip, in a transaction that has
// begun. The results end with the first call that the server refused. Run itself
// fails only if the connection does.
func (tx *Tx) Run(ctx context.Context, calls []Call) ([]Result, error) {
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	pipeline := tx.conn.Conn().PgConn().StartPipeline(ctx)

	if tx.session.direct {
		sendByName(pipeline, calls)
	} else {
		sendUnnamed(pipeline, calls)
	}
	if err := pipeline.Sync(); err != nil {
		return nil, errors.Join(err, pipeline.Close())
	}

	results := make([]Result, 0, len(calls))
	for len(results) < len(calls) {
		call := calls[len(results)]
		answer, err := pipeline.GetResults()
		if reader, ran := answer.(*pgconn.ResultReader); ran {
			var tag pgconn.CommandTag
			if tag, err = reader.Close(); err == nil {
				results = append(results, call.result(tag.RowsAffected()))
			}
		}
		if err != nil {
			_ = pipeline.Close() // the server skips the rest
			if tx.conn.Conn().IsClosed() {
				return nil, err
			}
			return append(results, Result{Err: fmt.Errorf("%s: %w", call.Label, err)}), nil
		}
	}
	return results, pipeline.Close()
}

// sendByName has each statement planned once for the batch. Its name is freed first, as a
// batch that failed may have left it, and again at the end.
func sendByName(pipeline *pgconn.Pipeline, calls []Call) {
	names := map[*Statement]string{}
	for _, call := range calls {
		name, planned := names[call.Statement]
		if !planned {
			name = "kzhost_" + strconv.Itoa(len(names))
			names[call.Statement] = name
			pipeline.SendDeallocate(name)
			pipeline.SendPrepare(name, call.SQL, nil)
		}
		pipeline.SendQueryPrepared(name, call.Args, call.formats, nil)
	}
	for _, name := range names {
		pipeline.SendDeallocate(name)
	}
}

// sendUnnamed is for a pooler. PgBouncer keeps a named statement on the server however often its
// client frees it, with the types of its first use, so it would fail once a column had another.
func sendUnnamed(pipeline *pgconn.Pipeline, calls []Call) {
	var planned *Statement
	for _, call := range calls {
		if call.Statement != planned {
			planned = call.Statement
			pipeline.SendPrepare("", call.SQL, nil)
		}
		pipeline.SendQueryPrepared("", call.Args, call.formats, nil)
	}
}

func (s *Statement) result(rows int64) Result {
	if s.Rows != nil && rows != int64(*s.Rows) {
		return Result{rows, fmt.Errorf("%s: %w", s.Label, &RowsError{Got: rows, Want: int64(*s.Rows)})}
	}
	return Result{Rows: rows}
}
