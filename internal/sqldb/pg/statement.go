package pg

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/sqldb"
)

// Prepare has the server check a statement, without running it.
func (p *Pool) Prepare(ctx context.Context, s sqldb.Statement) (*sqldb.Statement, error) {
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	conn, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	described, err := conn.Conn().PgConn().Prepare(ctx, "", s.SQL, nil)
	if err != nil {
		return nil, markIfLost(conn, err)
	}
	if err := conn.QueryRow(ctx, formatsSQL, described.ParamOIDs).Scan(&s.Formats); err != nil {
		return nil, markIfLost(conn, err)
	}
	return &s, nil
}

// formatsSQL gives each type its format code: binary for bytea and for any domain over it,
// which has the same output function, and else text.
const formatsSQL = `
SELECT ARRAY(SELECT (typoutput = 'pg_catalog.byteaout'::regproc)::int::smallint
	FROM unnest($1::oid[]) WITH ORDINALITY AS wanted (oid, n) JOIN pg_catalog.pg_type USING (oid) ORDER BY n)`

// Run runs the calls in order, in one round trip, in a transaction that has
// begun. The results end with the first call that the server refused. Run itself
// fails only if the connection does.
func (tx *Tx) Run(ctx context.Context, calls []sqldb.Call) ([]sqldb.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	pipeline := tx.conn.Conn().PgConn().StartPipeline(ctx)

	if tx.session.direct {
		sendByName(pipeline, calls)
	} else {
		sendUnnamed(pipeline, calls)
	}
	if err := pipeline.Sync(); err != nil {
		return nil, markIfLost(tx.conn, errors.Join(err, pipeline.Close()))
	}

	results := make([]sqldb.Result, 0, len(calls))
	for len(results) < len(calls) {
		call := calls[len(results)]
		answer, err := pipeline.GetResults()
		if reader, ran := answer.(*pgconn.ResultReader); ran {
			var tag pgconn.CommandTag
			if tag, err = reader.Close(); err == nil {
				results = append(results, call.Result(tag.RowsAffected()))
			}
		}
		if err != nil {
			_ = pipeline.Close() // the server skips the rest
			if tx.conn.Conn().IsClosed() {
				return nil, sqldb.Unreachable(err)
			}
			return append(results, sqldb.Result{Err: fmt.Errorf("%s: %w", call.Label, err)}), nil
		}
	}
	return results, markIfLost(tx.conn, pipeline.Close())
}

// sendByName has each statement planned once for the batch. Its name is freed first, as a
// batch that failed may have left it, and again at the end.
func sendByName(pipeline *pgconn.Pipeline, calls []sqldb.Call) {
	names := map[*sqldb.Statement]string{}
	for _, call := range calls {
		name, planned := names[call.Statement]
		if !planned {
			name = "kzhost_" + strconv.Itoa(len(names))
			names[call.Statement] = name
			pipeline.SendDeallocate(name)
			pipeline.SendPrepare(name, call.SQL, nil)
		}
		pipeline.SendQueryPrepared(name, call.Args, call.Formats, nil)
	}
	for _, name := range names {
		pipeline.SendDeallocate(name)
	}
}

// sendUnnamed is for a pooler. PgBouncer keeps a named statement on the server however often its
// client frees it, with the types of its first use, so it would fail once a column had another.
func sendUnnamed(pipeline *pgconn.Pipeline, calls []sqldb.Call) {
	var planned *sqldb.Statement
	for _, call := range calls {
		if call.Statement != planned {
			planned = call.Statement
			pipeline.SendPrepare("", call.SQL, nil)
		}
		pipeline.SendQueryPrepared("", call.Args, call.Formats, nil)
	}
}
