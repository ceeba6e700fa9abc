//go:build faults

package test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/devstack"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestDatabaseCrashRetriesCompletionsNotCalls(t *testing.T) {
	t.Parallel()
	database := testenv.StartPostgres(t, devstack.PostgresOptions{})
	w := newWorld(t, setup{database: database.URL(), queue: "timeout: 2m"})
	crashed := make(chan struct{})
	w.hook.answer(func(c call) int {
		if c.id == "finishes" {
			c.hold(crashed)
		} else if c.id == "outlasts" && c.nth == 1 {
			c.hold(nil)
		}
		return http.StatusOK
	})
	h := w.start()
	stop := w.flow()
	w.awaitTraffic()
	w.insert("finishes", "outlasts")
	w.hook.awaitCall("finishes", 1)
	w.hook.awaitCall("outlasts", 1)

	database.Kill()
	leasesEnd := time.Now().Add(lease)
	close(crashed)
	h.awaitUnready("database")
	unclaimed := w.publish(numbered("unclaimed", 20)...)
	w.publish("finishes") // a copy, which finds the lease lapsed when the database returns
	throughout(t, time.Until(leasesEnd)+2*time.Second, "the host is not ready", func() bool { return !h.ready() })
	w.wantCalls(0, unclaimed...)
	for _, c := range w.hook.calls() {
		if c.ended.IsZero() || c.ended.After(leasesEnd) {
			t.Errorf("the call for %q was open after its lease had ended", c.id)
		}
	}

	must(t, database.Start(t.Context()))
	w.db.Reset()
	within(t, resumption, "work resumes", func() bool { return h.ready() && w.hook.unhandled(unclaimed...) == 0 })
	w.awaitTraffic()
	w.awaitDone(ordersQueue, append(stop(), "finishes", "outlasts")...)
	h.awaitMessages(1, "duplicate")
	w.wantCalls(1, "finishes")
	w.wantNoAttemptSpent()
}

// No host can renew during an outage, so its end finds every lease lapsed.
func TestCopyDoesNotOvertakeACompletionAfterADatabaseCrash(t *testing.T) {
	t.Parallel()
	database := testenv.StartPostgres(t, devstack.PostgresOptions{})
	w := newWorld(t, setup{database: database.URL()})
	release := w.hook.holdFirstCalls(http.StatusOK, "a")
	path := newLink(t, w.databaseURL)
	first, second := w.startRivals("", "DATABASE_URL="+path.url)

	database.Kill()
	release()
	first.awaitUnready("database")
	throughout(t, lease, "the second host makes no call", func() bool { return w.hook.callCount() == 1 })

	// Either host may be the first to reconnect. This makes it the one with the copy.
	path.down()
	must(t, database.Start(t.Context()))
	w.db.Reset()
	throughout(t, 3*time.Second, "the copy waits for the first host to return", func() bool { return w.hook.callCount() == 1 })
	path.up()

	second.awaitMessages(1, "duplicate")
	w.wantCalls(1, "a")
}

func TestDatabaseBlackHoleIsNoticed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	database := newLink(t, w.databaseURL)
	h := w.start("DATABASE_URL=" + database.url)
	stop := w.flow()
	w.awaitTraffic()

	database.blackHole()
	h.awaitUnready("database")
	h.awaitUnready("not consuming")
	w.launch()
	w.awaitDone(ordersQueue, w.insert("for-the-other-host")...)
	database.up()
	within(t, resumption, "the host is ready again", h.ready)

	w.awaitDone(ordersQueue, stop()...)
	w.wantNoAttemptSpent()
}

func TestPromisesHoldThroughPgBouncer(t *testing.T) {
	t.Parallel()
	database := testenv.Database(t)
	w := newWorld(t, setup{
		database: database,
		config:   fmt.Sprintf("database: {url: %q}", testenv.StartPgBouncer(t, database).URL()),
	})
	finishSlow := make(chan struct{})
	w.hook.answer(func(c call) int {
		switch {
		case c.id == "poison", c.id == "retried" && c.nth == 1:
			return http.StatusInternalServerError
		case c.id == "interrupted" && c.nth == 1:
			c.hold(nil)
		case c.id == "slow":
			c.hold(finishSlow)
		}
		return http.StatusOK
	})
	victim := w.start()
	stop := w.flow()
	w.insert("interrupted")
	w.hook.awaitCall("interrupted", 1)
	w.start()
	w.start()
	w.awaitTraffic()
	victim.kill()

	w.begin("undone")(false)
	w.insert("poison", "retried", "slow")
	w.mustRun("publish", orderPlaced, "{}", "--id", "from-the-command-line")
	w.hook.awaitCall("slow", 1)
	w.publish("slow", "slow")
	throughout(t, lease+2*time.Second, "the slow call keeps its claim", func() bool { return len(w.hook.callsFor("slow")) == 1 })
	close(finishSlow)

	ids := stop()
	w.publish(ids[:200]...)
	w.awaitDone(ordersQueue, append(ids, "interrupted", "retried", "slow", "from-the-command-line")...)
	w.takeDeadLetters(ordersQueue, 1)
	w.wantCalls(5, "poison")
	w.wantCalls(1, "slow")
}

func TestRelayKeepsUpBesideAnOpenTransaction(t *testing.T) {
	t.Parallel()
	// A server of its own, since an open transaction keeps dead rows alive in every schema.
	database := testenv.StartPostgres(t, devstack.PostgresOptions{})
	w := newWorld(t, setup{database: database.URL(), binary: fastBinary(t)})
	w.start()
	end := w.begin("early")
	stop := w.flow()
	throughout(t, time.Minute, "the relay keeps up", w.keepsUp)

	end(true)
	w.awaitDone(ordersQueue, append(stop(), "early")...)
}

const seedPurge = `
	INSERT INTO outbox (id, routing_key, message_id, payload, created_at, next_attempt_at, published_at)
	SELECT lpad(to_hex(n), 32, '0')::uuid, 'evt.old', 'old-' || lpad(n::text, 7, '0'), '{}', at, at, at
	FROM generate_series(1, 2000000) AS n, LATERAL (SELECT now() - interval '30 days' + n * interval '1 ms') AS old (at);

	INSERT INTO outbox (routing_key, message_id, payload, created_at, next_attempt_at, published_at) VALUES
		('evt.old', 'kept-delayed', '{}', now() - interval '30 days', now() + interval '1 day', NULL),
		('evt.old', 'kept-failed',  '{}', now() - interval '30 days', 'infinity', NULL),
		('evt.old', 'kept-recent',  '{}', now() - interval '30 days', now() - interval '30 days', now() - interval '6 days');

	INSERT INTO processed_messages SELECT 'orders', 'old-' || n, now() - interval '30 days' FROM generate_series(1, 200000) AS n;
	INSERT INTO processed_messages VALUES
		('orders',       'kept-recent',  now() - interval '6 days'),
		('someone-else', 'kept-foreign', now() - interval '30 days');
	ANALYZE outbox, processed_messages;

	CREATE TABLE deletions (relation name, transaction bigint, at timestamptz, rows bigint);
	CREATE FUNCTION note_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO deletions SELECT TG_TABLE_NAME, txid_current(), clock_timestamp(), count(*) FROM gone;
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER DELETE ON outbox REFERENCING OLD TABLE AS gone EXECUTE FUNCTION note_deletion();
	CREATE TRIGGER note AFTER DELETE ON processed_messages REFERENCING OLD TABLE AS gone EXECUTE FUNCTION note_deletion()`

// Not parallel: it takes all the CPU there is, and other tests have deadlines.
func TestLargePurgeIsBatchedAndSparesLiveRows(t *testing.T) {
	const due, largestBatch = 2_200_000, 50_000
	database := testenv.StartPostgres(t, devstack.PostgresOptions{})
	w := newWorld(t, setup{database: database.URL()})
	w.exec(seedPurge)

	w.start()
	stop := w.flow()
	awaitProgress(t, "the old rows are purged", func() int {
		if !w.keepsUp() {
			t.Fatal("the relay fell behind")
		}
		return due - w.count(`SELECT coalesce(sum(rows), 0) FROM deletions`)
	})
	w.awaitDone(ordersQueue, stop()...)

	if n := w.count(`SELECT sum(rows) FROM deletions GROUP BY transaction ORDER BY 1 DESC LIMIT 1`); n > largestBatch {
		t.Errorf("one transaction deleted %d rows", n)
	}
	if w.count(`
		SELECT count(*) FROM processed_messages, (SELECT min(at), max(at) FROM deletions WHERE relation = 'outbox') AS purge
		WHERE processed_at BETWEEN purge.min AND purge.max`) == 0 {
		t.Error("no event was handled while the purge ran")
	}
	for table, want := range map[string][]string{
		"outbox":             {"kept-delayed", "kept-failed", "kept-recent"},
		"processed_messages": {"kept-foreign", "kept-recent"},
	} {
		if got := w.column(`SELECT message_id FROM ` + table + ` WHERE message_id NOT LIKE 'flow%' ORDER BY 1 LIMIT 10`); !slices.Equal(got, want) {
			t.Errorf("%s is left with %q, want %q", table, got, want)
		}
	}
}
