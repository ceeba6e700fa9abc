package test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const createSamples = `
	CREATE TABLE samples (
		id text, whole bigint, exact numeric, inexact float8, moment timestamptz,
		key uuid, bytes bytea, doc jsonb, words text, empty text, absent text)`

// tellerQueue takes the plugin's path, and more settings for its queue.
const tellerQueue = `
queues:
  - name: teller
    bind: [evt.job]
    wasm:
      path: %q
      sql:
        credit: {statement: "UPDATE wallets SET balance = balance + $2 WHERE id = $1", rows: 1}
        balance: SELECT balance FROM wallets WHERE id = $1
        insert: INSERT INTO samples VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
        select: SELECT whole, exact, inexact, moment, key, bytes, doc, words, empty, absent FROM samples WHERE id = $1
    %s
`

// newTellerWorld has testdata/plugins/teller and its tables. settings is a line of YAML for its queue.
func newTellerWorld(t *testing.T, s setup, settings string) *world {
	t.Helper()
	s.binary = fastBinary(t)
	s.config += fmt.Sprintf(tellerQueue, leanPlugin(t, "./testdata/plugins/teller"), settings)
	w := newWorld(t, s)
	w.exec(createWallets)
	w.exec(createSamples)
	return w
}

func transfer(id, from, to string, amount int64) amqp.Publishing {
	return job(id, "transfer", fmt.Sprintf(`{"from": %q, "to": %q, "amount": %d}`, from, to, amount))
}

// The first update keeps its lock until there has been a second, in another transaction.
const createMeeting = `
	CREATE SEQUENCE updates;
	CREATE FUNCTION meet() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM nextval('updates');
		WHILE (SELECT last_value FROM updates) < 2 LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN NULL;
	END $$;
	CREATE TRIGGER meet AFTER UPDATE ON wallets FOR EACH ROW EXECUTE FUNCTION meet()`

func TestDeadlockBetweenHostsSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	w := newTellerWorld(t, setup{}, "concurrency: 1\n    prefetch: 1") // each host gets one transfer
	w.exec(createMeeting)
	first, second := w.start(), w.start()
	w.publishRaw("evt.job", transfer("there", "w10", "w11", 100), transfer("back", "w11", "w10", 1))

	for _, h := range []*host{first, second} {
		h.awaitMessages(1, "done")
		if n := h.metric("kzhost_calls_total"); n != 1 {
			t.Errorf("%s made %d calls, want 1", h.name, n)
		}
	}
	if n := w.count(`SELECT last_value FROM updates`); n <= 4 {
		t.Errorf("only %d updates ran, so there was no deadlock", n)
	}
	w.wantBalances(map[string]int64{"w10": -99, "w11": 99})
}

func TestTypedValuesTravelExactly(t *testing.T) {
	t.Parallel()
	testTypedValues(t, setup{})
}

func testTypedValues(t *testing.T, s setup) {
	w := newTellerWorld(t, s, "")
	w.exec(`INSERT INTO samples VALUES ('wanted', 9223372036854775807, 12345678901234567890.000000000000000001, 0.30000000000000004,
		'2024-02-29 18:14:59.999999+00', '0af76519-16cd-43dd-8448-eb211c80319c', '\x00ff5c783431', '{"n": 9007199254740993}',
		'it''s "é", \ $1; --', '', NULL)`)
	w.start()
	w.publishRaw("evt.job", job("stored", "store", ""), job("copied", "copy", "wanted"))
	w.awaitDone("teller", "stored", "copied")

	const values = `SELECT (to_jsonb(samples) - 'id')::text FROM samples WHERE id = $1`
	for _, id := range []string{"stored", "copied"} {
		if got, want := w.column(values, id), w.column(values, "wanted"); !slices.Equal(got, want) {
			t.Errorf("the %s row is\n%s, want\n%s", id, got, want)
		}
	}
}

func TestQueryDuringADatabaseOutageSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	w := newTellerWorld(t, setup{}, "timeout: 2m")
	database := newLink(t, w.databaseURL)
	h := w.start("DATABASE_URL=" + database.url)
	w.publishRaw("evt.job", job("a", "watch", "w10"))
	eventually(t, "the plugin is querying", func() bool { return len(h.logged("watching")) > 0 })

	database.down()
	eventually(t, "the call ends", func() bool { return h.metric("kzhost_calls_total") > 0 })
	w.exec(`UPDATE wallets SET balance = 100 WHERE id = 'w10'`)
	database.up()

	w.awaitDone("teller", "a")
	h.wantNoFailedCall()
	w.wantBalances(map[string]int64{"w10": 100 + 1})
}
