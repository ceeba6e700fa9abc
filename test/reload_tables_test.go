package test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/kzhost/kzhost/internal/testenv"
)

// named returns a database's URL with an application name, by which its sessions can be found.
func named(t *testing.T, databaseURL string) (withName, name string) {
	t.Helper()
	parsed, err := url.Parse(databaseURL)
	must(t, err)
	name = uuid.NewString()
	parsed.RawQuery += "&application_name=" + name
	return parsed.String(), name
}

// refuses checks that `check --connect` and a reload both refuse the file, for that cause.
func (h *host) refuses(cause string) {
	t := h.w.t
	t.Helper()
	if r := h.w.run("check", "--connect"); r.code != 1 || !strings.Contains(r.stderr, cause) {
		t.Errorf("check does not say %q: %+v", cause, r)
	}
	logged := len(h.log.String())
	h.reload("failed")
	eventually(t, "the log says "+cause, func() bool { return strings.Contains(h.log.String()[logged:], cause) })
}

func TestReloadAndCheckRefuseAllThatAStartRefuses(t *testing.T) {
	t.Parallel()
	const table, onDone = "{name: numbered, columns: {message-id: null}}", "on-done: DELETE FROM notes"
	const running = "outbox: {tables: [{name: outbox}, " + table + "]}"
	w := newWorld(t, setup{config: running, queue: onDone})
	w.exec(`ALTER TABLE numbered DROP id, ADD id serial PRIMARY KEY; CREATE TABLE notes ()`)
	h := w.start()

	// Under another URL, the same table stands for a shard that has all its names.
	shardURL, _ := named(t, w.databaseURL)
	shard := fmt.Sprintf("{name: numbered, database-url: %q, columns: {message-id: null}}", shardURL)
	for _, tables := range []string{table + ", " + shard, shard + ", " + table} {
		w.configure("outbox: {tables: [{name: outbox}, "+tables+"]}", onDone)
		h.refuses("drop them as copies")
	}

	w.configure(running, onDone+"\norder-by: routing-key\nprefetch: 60000")
	h.refuses("exists with")

	w.configure(running, onDone)
	for _, name := range []string{"numbered", "notes", "kzhost_claims"} {
		w.exec("ALTER TABLE " + name + " RENAME TO away")
		h.refuses(name)
		w.exec("ALTER TABLE away RENAME TO " + name)
	}
	h.reload("applied")
	w.awaitHandled(w.insert("still")...)
}

func TestReloadTakesUpAnAlteredTable(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: "on-done: INSERT INTO seen VALUES ($1)"})
	w.exec(`ALTER TABLE outbox DROP kzhost_error; CREATE TABLE seen (id text)`)
	h := w.start()
	w.exec(`ALTER TABLE outbox ADD kzhost_error text; ALTER TABLE seen ALTER id TYPE bytea USING NULL`)
	h.reload("applied")
	w.awaitDone(ordersQueue, w.insert(`\x41`)...)
	if w.count(`SELECT length(id) FROM seen`) != 4 {
		t.Error("the statement's argument was sent as text")
	}
	w.exec(`INSERT INTO outbox (routing_key, payload) VALUES ('unbound', '1')`)
	eventually(t, "the row has its reason", func() bool { return w.count(`SELECT count(kzhost_error) FROM outbox`) == 1 })
}

func TestReloadGoesOnWithoutADatabaseThatIsAway(t *testing.T) {
	t.Parallel()
	shard := newLink(t, testenv.Database(t))
	tables := fmt.Sprintf("outbox: {tables: [{name: outbox}, {name: outbox, database-url: %q}]}\n", shard.url)
	w := newWorld(t, setup{config: tables})
	h := w.start()
	shard.down()
	w.configure(tables+refundsQueue, "")
	h.reload("applied")
	w.awaitDone("refunds", w.insertAs("evt.order.refunded", "refund")...)
	shard.up()
	h.awaitReady()
}

func TestReloadClosesThePoolOfAURLThatIsRotatedOrRefused(t *testing.T) {
	t.Parallel()
	w, shard := newWorld(t, setup{}), testenv.Database(t)
	configure := func(table string) (sessions func() int) {
		shardURL, name := named(t, shard)
		w.configure(fmt.Sprintf("outbox: {tables: [{name: outbox}, {name: %s, database-url: %q}]}", table, shardURL), "")
		return func() int { return w.count(`SELECT count(*) FROM pg_stat_activity WHERE application_name = $1`, name) }
	}
	first := configure("outbox")
	w.mustRun("db", "migrate")
	h := w.start()
	second := configure("outbox")
	h.reload("applied")
	refused := configure("absent")
	h.reload("failed")
	eventually(t, "only the URL in use has sessions", func() bool { return first() == 0 && refused() == 0 && second() > 0 })
	w.configure("", "")
}

func TestAMemoryStoreRemembersThroughAChangeOfItsSettings(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "dedup: {store: memory, retention: 1h}"})
	h := w.start()
	w.publish("once")
	h.awaitMessages(1, "done")
	w.configure("dedup: {store: memory, retention: 2h}", "")
	h.reload("applied")
	w.publish("once")
	h.awaitMessages(1, "duplicate")
	w.wantCalls(1, "once")
}
