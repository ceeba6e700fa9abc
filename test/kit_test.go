package test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kzhost/kzhost/internal/testenv"
)

func TestEventsInTheKitsTableAreHandledOnce(t *testing.T) {
	t.Parallel()
	testKitTable(t, 2000)
}

// insertKitEvents takes an id prefix, the first and last number, and COMMIT or ROLLBACK.
const insertKitEvents = `
	BEGIN;
	INSERT INTO outbox (id, exchange, routing_key, message_id, payload)
	SELECT gen_random_uuid(), 'krizaka.events', 'evt.order.placed', id, jsonb_build_object('order', id)
	FROM (SELECT '%s-' || generate_series(%d, %d) AS id) AS ids;
	%s;`

// testKitTable has psql sessions write events side by side into tables made from
// the kit's DDL, while one host feeds them to a webhook and to a plugin.
func testKitTable(t *testing.T, events int) {
	const sessions, perTransaction, pluginQueue = 8, 50, "ledger"
	w := newWorld(t, setup{
		binary:     fastBinary(t),
		config:     fmt.Sprintf("queues: [{name: %s, bind: [%s], wasm: %q}]", pluginQueue, orderPlaced, plugin(t, "orders")),
		unmigrated: true,
	})
	psqlPath := testenv.Psql(t)
	psql := func(script string) error {
		cmd := exec.CommandContext(t.Context(), psqlPath, "-Xq", "-v", "ON_ERROR_STOP=1", w.databaseURL)
		cmd.Stdin = strings.NewReader(script)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("psql: %w: %s", err, out)
		}
		return nil
	}
	must(t, psql(`\i testdata/kit.sql`))
	w.mustRun("db", "migrate")
	h := w.start()

	var ids []string
	var writers errgroup.Group
	for session := range sessions {
		prefix, each := fmt.Sprint("session", session), events/sessions
		script := fmt.Appendf(nil, insertKitEvents, "undone-"+prefix, 1, perTransaction, "ROLLBACK")
		for n := 0; n < each; n += perTransaction {
			script = fmt.Appendf(script, insertKitEvents, prefix, n+1, n+perTransaction, "COMMIT")
		}
		w.forbid(numbered("undone-"+prefix, perTransaction)...)
		ids = append(ids, numbered(prefix, each)...)
		writers.Go(func() error { return psql(string(script)) })
	}
	must(t, writers.Wait())
	w.expect(orderPlaced, ids...)

	h.awaitMessages(2*events, "done")
	w.awaitPublished()
	w.wantCalls(1, ids...)
	for _, c := range w.hook.calls() {
		var event struct{ Order string }
		if err := json.Unmarshal(c.body, &event); err != nil || event.Order != c.id {
			t.Fatalf("%q came with the body %q", c.id, c.body)
		}
	}
	for _, queue := range []string{ordersQueue, pluginQueue} {
		calls, done := h.metric("kzhost_calls_total", `queue="`+queue+`"`), w.done(queue, ids...)
		if calls != events || done != events {
			t.Errorf("%s: %d calls and %d done records for %d events", queue, calls, done, events)
		}
	}
}
