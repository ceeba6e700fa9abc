package pgpoll

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/testenv"
)

// What every table needs, and the settings for one that has no more.
const (
	bareColumns  = `routing_key text DEFAULT 'evt.a', payload text DEFAULT '{}', attempts int, next_attempt_at timestamptz`
	bareSettings = `exchange: null, message-id: null, headers: null, created-at: null`
)

func bodies(messages []amqp.Delivery) string {
	var all []string
	for _, m := range messages {
		all = append(all, string(m.Body))
	}
	return strings.Join(all, " ")
}

func TestAnyKeyTypeIsRelayedAndFoundByItsMessageID(t *testing.T) {
	t.Parallel()
	const uuid, numbered = "0198a8f0-7c1e-7d3a-9a55-3f1f2b6c4d5e", `shop:\w+\.\w+\.t:7`
	r := newRig(t, `{tables: [{name: t, columns: {published-at: null, `+bareSettings+`}}]}`,
		`CREATE DOMAIN positive AS bigint CHECK (VALUE > 0); CREATE DOMAIN small AS positive CHECK (VALUE < 100)`)
	for _, tc := range []struct{ kind, key, id string }{
		{"int", "7", numbered}, {"bigint", "7", numbered}, {"small", "7", numbered}, {"numeric(9)", "7", numbered},
		{"uuid", uuid, uuid}, {"text", `it's {id}, "a"`, `it's \{id\}, "a"`}, {"char(9)", "short", "short"},
	} {
		r.exec(`DROP TABLE IF EXISTS t; CREATE TABLE t (id ` + tc.kind + ` PRIMARY KEY, ` + bareColumns + `);
			INSERT INTO t (id) VALUES (` + pg.Literal(tc.key) + `)`)
		m := r.mapping()
		r.exec(`DROP TABLE IF EXISTS before; CREATE TABLE before AS TABLE t`)
		messages := r.drain(r.relay())
		if len(messages) != 1 || !regexp.MustCompile("^"+tc.id+"$").MatchString(messages[0].MessageId) {
			t.Fatalf("%s: got %+v", tc.kind, messages)
		}
		r.want("0", "SELECT count(*) FROM t")
		r.want("1", "SELECT count(*) FROM before WHERE "+m.HasMessageID(messages[0].MessageId))
		r.want("0", "SELECT count(*) FROM before WHERE "+m.HasMessageID("another's"))
	}
}

func TestExpressionsMayHoldAnyCharacter(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  tables:
    - name: '"Odd {table}"'
      columns:
        id: '"Key"'
        routing-key: "format('evt.%s.{id}', kind) -- $1"
        exchange: "'krizaka.' || 'events'"
        message-id: "$tag$%d{due}$tag$ || \"Odd {table}\".n"
        payload: "decode(total, 'hex')"
        headers: "jsonb_build_object('n', n)"
        created-at: "to_timestamp(n)"
        expiration: "n * 60000.0"
        published-at: '"sentAt"'
        attempts: '"order"'`,
		`CREATE TABLE "Odd {table}" ("Key" serial PRIMARY KEY, kind text, n int, total text, "sentAt" timestamp, "order" smallint, next_attempt_at timestamp);
		INSERT INTO "Odd {table}" (kind, n, total) VALUES ('a', 5, '00ff')`)
	m := r.drain(r.relay())[0]
	got := fmt.Sprintf("%s %s %x %v %s %s", m.RoutingKey, m.MessageId, m.Body, m.Headers["n"], m.Headers["kz-occurred-at"], m.Expiration)
	if want := "evt.a.{id} %d{due}5 00ff 5 1970-01-01T00:00:05Z 300000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	r.want("true", `SELECT "sentAt" IS NOT NULL FROM "Odd {table}"`)
}

func TestALargeObjectIsReadByAnExpression(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox, columns: {payload: "lo_get(payload)"}}]}`,
		`CREATE TABLE outbox (id serial PRIMARY KEY, exchange text, routing_key text, message_id text, payload oid, headers json,
			created_at timestamptz, published_at timestamptz, attempts int, next_attempt_at timestamptz);
		INSERT INTO outbox (routing_key, payload) VALUES ('evt.a', lo_from_bytea(0, '{"order":1}'))`)
	if got := bodies(r.drain(r.relay())); got != `{"order":1}` {
		t.Errorf("got %s", got)
	}
}

func TestPayloadsGoByteForByte(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	small, large := `{"b":1,  "a":"é\\"}`, `{"b":1,  "a":"`+strings.Repeat("é", 50_000)+`"}`
	for _, kind := range []string{"json", `text COLLATE "POSIX"`, "bytea"} {
		r.exec(`TRUNCATE outbox; ALTER TABLE outbox DROP payload, ADD payload ` + kind)
		r.pool.Reset()
		for _, body := range []string{small, large} {
			r.exec(`INSERT INTO outbox (routing_key, payload) VALUES ('evt.a', $1)`, []byte(body))
		}
		if got := bodies(r.drain(r.relay())); got != small+" "+large {
			t.Errorf("%s: got %.60s", kind, got)
		}
	}
}

func TestAWrongExpressionIsNamedAtTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, order-by: "payload::json", columns: {routing-key: "kind || 'x'", exchange: "$1", message-id: "max(id)",
    headers: "'{}'); SELECT (1", created-at: "id + 1", sequence: id, published-at: null, status: {pending: 0, published: sent}}}]}`,
		`CREATE TABLE t (id int PRIMARY KEY, status int, `+bareColumns+`)`)
	_, err := r.open(r.options)
	mismatch, ok := errors.AsType[*sqldb.MismatchError](err)
	settings := []string{"columns.exchange", "columns.routing-key", "columns.message-id", "columns.headers", "columns.created-at", "order-by", "columns.status.published"}
	if !ok || !slices.EqualFunc(mismatch.Problems, settings, func(problem, setting string) bool { return strings.Contains(problem, "tables[0]."+setting+":") }) {
		t.Errorf("got %v", err)
	}
}

func TestARowThatBreaksAnExpressionHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"", "order-by: id, "} {
		r := newRig(t, `{tables: [{name: t, `+order+`columns: {routing-key: "'evt.' || (1 / n)", payload: "payload::json -> 'a'",
    sequence: id, expiration: ttl, last-error: why, `+bareSettings+`}}]}`,
			`CREATE TABLE t (id serial PRIMARY KEY, n int, ttl text, why text, published_at timestamptz, `+bareColumns+`);
			INSERT INTO t (n, payload, ttl) VALUES (0, '{"a": 1}', ''), (1, 'secret', ''), (1, '{"a": 3}', 'soon'), (1, '{"a": 4}', '')`)
		if got := bodies(r.drain(r.relay())); got != "4" {
			t.Errorf("published %s", got)
		}
		r.want("22012 22P02 expiration", `SELECT substring(why FROM '22...|expiration|secret') FROM t WHERE attempts > 0 ORDER BY id`)
	}
}

func TestARowThatIsNotUTF8HarmsOnlyItself(t *testing.T) {
	t.Parallel()
	r := newRigIn(t, testenv.EncodedDatabase(t, "SQL_ASCII"), `{tables: [{name: outbox}]}`, "")
	r.exec(`INSERT INTO outbox (routing_key, payload, headers) VALUES ('evt.a', to_jsonb(chr(233)), '{}'),
		('evt.' || chr(233), '2', '{}'), ('evt.a', '3', jsonb_build_object('n', chr(233))), ('evt.a', '4', '{}')`)
	if got := bodies(r.drain(r.relay())); got != "4" {
		t.Errorf("published %s", got)
	}
	r.want("3", `SELECT count(*) FROM outbox WHERE attempts > 0`)
}

func TestAKeyThatIsNotUTF8HarmsOnlyItsRow(t *testing.T) {
	t.Parallel()
	r := newRigIn(t, testenv.EncodedDatabase(t, "SQL_ASCII"), `{tables: [{name: outbox, order-by: account}]}`, "")
	r.exec(`INSERT INTO outbox (routing_key, payload, account) VALUES ('evt.a', '1', chr(233)), ('evt.a', '2', 'ann')`)
	if got := bodies(r.drain(r.relay())); got != "2" {
		t.Errorf("published %s", got)
	}
}

func TestAnIDThatMayBeNullIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	r.exec(`ALTER TABLE outbox DROP CONSTRAINT outbox_pkey, ALTER id DROP NOT NULL, ADD UNIQUE (id)`)
	if _, err := r.open(r.options); !strings.Contains(fmt.Sprint(err), "ALTER COLUMN id SET NOT NULL") {
		t.Errorf("got %v", err)
	}
}

func TestEachRowThatFailsForGoodIsLogged(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{max-attempts: 1, tables: [{name: outbox}]}`, "")
	r.exec(`INSERT INTO outbox (routing_key, payload) SELECT 'unbound', '{}' FROM generate_series(1, $1::int)`, 30)
	relay := r.relay()
	var log strings.Builder
	relay.Log = slog.New(slog.NewTextHandler(&log, nil))
	r.drain(relay)
	if n := strings.Count(log.String(), "row failed"); n != 30 {
		t.Errorf("%d rows are logged, want %d", n, 30)
	}
}

func TestAStatusOfAnyTypeFollowsTheRow(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{max-attempts: 1, tables: [{name: t, columns: {published-at: null, status: {pending: 0, published: 1, failed: 2}, last-error: why, `+bareSettings+`}}]}`,
		`CREATE TYPE state AS ENUM ('0', '1', '2', '3'); CREATE DOMAIN known AS state`)
	for _, kind := range []string{"smallint", "char(3)", "varchar(1)", "state", "known"} {
		r.exec(`DROP TABLE IF EXISTS t; CREATE TABLE t (id serial PRIMARY KEY, status ` + kind + `, why varchar(8), ` + bareColumns + `);
			INSERT INTO t (status, routing_key) VALUES ('0', 'evt.a'), ('0', 'unbound'), ('3', 'evt.a')`)
		m := r.mapping()
		missing, err := pg.Table{Name: m.Settings.Name, Indexes: pgtable.Indexes(m.Settings, m.Shape)}.MissingIndexSQL(t.Context(), r.pool.Pool, m.Shape)
		r.must(err)
		r.exec(strings.ReplaceAll(strings.Join(missing, ";"), "CONCURRENTLY", ""))
		if warnings := r.warnings(r.mapping()); warnings != "" {
			t.Errorf("%s: %q", kind, warnings)
		}
		relay := r.relay()
		r.drain(relay)
		r.want("1 2no queue 3", "SELECT concat(status::text, why) FROM t ORDER BY id")

		r.exec("UPDATE t SET routing_key = 'evt.a', " + m.Revive + " WHERE " + m.Failed)
		r.drain(relay)
		r.want("1 1 3", "SELECT concat(status::text, why) FROM t ORDER BY id")
	}
}

func TestOnlyPendingIsOverwritten(t *testing.T) {
	t.Parallel()
	for _, retention := range []string{"0s", "1d"} {
		r := newRig(t, `{retention: `+retention+`, tables: [{name: outbox, columns: {status: {pending: new, published: sent, failed: dead}}}]}`, "")
		r.exec(`INSERT INTO outbox (routing_key, payload, status) SELECT 'evt.a', '1', 'consumed' FROM generate_series(1, 2)`)
		var rows []*outbox.Row
		for i, result := range []outbox.Result{outbox.Published, outbox.Failed} {
			rows = append(rows, &outbox.Row{Err: errors.New("why"), Disposition: outbox.Disposition{Result: result}})
			r.must(r.pool.QueryRow(t.Context(), "SELECT id::text FROM outbox ORDER BY id OFFSET $1", i).Scan(&rows[i].ID))
		}
		r.must(r.pool.Transact(t.Context(), newRecords(r.mapping()).record(rows)))
		r.want("consumed consumed", "SELECT status FROM outbox")
	}
}

func TestThePurgeDeletesOnlyWhatIsKnownToBePublished(t *testing.T) {
	t.Parallel()
	for publishedAt, kept := range map[string]string{
		"published_at": "dead dead* draft new new* recent sent",
		"null":         "consumed* dead dead* draft new new* recent",
	} {
		r := newRig(t, `{tables: [{name: t, columns: {published-at: `+publishedAt+`, status: {pending: new, published: sent, failed: dead}, `+bareSettings+`}}]}`,
			`CREATE TABLE t (id text PRIMARY KEY, status text, published_at timestamptz, `+bareColumns+`);
			INSERT INTO t (id, status, published_at, next_attempt_at)
			SELECT id, rtrim(id, '*'), CASE WHEN id LIKE '%*' THEN timestamptz '2001-01-01' END, '2001-01-01'
			FROM unnest('{new, new*, dead, dead*, sent, sent*, draft, consumed*}'::text[]) AS id;
			INSERT INTO t (id, status, published_at, next_attempt_at) VALUES ('recent', 'sent', now(), now())`)
		relay, err := r.open(r.options)
		r.must(err)
		_, err = relay.source.Purge(t.Context())
		r.must(err)
		r.want(kept, `SELECT id FROM t ORDER BY id COLLATE "C"`)
	}
}

func TestARowAgainstItsContractIsAtFault(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox, columns: {last-error: why}}]}`, "")
	r.exec(`INSERT INTO outbox (routing_key, headers, payload) VALUES
		('evt.a', '{}', '1'), ('evt.a.v2', '{}', '2'), ('evt.a.v2', '{"kz-version": 3}', '3'), ('evt.a', '{"kz-version": "4"}', '4')`)
	r.options.Contract = func(key string, version int, body []byte) error {
		if version == 1 {
			return nil
		}
		return fmt.Errorf("%s/%d/%s\x00\xff", key, version, body)
	}
	if got := bodies(r.drain(r.relay())); got != "1" {
		t.Errorf("published %s", got)
	}
	r.want("evt.a.v2/2/2?? evt.a.v2/3/3?? evt.a/4/4??", "SELECT why FROM outbox WHERE attempts > 0 ORDER BY payload")
}

func TestTwoTablesMayNotShareMessageIDs(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, columns: {published-at: null, `+bareSettings+`}}]}`, `CREATE TABLE t (id int PRIMARY KEY, `+bareColumns+`)`)
	shard := r.options.Table
	shard.DatabaseURL += "&application_name=east"
	var mappings pgtable.Mappings
	first, err := mappings.Map(t.Context(), r.pool, r.cfg, r.options.Table)
	r.must(err)
	if again, _ := mappings.Map(t.Context(), nil, r.cfg, r.options.Table); again != first {
		t.Error("the table was mapped twice")
	}
	if _, err := mappings.Map(t.Context(), r.pool, r.cfg, shard); err == nil || !strings.Contains(err.Error(), "columns.message-id") {
		t.Errorf("got %v", err)
	}
}

func TestAStoppedRelayLeavesNoMetric(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	reader := sdkmetric.NewManualReader()
	r.options.Meter = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)).Meter("test")
	served := func() bool {
		var metrics metricdata.ResourceMetrics
		r.must(reader.Collect(t.Context(), &metrics))
		return len(metrics.ScopeMetrics) > 0
	}
	stop := r.run(r.relay())
	r.await("the metrics are served", served)
	if stop(); served() {
		t.Error("they are still served")
	}
}
