package pg

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kzhost/kzhost/internal/sqldb"
)

// RoundTripTimeout ends the wait for a server that has gone silent.
const RoundTripTimeout = 30 * time.Second

// The first five settings free our locks if this host freezes or vanishes, even in
// the middle of a request or a result, and bound our wait for another's. Only Linux has
// tcp_user_timeout; any other server would log a line each time that it is set.
//
// The others leave the planner only index scans. Our tables swing between empty
// and huge faster than their statistics.
const settingsSQL = `SELECT
	set_config('idle_in_transaction_session_timeout', '10s', true),
	CASE WHEN version() LIKE '%linux%' THEN set_config('tcp_user_timeout', '10000', true) END,
	set_config('tcp_keepalives_idle', '5', true),
	set_config('tcp_keepalives_interval', '1', true),
	set_config('lock_timeout', '2s', true),
	set_config('enable_seqscan', 'off', true),
	set_config('enable_bitmapscan', 'off', true),
	set_config('jit', 'off', true)`

const routineSettingsSQL = settingsSQL + `,
	set_config('plan_cache_mode', 'force_generic_plan', true)`

// A user's statements are planned as the user's server would, and cannot run without end.
const userSettingsSQL = `SELECT
	set_config('enable_seqscan', NULL, true),
	set_config('enable_bitmapscan', NULL, true),
	set_config('plan_cache_mode', NULL, true),
	set_config('statement_timeout', '5s', true),
	set_config('bytea_output', 'hex', true),
	set_config('DateStyle', 'ISO', true)`

// QueueUserSettings prepares a transaction for statements that a user wrote.
func QueueUserSettings(b *pgx.Batch) { b.Queue(userSettingsSQL) }

// Tx is a READ COMMITTED transaction. Each Send is one round trip, however many
// statements it holds; BEGIN travels with the first and COMMIT with the last.
type Tx struct {
	pool    *pgxpool.Pool
	conn    *pgxpool.Conn
	session *session
	routine bool

	begun, failed bool
}

// Begin reserves a connection for a transaction. The caller must call End.
func (p *Pool) Begin(ctx context.Context) (*Tx, error) {
	conn, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &Tx{pool: p.Pool, conn: conn, session: sessionOf(conn.Conn()), routine: p.routine}, nil
}

// QueueSettings prepares the transaction for kzhost's own statements, as its start does.
func (tx *Tx) QueueSettings(b *pgx.Batch) {
	if tx.routine && tx.session.direct {
		b.Queue(routineSettingsSQL)
		tx.session.queueReplan(b)
	} else {
		b.Queue(settingsSQL)
	}
}

// Transact runs the statements that queue adds as one transaction, in one round trip.
func (p *Pool) Transact(ctx context.Context, queue func(*pgx.Batch)) error {
	tx, err := p.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.End(ctx)
	return tx.Commit(ctx, queue)
}

// Send runs the statements that queue adds.
func (tx *Tx) Send(ctx context.Context, queue func(*pgx.Batch)) (err error) {
	defer func(caller context.Context) {
		if err != nil {
			tx.noteFailure(caller, err)
			err = markIfLost(tx.conn, err)
		}
	}(ctx)
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	b := &pgx.Batch{}
	if !tx.begun {
		tx.begun = true
		b.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
		tx.QueueSettings(b)
		tx.session.queuePoolerCheck(b)
	}
	opening := b.Len()
	queue(b)
	if all := b.QueuedQueries; !tx.session.knows(all, tx.routine) {
		// pgx has the server describe a new statement before it sends any of the batch, and that waits
		// for locks on its tables. So the opening goes first, by itself, to put lock_timeout in force.
		if err := tx.conn.SendBatch(ctx, &pgx.Batch{QueuedQueries: all[:opening]}).Close(); err != nil {
			return err
		}
		if err := tx.session.learn(ctx, all, tx.routine); err != nil {
			return err
		}
		b.QueuedQueries = all[opening:]
	}
	return tx.conn.SendBatch(ctx, b).Close()
}

// noteFailure looks for signs of a failover. If the server has vanished it closes all the pool's
// connections, each of which would otherwise wait out a timeout of its own.
func (tx *Tx) noteFailure(ctx context.Context, err error) {
	tx.failed = true
	if Code(err) == ReadOnly { // a proxy may not pass on the settings that say so
		tx.session.refusedWrite = true
	}
	if ctx.Err() == nil && tx.conn.Conn().IsClosed() && Code(err) == "" { // it went silent, or away without a word
		tx.pool.Reset()
	}
}

// markIfLost makes an outage of any error that cost the connection, whatever words the driver has for it.
func markIfLost(conn *pgxpool.Conn, err error) error {
	if err != nil && conn.Conn().IsClosed() {
		return sqldb.Unreachable(err)
	}
	return err
}

// Commit runs the statements that queue adds, and commits.
func (tx *Tx) Commit(ctx context.Context, queue func(*pgx.Batch)) error {
	return tx.Send(ctx, func(b *pgx.Batch) {
		queue(b)
		b.Queue("COMMIT")
	})
}

// End rolls back what was not committed and frees the connection. Calling it again does nothing.
func (tx *Tx) End(ctx context.Context) {
	if tx.conn == nil {
		return
	}
	open, stale := tx.conn.Conn().PgConn().TxStatus() != 'I', tx.failed || len(tx.session.known) > maxKnown
	if open || stale {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		if open {
			_, _ = tx.conn.Exec(ctx, "ROLLBACK") // if this fails, the pool closes the connection
		}
		if stale {
			tx.session.forget(ctx)
		}
	}
	tx.conn.Release()
	tx.conn = nil
}

// Collect returns a reader that appends a result's one column to values.
func Collect[T any](values *[]T) func(pgx.Rows) error {
	return func(result pgx.Rows) (err error) {
		*values, err = pgx.AppendRows(*values, result, pgx.RowTo[T])
		return err
	}
}
