package pgpoll

import (
	"errors"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/testenv"
)

const byMonth = `CREATE TABLE t (id bigint NOT NULL, message_id text, account text, created_at timestamptz NOT NULL, published_at timestamptz, ` + bareColumns + `)
		PARTITION BY RANGE (created_at);
	CREATE TABLE january PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
	CREATE TABLE later PARTITION OF t DEFAULT;`

func TestATablePartitionedByTimeIsRelayed(t *testing.T) {
	t.Parallel()
	for key, order := range map[string]string{"id, created_at": "", "created_at, id": "order-by: account, "} {
		r := newRig(t, `{max-attempts: 1, tables: [{name: t, `+order+`columns: {sequence: id, exchange: null, headers: null}}]}`,
			byMonth+`ALTER TABLE t ADD PRIMARY KEY (`+key+`);
			INSERT INTO t (id, message_id, created_at, routing_key, payload, next_attempt_at) VALUES
				(1, 'sent', '2020-01-05 00:00:00.000001', 'evt.a', '1', NULL),
				(1, 'delayed', '2020-01-05 00:00:00.000002', 'evt.a', '2', '2999-01-01'),
				(1, 'failed', '2020-03-01', 'unbound', '3', NULL),
				(1, 'large', '2020-04-01', 'evt.a', repeat('4', 100000), NULL)`)
		relay := r.relay()
		for _, m := range r.drain(relay) {
			if want := map[string]int{"sent": 1, "large": 100000}[m.MessageId]; len(m.Body) != want {
				t.Errorf("%s has %d bytes, want %d", m.MessageId, len(m.Body), want)
			}
		}
		r.want("large sent", "SELECT message_id FROM t WHERE published_at IS NOT NULL ORDER BY 1")
		r.want("failed", "SELECT message_id FROM t WHERE attempts > 0")

		in, keys, _ := r.listed(r.failed)
		r.exec(`UPDATE t SET routing_key = 'evt.a'`)
		_, err := in.Retry(t.Context(), keys)
		r.must(err)
		if got := bodies(r.drain(relay)); got != "3" {
			t.Errorf("after a retry of %q: %s", keys, got)
		}
		r.exec(`UPDATE t SET published_at = published_at - interval '1 year'`)
		_, err = relay.source.Purge(t.Context())
		r.must(err)
		r.want("delayed", "SELECT message_id FROM t")
	}
}

func TestAPartitionedTableIsMendedAndWrittenTo(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, columns: {exchange: null, headers: null, message-id: null}}]}`,
		byMonth+`ALTER TABLE t ALTER id TYPE text, ALTER created_at DROP NOT NULL`)
	_, err := r.open(r.options)
	mismatch, ok := errors.AsType[*sqldb.MismatchError](err)
	if !ok || len(mismatch.Remedies) != 2 {
		t.Fatalf("got %v", err)
	}
	r.exec(strings.Join(mismatch.Remedies, ";"))
	w := pgwrite.For(r.mapping())
	r.exec(w.FunctionSQL() + `; SELECT kzhost_publish('evt.a', 1, '1')`)
	for range 2 {
		r.must(w.Write(t.Context(), r.pool, []outbox.Event{{ID: "once", Repeatable: true, Type: "evt.a", Body: []byte("1")}}))
	}
	if got := bodies(r.drain(r.relay())); got != "1 1" {
		t.Errorf("published %s", got)
	}
}

func TestThePartitionsGetTheirIndexesWithoutBlockingWriters(t *testing.T) {
	t.Parallel()
	// The index over all rows is of no use, but has the name that kzhost's would. An earlier migration got as far as January.
	r := newRig(t, `{tables: [{name: t, columns: {`+bareSettings+`}}]}`, byMonth+`ALTER TABLE t ADD PRIMARY KEY (id, created_at);
		CREATE INDEX ON t (next_attempt_at); CREATE INDEX ON january (next_attempt_at) WHERE published_at IS NULL`)
	m := r.mapping()
	if got := r.warnings(m); strings.Count(got, "an index is missing") != 1 {
		t.Errorf("got %q", got)
	}
	missing, err := pgtable.Table(r.cfg, m.Settings).MissingIndexSQL(t.Context(), r.pool.Pool, m.Shape)
	r.must(err)
	for _, statement := range missing {
		if r.exec(statement); strings.Contains(statement, "CONCURRENTLY") { // the last, which locks the table, must have nothing to build
			r.want("2", `SELECT count(*) FROM pg_index WHERE indrelid IN ('january'::regclass, 'later'::regclass) AND indpred IS NOT NULL`)
		}
	}
	if len(missing) != 2 || r.warnings(r.mapping()) != "" {
		t.Errorf("ran %q", missing)
	}
	r.want("2", `SELECT count(*) FROM pg_index WHERE indrelid IN ('january'::regclass, 'later'::regclass) AND indpred IS NOT NULL`)
}

func TestAnIDThatIsNotUTF8HarmsOnlyItsRow(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"", "order-by: kind, "} {
		r := newRigIn(t, testenv.EncodedDatabase(t, "SQL_ASCII"), `{max-attempts: 1, tables: [{name: t, `+order+`columns: {published-at: null, sequence: rank}}]}`,
			everyColumn+`; INSERT INTO t (id, message_id, payload) VALUES (chr(233), NULL, '1'), (chr(234), 'own', '2'), ('\351', NULL, '2')`)
		if got := bodies(r.drain(r.relay())); got != "2 2" {
			t.Errorf("published %s", got)
		}
		in, keys, got := r.listed(r.failed)
		if n, err := in.Drop(t.Context(), keys); n != 1 || err != nil || !strings.Contains(got, "cannot be read as UTF-8") {
			t.Errorf("listed %q, and dropped %d: %v", got, n, err)
		}
		r.want("0", "SELECT count(*) FROM t")
	}
}
