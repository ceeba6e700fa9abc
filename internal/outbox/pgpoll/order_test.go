package pgpoll

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/outbox"
)

const orderedTable = `{batch-size: %d, max-attempts: 2, tables: [{name: outbox, order-by: account}]}`

// fillOrdered inserts rows 1 to n, each with its number as its payload, and due in the reverse order.
func (r *rig) fillOrdered(n int, account string) {
	r.t.Helper()
	r.exec(`INSERT INTO outbox (account, routing_key, payload, next_attempt_at)
		SELECT ` + account + `, 'evt.' || coalesce((` + account + `)::text, 'none'), to_jsonb(n), now() - n * interval '1 ms'
		FROM generate_series(1, ` + strconv.Itoa(n) + `) n`)
}

func wantInOrder(t *testing.T, messages []amqp.Delivery) {
	t.Helper()
	last := map[string]int{}
	for _, m := range messages {
		n, _ := strconv.Atoi(string(m.Body))
		if n <= last[m.RoutingKey] && m.RoutingKey != "evt.none" {
			t.Fatalf("%s: %d came after %d", m.RoutingKey, n, last[m.RoutingKey])
		}
		last[m.RoutingKey] = n
	}
}

func TestEachKeyKeepsItsOrderAmongSeveralRelays(t *testing.T) {
	t.Parallel()
	r := newRig(t, fmt.Sprintf(orderedTable, 20), "")
	const rows = 500
	r.fillOrdered(rows, "CASE WHEN n % 3 = 0 THEN 0 WHEN n % 7 <> 0 THEN n % 50 END")
	r.exec(`UPDATE outbox SET headers = jsonb_build_object('large', repeat('x', 5000)) WHERE sequence % 5 = 0`)
	relays := []*testRelay{r.relay(), r.relay(), r.relay()}
	for _, relay := range relays {
		defer r.run(relay)()
	}
	r.await("all are published", func() bool { return relays[0].Published()+relays[1].Published()+relays[2].Published() >= rows })
	wantInOrder(t, r.take(rows))
}

func TestAWaitingRowBlocksItsKeyAndNoOther(t *testing.T) {
	t.Parallel()
	for name, behind := range map[string]int{"in one batch": 3, "over many batches": 60} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fmt.Sprintf(orderedTable, 20), "")
			for _, account := range []string{"'delayed'", "'faulty'", "'locked'"} {
				r.fillOrdered(behind, account)
			}
			r.exec(`UPDATE outbox SET next_attempt_at = now() + '1 day' WHERE account = 'delayed' AND payload = '2';
				UPDATE outbox SET exchange = 'nowhere' WHERE account = 'faulty' AND payload = '2';
				CREATE FUNCTION longer() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.next_attempt_at := now() + '1 day'; RETURN NEW; END$$;
				CREATE TRIGGER longer BEFORE UPDATE ON outbox FOR EACH ROW WHEN (NEW.attempts = 1 AND OLD.attempts = 0) EXECUTE FUNCTION longer();
				INSERT INTO outbox (account, routing_key, payload) VALUES ('other', 'evt.other', '1'), (NULL, 'evt.none', '1')`)
			application, err := r.pool.Pool.Begin(t.Context())
			r.must(err)
			_, err = application.Exec(t.Context(), `SELECT FROM outbox WHERE account = 'locked' AND payload = '2' FOR UPDATE`)
			r.must(err)

			relay := r.relay()
			if got := bodies(r.drain(relay)); got != "1 1 1 1 1" {
				t.Errorf("published %s", got)
			}

			// The faulty row now fails, which frees its key.
			r.must(application.Rollback(t.Context()))
			r.exec(`UPDATE outbox SET next_attempt_at = now() WHERE payload = '2'`)
			wantInOrder(t, r.drain(relay))
			r.want("faulty2", "SELECT account || payload FROM outbox WHERE published_at IS NULL")
		})
	}
}

func TestAKeyIsReachedPastAnyNumberOfBlockedOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t, fmt.Sprintf(orderedTable, 2), "")
	r.fillOrdered(200, "n % 100")
	r.exec(`UPDATE outbox SET next_attempt_at = now() + '1 day' WHERE sequence <= 100;
		INSERT INTO outbox (account, routing_key, payload) VALUES ('last', 'evt.last', '1')`)
	relay := r.relay()
	defer r.run(relay)()
	r.await("the last key is published", func() bool { return relay.Published() == 1 })
}

func TestPickingReadsLittleOfALongKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, fmt.Sprintf(orderedTable, 100), "")
	r.exec(`CREATE INDEX ON outbox (sequence); ANALYZE outbox`)
	r.fillOrdered(30_000, "CASE WHEN n < 29900 THEN 'blocked' ELSE 'hot' END")
	r.exec(`UPDATE outbox SET next_attempt_at = now() + '1 day' WHERE sequence = 1;
		INSERT INTO outbox (routing_key, payload, next_attempt_at) SELECT 'evt.none', '1', now() + '1 day' FROM generate_series(1, 3000)`)
	relay := r.relay()
	for _, statistics := range []string{"", "ANALYZE outbox"} {
		r.exec(statistics)
		tx, err := r.pool.Begin(t.Context())
		r.must(err)
		read := func() (n int) {
			r.must(tx.Send(t.Context(), func(b *pgx.Batch) {
				b.Queue(`SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 'outbox'::regclass`).
					QueryRow(func(row pgx.Row) error { return row.Scan(&n) })
			}))
			return n
		}
		before := read()
		rows, err := relay.source.lockInOrder(t.Context(), tx, outbox.Request{Limit: 100})
		r.must(err)
		if n := read() - before; len(rows) != maxRun || n > 300 {
			t.Errorf("it read %d rows to lock %d", n, len(rows))
		}
		tx.End(t.Context())
	}
}

// BenchmarkRelay drains a backlog of b.N rows.
func BenchmarkRelay(b *testing.B) {
	for _, keys := range []int{0, 1, 100, 1000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			table := `{tables: [{name: outbox, order-by: account}]}`
			if keys == 0 {
				table = `{tables: [{name: outbox}]}`
			}
			r := newRig(b, table, "")
			r.exec(`ALTER TABLE outbox ADD IF NOT EXISTS account text`)
			r.exec(`INSERT INTO outbox (account, routing_key, payload) SELECT n % $2, 'evt.a', to_jsonb(repeat('x', 250)) FROM generate_series(1, $1) n`,
				b.N, max(keys, 1))
			relay := r.relay()
			b.ResetTimer()
			defer r.run(relay)()
			r.await("all are published", func() bool { return relay.Published() == int64(b.N) })
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
