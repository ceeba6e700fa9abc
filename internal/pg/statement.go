package pg

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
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
	ctx, cancel := context.WithTimeout(ctx, roundTripTimeout)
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
	s.formats = make([]int16, len(described.ParamOIDs))
	for i, oid := range described.ParamOIDs {
		s.formats[i] = formatOf(oid)
	}
	return &s, nil
}

func formatOf(oid uint32) int16 {
	if oid == pgtype.ByteaOID {
		return pgtype.BinaryFormatCode
	}
	return pgtype.TextFormatCode
}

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

// Run runs the calls in order, in one round trip, in a transaction that has
// begun. It shows each one that fails to blame, and after that the transaction
// must not commit. It fails itself only if the connection does.
func (tx *Tx) Run(ctx context.Context, calls []Call, blame func(i int, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, roundTripTimeout)
	defer cancel()
	pipeline := tx.conn.Conn().PgConn().StartPipeline(ctx)

	// Each statement is planned once for the batch. Its name is freed first, as a
	// batch that failed may have left it, and again at the end.
	names := map[*Statement]string{}
	var askedBy []int // the call that each answer is for
	for i, call := range calls {
		name, planned := names[call.Statement]
		if !planned {
			name = "kzhost_" + strconv.Itoa(len(names))
			names[call.Statement] = name
			pipeline.SendDeallocate(name)
			pipeline.SendPrepare(name, call.SQL, nil)
			askedBy = append(askedBy, i, i)
		}
		pipeline.SendQueryPrepared(name, call.Args, call.formats, nil)
		askedBy = append(askedBy, i)
	}
	for _, name := range names {
		pipeline.SendDeallocate(name)
	}
	if err := pipeline.Sync(); err != nil {
		return errors.Join(err, pipeline.Close())
	}

	for _, i := range askedBy {
		answer, err := pipeline.GetResults()
		if result, ok := answer.(*pgconn.ResultReader); ok {
			var tag pgconn.CommandTag
			if tag, err = result.Close(); err == nil && calls[i].Rows != nil && tag.RowsAffected() != int64(*calls[i].Rows) {
				blame(i, &RowsError{Got: tag.RowsAffected(), Want: int64(*calls[i].Rows)})
			}
		}
		if err != nil {
			_ = pipeline.Close() // the server skips the rest
			if tx.conn.Conn().IsClosed() {
				return err
			}
			blame(i, err)
			return nil
		}
	}
	return pipeline.Close()
}

// Read runs a call in a read-only transaction of its own, and shows each row to
// visit, in the form that arguments have. The values are valid only until visit returns.
func (p *Pool) Read(ctx context.Context, call Call, visit func(row [][]byte) error) (columns []string, err error) {
	tx, err := p.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.End(ctx)
	if err := tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue("SET TRANSACTION READ ONLY")
		QueueUserSettings(b)
	}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := tx.conn.Conn().PgConn().ExecParams(ctx, call.SQL, call.Args, nil, call.formats, nil)
	fields := result.FieldDescriptions()
	for _, field := range fields {
		columns = append(columns, field.Name)
	}
	for result.NextRow() {
		row := result.Values()
		for i, field := range fields {
			if field.DataTypeOID == pgtype.ByteaOID && row[i] != nil {
				row[i], _ = hex.AppendDecode([]byte{}, row[i][len(`\x`):]) // bytea_output is hex here
			}
		}
		if err := visit(row); err != nil {
			cancel() // the rest of the result may have no end
			_, _ = result.Close()
			return nil, err
		}
	}
	_, err = result.Close()
	return columns, err
}
