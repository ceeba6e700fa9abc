package pg

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// maxKnown is well below the size of pgx's own cache, so that a statement that we know is still in it.
	maxKnown = 256
	// planLife is how long the server keeps a plan. One that was made for an empty table is slow once the table fills.
	planLife = time.Second
	// readOnlyLife is how long a connection that cannot write stays in use.
	readOnlyLife = time.Second
)

// session is what kzhost remembers of one connection: whether it goes through a pooler, and which
// statements the server has described on it.
type session struct {
	conn         *pgx.Conn
	direct       bool // no pooler stands between, so a prepared statement lasts
	known        map[use]bool
	plannedAt    time.Time
	openedAt     time.Time
	refusedWrite bool
}

type use struct {
	sql     string
	routine bool
}

func sessionOf(conn *pgx.Conn) *session {
	data := conn.PgConn().CustomData()
	s, ok := data["kzhost"].(*session)
	if !ok {
		s = &session{conn: conn, known: map[use]bool{}, openedAt: time.Now()}
		data["kzhost"] = s
	}
	return s
}

// outlivedPrimary reports whether the connection should give way to a new one, which may reach a server
// that takes writes. A connection that only reads must go too: a server that a failover has left behind
// answers without error, but never has a new row. The server tells its clients of both settings.
func (s *session) outlivedPrimary() bool {
	status := s.conn.PgConn().ParameterStatus
	return (s.refusedWrite || status("in_hot_standby") == "on" || status("default_transaction_read_only") == "on") &&
		time.Since(s.openedAt) > readOnlyLife
}

// queuePoolerCheck finds out whether the connection is direct: a pooler makes up the
// process id that it tells its clients.
func (s *session) queuePoolerCheck(b *pgx.Batch) {
	if len(s.known) == 0 {
		b.Queue("SELECT pg_backend_pid() = $1::bigint", s.conn.PgConn().PID()).QueryRow(func(row pgx.Row) error { return row.Scan(&s.direct) })
	}
}

func (s *session) queueReplan(b *pgx.Batch) {
	if time.Since(s.plannedAt) > planLife {
		s.plannedAt = time.Now()
		b.Queue("DISCARD PLANS")
	}
}

func (s *session) knows(queries []*pgx.QueuedQuery, routine bool) bool {
	return !slices.ContainsFunc(queries, func(q *pgx.QueuedQuery) bool { return !s.known[use{q.SQL, routine}] })
}

// learn notes the statements as known. On a direct connection it prepares the routine ones,
// and from then on pgx sends only their names.
func (s *session) learn(ctx context.Context, queries []*pgx.QueuedQuery, routine bool) error {
	for _, q := range queries {
		s.known[use{q.SQL, routine}] = true
		if routine && s.direct {
			if _, err := s.conn.Prepare(ctx, q.SQL, q.SQL); err != nil {
				return err
			}
		}
	}
	return nil
}

// forget starts afresh, as pgx does after an error: a table may have changed.
func (s *session) forget(ctx context.Context) {
	clear(s.known)
	if s.direct && s.conn.DeallocateAll(ctx) != nil {
		_ = s.conn.Close(ctx)
	}
}
