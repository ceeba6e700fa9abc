package pgpoll

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/testenv"
)

// everyColumn has each column that a file can map, with no constraint but the key. Rows are deleted as they are published.
const everyColumn = `CREATE TABLE t (id text PRIMARY KEY DEFAULT 'key', exchange text, routing_key text DEFAULT 'evt.a', message_id text,
	payload text DEFAULT '{}', headers text, created_at timestamptz DEFAULT '2020-01-02 03:04:05Z', attempts int,
	next_attempt_at timestamptz DEFAULT '2021-01-01Z', ttl text, kind text, rank text, cause text, kzhost_error text)`

func everySetting(payload string) string {
	return `{tables: [{name: t, columns: {payload: "` + payload + `", published-at: null, expiration: ttl, content-type: kind, priority: rank, correlation-id: cause}}]}`
}

// describe returns all that a row decides about its message.
func describe(m amqp.Delivery) string {
	return fmt.Sprintf("exchange=%s; key=%s; id=%s; body=%s; type=%s; priority=%d; ttl=%s; property=%s; header=%s; at=%s; n=%v;",
		m.Exchange, m.RoutingKey, m.MessageId, m.Body, m.ContentType, m.Priority, m.Expiration,
		m.CorrelationId, m.Headers[message.HeaderCorrelationID], m.Headers[message.HeaderOccurredAt], m.Headers["n"])
}

// outcome relays the table's one row, and describes its message or returns why it is still there.
func (r *rig) outcome(relay *testRelay) (outcome string) {
	r.t.Helper()
	if messages := r.drain(relay); len(messages) > 0 {
		r.want("0", "SELECT count(*) FROM t")
		return describe(messages[0])
	}
	r.must(r.pool.QueryRow(r.t.Context(), "DELETE FROM t WHERE attempts > 0 RETURNING 'fault: ' || kzhost_error").Scan(&outcome))
	return outcome
}

func TestEachColumnAsNullEmptyOrOdd(t *testing.T) {
	t.Parallel()
	const plain = "exchange=krizaka.events; key=evt.a; id=key; body={}; type=application/json; priority=0; ttl=; property=; header=key; at=2020-01-02T03:04:05Z; n=<nil>;"
	for _, payload := range []string{"payload", "payload || ''"} { // a column comes with its lock, and an expression after it
		r := newRig(t, everySetting(payload), everyColumn)
		relay := r.relay()
		for _, tc := range []struct{ columns, values, want string }{
			{"exchange, message_id, headers, attempts, ttl, kind, rank, cause", "NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL", plain},
			{"message_id, headers, ttl, kind, rank, cause", "'', '', '', '', '', ''", plain},
			{"payload", "NULL", "fault: its payload is NULL"},
			{"payload", "''", "body=;"},
			{"payload", "'null'", "body=null;"},
			{"routing_key", "NULL", "fault: its routing key is NULL"},
			{"routing_key, exchange", "NULL, 'amq.fanout'", "fault: its routing key is NULL"},
			{"routing_key", "''", "fault: no queue is bound"},
			{"routing_key, exchange", "'all', ''", "exchange=; key=all;"},
			{"id", "''", "fault: its id is empty"},
			{"id, message_id", "'', 'own'", "id=own;"},
			{"headers", "'[]'", plain},
			{"headers", "' [ ] '", plain},
			{"headers", "' null'", plain},
			{"headers", `'""'`, plain},
			{"headers", `'"{\"n\": 1}"'`, "n=1;"},
			{"headers", "'[1]'", "fault: its headers are not"},
			{"headers", "'99999999999999999999999'", "fault: its headers are not"},
			{"headers", `'a:0:{}'`, "fault: its headers are not"},
			{"created_at", "NULL", "at=2021-01-01T00:00:00Z;"},
			{"created_at", "'-infinity'", "at=2021-01-01T00:00:00Z;"},
			{"created_at, next_attempt_at", "NULL, NULL", "at=" + time.Now().UTC().Format("2006")},
			{"attempts, payload", "-5, NULL", "fault: its payload is NULL"},
			{"kind", "'application/x-protobuf'", "type=application/x-protobuf;"},
			{"kind", "repeat('é', 128)", "fault: its content type is longer"},
			{"rank", "'255'", "priority=255;"},
			{"rank", "'256'", "fault: its priority"},
			{"rank", "'-1'", "fault: its priority"},
			{"rank", "'1.5'", "fault: its priority"},
			{"rank", "'NaN'", "fault: its priority"},
			{"cause", "'c1'", "property=c1; header=c1;"},
			{"cause, headers", `'c1', '{"kz-correlation-id": "own"}'`, "property=c1; header=own;"},
			{"cause", "repeat('x', 256)", "fault: its correlation id is longer"},
		} {
			r.exec("INSERT INTO t (" + tc.columns + ") VALUES (" + tc.values + ")")
			if got := r.outcome(relay); !strings.Contains(got, tc.want) {
				t.Errorf("%s, with (%s) = (%s):\n got: %s\nwant: %s", payload, tc.columns, tc.values, got, tc.want)
			}
		}
	}
}

func TestEachColumnInTheTypesThatORMsGiveIt(t *testing.T) {
	t.Parallel()
	const uuid = "0198a8f0-7c1e-7d3a-9a55-3f1f2b6c4d5e"
	r := newRigIn(t, testenv.EncodedDatabase(t, "UTF8"), everySetting("payload"), // an extension is its database's
		`CREATE EXTENSION citext; CREATE TYPE word AS ENUM ('evt.b', 'text/plain', 'krizaka.events')`)
	for _, tc := range []struct{ column, kinds, value, want string }{
		{"id", "uuid, varchar(36), char(36), citext", uuid, "id=" + uuid},
		{"id", "smallint, int, bigint, numeric(20), decimal", "7", ".public.t:7;"},
		{"message_id", "uuid, varchar(36), char(40), citext", uuid, "id=" + uuid + ";"},
		{"exchange", "varchar(255), char(20), citext, word", "krizaka.events", "exchange=krizaka.events;"},
		{"routing_key", "varchar(255), char(20), citext, word", "evt.b", "key=evt.b;"},
		{"payload", "varchar(255), char(20), citext, json, jsonb, bytea", `{"a": 1}`, `body={"a": 1};`},
		{"payload", "varchar(255), bytea", "", "body=;"},
		{"headers", "varchar(255), char(20), json, jsonb", `{"n": 1}`, "n=1;"},
		{"headers", "json, jsonb", "[]", "n=<nil>;"},
		{"created_at", "timestamptz(3), timestamp(6), timestamp(0)", "2022-06-15 12:00:00", "at=2022-06-1"},
		{"next_attempt_at", "timestamptz(3), timestamp(6), timestamp(0)", "2022-06-15 12:00:00", "id=key;"},
		{"attempts", "smallint, bigint", "3", "id=key;"},
		{"ttl", "int, bigint, numeric(12), float8, varchar(9)", "60000", "ttl=60000;"},
		{"ttl", "interval", "1 minute", "ttl=60000;"},
		{"kind", "varchar(255), char(20), word", "text/plain", "type=text/plain;"},
		{"rank", "smallint, bigint, numeric(5,2), float4, varchar(3)", "5", "priority=5;"},
		{"cause", "uuid, varchar(36), char(40)", uuid, "property=" + uuid + ";"},
		{"cause", "bigint", "7", "property=7;"},
	} {
		for kind := range strings.SplitSeq(tc.kinds, ", ") {
			r.exec(fmt.Sprintf("DROP TABLE IF EXISTS t; %s; ALTER TABLE t ALTER %s DROP DEFAULT, ALTER %[2]s TYPE %s USING NULL; INSERT INTO t (%[2]s) VALUES ('%[4]s')",
				everyColumn, tc.column, kind, tc.value))
			r.pool.Reset()
			if got := r.outcome(r.relay()); !strings.Contains(got, tc.want) {
				t.Errorf("%s %s:\n got: %s\nwant: %s", tc.column, kind, got, tc.want)
			}
		}
	}
}

func TestNullAndEmptyInTheColumnsOfStatusAndOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, order-by: cause, columns: {published-at: null, sequence: rank, status: {column: kind, pending: new, published: sent}}}]}`,
		everyColumn+`; INSERT INTO t (id, payload, kind, cause, rank) VALUES
			('a', 'last', 'new', '', NULL), ('b', 'second', 'new', '', '2'), ('c', 'first', 'new', '', '1'), ('d', 'null', NULL, '', '0'), ('e', 'empty', '', '', '0')`)
	relay := r.relay()
	if got := bodies(r.drain(relay)); got != "first second last" {
		t.Errorf("published %s", got)
	}
	r.exec(`UPDATE t SET next_attempt_at = '2001-01-01'`)
	_, err := relay.source.Purge(t.Context())
	r.must(err)
	r.want("d e", "SELECT id FROM t ORDER BY id")
}

func TestATypeThatCannotBeReadIsRefusedWithAWayOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, everySetting("payload"), everyColumn+"; ALTER TABLE t ALTER created_at DROP DEFAULT, ALTER created_at TYPE bigint USING 0")
	if _, err := r.open(r.options); !strings.Contains(fmt.Sprint(err), "convert it with an expression") {
		t.Errorf("got %v", err)
	}
}

func TestARowThatOnlySeemsPublishedIsNotLostInSilence(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	r.exec(`INSERT INTO outbox (message_id, routing_key, payload, published_at)
		VALUES ('year-1', 'evt.a', '1', '0001-01-01Z'), ('epoch', 'evt.a', '1', 'epoch'), ('old', 'evt.a', '1', '2001-01-01')`)
	_, err := r.relay().source.Purge(t.Context())
	r.must(err)
	r.want("epoch year-1", "SELECT message_id FROM outbox ORDER BY 1")

	r.exec(`ALTER TABLE outbox ALTER published_at SET DEFAULT now()`)
	if got := r.warnings(r.mapping()); !strings.Contains(got, "published_at DROP DEFAULT") {
		t.Errorf("got %q", got)
	}
	r.must(pgwrite.For(r.mapping()).Write(t.Context(), r.pool, []outbox.Event{{ID: "written", Type: "evt.a", Body: []byte("1")}}))
	r.want("written", "SELECT message_id FROM outbox WHERE published_at IS NULL")

	r.exec(`DELETE FROM outbox; ALTER TABLE outbox ALTER published_at SET NOT NULL`)
	if _, err := r.open(r.options); !strings.Contains(fmt.Sprint(err), "published_at DROP NOT NULL") {
		t.Errorf("got %v", err)
	}
}

func TestAColumnThatChangesTypeUnderARunningRelayIsStillReadRightly(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, columns: {published-at: null, `+bareSettings+`}}]}`, `CREATE TABLE t (id int PRIMARY KEY, `+bareColumns+`)`)
	relay := r.relay()
	r.exec(`ALTER TABLE t ALTER id TYPE bigint, DROP payload, ADD payload bytea; INSERT INTO t (id, payload) VALUES (5000000000, '{"a": 1}')`)
	if got := r.outcome(relay); !strings.Contains(got, `body={"a": 1};`) {
		t.Errorf("got %s", got)
	}
}

func TestACreationTimeWithNoZoneIsNoticed(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		"created_at":                    "column created_at has no time zone",
		"coalesce(created_at, 'epoch')": "columns.created-at has no time zone",
		"created_at AT TIME ZONE 'UTC'": "",
	} {
		r := newRig(t, `{tables: [{name: t, columns: {published-at: null, message-id: null, created-at: "`+value+`"}}]}`,
			everyColumn+`; ALTER TABLE t ALTER created_at TYPE timestamp(3); CREATE INDEX ON t (next_attempt_at)`)
		if got := r.warnings(r.mapping()); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q", value, got)
		}
	}
}

func TestAnOrderMayNotReadWhatKzhostWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, order-by: cause, columns: {published-at: null, sequence: "coalesce(t.next_attempt_at, created_at)"}}]}`, everyColumn)
	if _, err := r.open(r.options); !strings.Contains(fmt.Sprint(err), "cannot read a column that kzhost writes") {
		t.Errorf("got %v", err)
	}
}

// listed returns the key, routing key and reason of each row that an inspector's method shows.
func (r *rig) listed(list func(*pgtable.Inspector, outbox.Visitor) error) (in *pgtable.Inspector, keys []string, text string) {
	r.t.Helper()
	in, err := pgtable.NewInspector(r.t.Context(), r.pool, r.cfg, r.options.Table)
	r.must(err)
	r.must(list(in, func(e outbox.Entry, _ *message.Message) error {
		keys, text = append(keys, e.Key), text+e.RoutingKey+": "+e.LastError+"\n"
		return nil
	}))
	return in, keys, text
}

func (r *rig) failed(in *pgtable.Inspector, visit outbox.Visitor) error {
	return in.Failed(r.t.Context(), visit)
}

func TestARowsCauseShowsFromItsFirstFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	r.exec(`INSERT INTO outbox (routing_key, payload, next_attempt_at) VALUES ('evt-typo', '1', now()), ('evt.later', '2', now() + '1 day')`)
	relay := r.relay()
	var log strings.Builder
	relay.Log = slog.New(slog.NewTextHandler(&log, nil))
	r.drain(relay)
	_, _, got := r.listed(func(in *pgtable.Inspector, visit outbox.Visitor) error { return in.BackingOff(t.Context(), visit) })
	if got != "evt-typo: no queue is bound for its routing key\n" || !strings.Contains(log.String(), "routing_key=evt-typo") {
		t.Errorf("listed %q, and logged %s", got, &log)
	}
	r.exec(`UPDATE outbox SET routing_key = 'evt.a', next_attempt_at = now()`)
	r.drain(relay)
	r.want("0", "SELECT count(kzhost_error) FROM outbox")
}

func TestARowThatCannotBeReadCanStillBeListedAndDropped(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{max-attempts: 1, tables: [{name: t, columns: {published-at: null, routing-key: "'unbound.' || 6 / rank::int"}}]}`,
		everyColumn+`; INSERT INTO t (id, rank) VALUES ('a', '1'), ('b', '0'), ('c', '3')`)
	r.drain(r.relay())
	in, keys, got := r.listed(r.failed)
	if len(keys) != 3 || !strings.Contains(got, "unbound.6: no queue") || !strings.Contains(got, "unbound.2: no queue") || !strings.Contains(got, "22012") {
		t.Errorf("listed %q:\n%s", keys, got)
	}
	_, err := in.Drop(t.Context(), keys)
	r.must(err)
	r.want("0", "SELECT count(*) FROM t")
}

func TestARowThatCannotBeReadHidesNoOtherFromASearch(t *testing.T) {
	t.Parallel()
	const fails = "|| left((6 / rank::int)::text, 0)"
	for _, setting := range []string{"payload: payload", "headers: headers", "message-id: message_id", "correlation-id: cause"} {
		r := newRig(t, `{tables: [{name: t, columns: {published-at: null, `+strings.Replace(setting, ": ", `: "`, 1)+fails+`"}}]}`,
			everyColumn+`; INSERT INTO t (id, message_id, routing_key, rank, payload, headers)
				SELECT n, 'm' || n, 'evt.' || n, sign(n % 700), json_build_object('n', n % 1000), json_build_object('kz-correlation-id', 'c' || n % 1000)
				FROM generate_series(1, 2001) AS n`)
		find := func(id string) func(*pgtable.Inspector, outbox.Visitor) error {
			return func(in *pgtable.Inspector, visit outbox.Visitor) error { return in.Find(t.Context(), id, visit) }
		}
		search := func(source message.Source, name, value string) func(*pgtable.Inspector, outbox.Visitor) error {
			return func(in *pgtable.Inspector, visit outbox.Visitor) error {
				return in.Search(t.Context(), message.Field{Source: source, Name: name}, value, visit)
			}
		}
		for i, tc := range []struct {
			list func(*pgtable.Inspector, outbox.Visitor) error
			want string
		}{
			{find("m2001"), "2001"},
			{search(message.FromBody, "/n", "1"), "1 1001 2001"},
			{search(message.FromHeader, message.HeaderCorrelationID, "c1"), "1 1001 2001"},
			{search(message.FromRoutingKey, "", "evt.1400"), "1400"}, // itself one that cannot be read
		} {
			if _, keys, _ := r.listed(tc.list); strings.Join(slices.Sorted(slices.Values(keys)), " ") != tc.want {
				t.Errorf("%s, search %d: found %q, want %s", setting, i, keys, tc.want)
			}
		}
	}
}

func TestADefaultOfNullIsNoDefault(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	r.exec(`ALTER TABLE outbox DROP published_at, ADD published_at timestamptz(0) DEFAULT NULL`) // as Doctrine writes it
	if got := r.warnings(r.mapping()); strings.Contains(got, "DROP DEFAULT") {
		t.Errorf("got %q", got)
	}
}
