package pg

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/kzhost/kzhost/internal/sqldb"
)

// ErrLongRow means that a row was far over a Reader's limit, and so was not fetched.
var ErrLongRow = errors.New("a row is too long")

// Reader runs users' queries. It shares its pool fairly with the pool's other readers.
type Reader struct {
	Pool   *Pool
	MaxRow int // in bytes; a row up to about twice that still reaches visit

	share sqldb.Share
}

// Read runs a call in a read-only transaction of its own, and shows each row to
// visit, in the form that arguments have. The values are valid only until visit returns.
func (r *Reader) Read(ctx context.Context, call sqldb.Call, visit func(row [][]byte) error) (columns []string, err error) {
	// Waiting for a connection is no fault of the caller's, so it must not use up its time.
	waiting := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	if err := r.Pool.reads.Acquire(waiting, &r.share); err != nil {
		return nil, fmt.Errorf("no connection came free; raise database.max-connections: %w", err)
	}
	defer r.Pool.reads.Release(&r.share, time.Now())
	tx, err := r.Pool.Begin(waiting)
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
	conn := tx.conn.Conn().PgConn()
	conn.Frontend().SetMaxBodyLen(2 * r.MaxRow) // a bytea travels as hex
	defer conn.Frontend().SetMaxBodyLen(0)
	result := conn.ExecParams(ctx, call.SQL, call.Args, nil, call.Formats, nil)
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
	if _, long := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); long {
		return nil, ErrLongRow
	}
	return columns, markIfLost(tx.conn, err)
}
