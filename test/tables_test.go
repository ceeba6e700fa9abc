package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/testenv"
)

func TestTablesExampleIsMendedAndRelayed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{unmigrated: true})
	sql, file := examples(t, "docs/tables.md", "sql", 2), examples(t, "docs/tables.md", "yaml", 1)[0]
	w.exec(sql[0])
	w.writeFile("kzhost.yaml", file)
	mending := w.mustRun("db", "sql")
	if !strings.Contains(strings.ReplaceAll(mending, "\n\n", "\n"), sql[1]) {
		t.Fatalf("db sql printed:\n%s", mending)
	}
	for statement := range strings.SplitSeq(mending, ";\n\n") {
		w.exec(statement)
	}
	if r := w.run("check", "--connect"); r.code != 0 || r.stderr != "" {
		t.Fatalf("check: %+v", r)
	}

	w.start("KZHOST_ADMIN_LISTEN=127.0.0.1:0", "KZHOST_LOG_FORMAT=json", "KZHOST_OUTBOX_MAX_ATTEMPTS=1")
	w.exec(`INSERT INTO "MailLog" (recipient, kind, body) VALUES ('a', 'not.bound', '1'), ('a', 'welcome', '{"id": 7}')`)
	w.awaitUserEvent("evt.mail.welcome")
	eventually(t, "each row has its last status", func() bool {
		return slices.Equal(w.column(`SELECT concat_ws(': ', state, last_error) FROM "MailLog" ORDER BY sequence`),
			[]string{"failed: no queue is bound for its routing key", "consumed"})
	})
}

func TestTablesKeepTheReasonOfEachBadRow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "outbox: {tables: [{name: outbox, columns: {last-error: why}}]}"})
	reasons := map[string]string{
		`exchange = 'nowhere'`:                                         "nowhere",
		`payload = to_jsonb(repeat('x', 17 << 20))`:                    "payload",
		`routing_key = repeat('é', 150)`:                               "routing key",
		`headers = jsonb_build_object('note', repeat('x', 200 << 10))`: "headers of",
		`headers = '[1, 2]'`:                                           "not a JSON object",
	}
	for change, reason := range reasons {
		w.insert(reason)
		w.exec(`UPDATE outbox SET `+change+` WHERE message_id = $1`, reason)
	}
	good := w.insert(numbered("good", 10)...)
	w.start()
	w.awaitHandled(good...)
	eventually(t, "each bad row has its reason", func() bool {
		return w.count(`SELECT count(*) FROM outbox WHERE strpos(why, message_id) > 0`) == len(reasons)
	})
	for _, id := range reasons {
		w.leavePending(id)
	}
}

func TestTablesInTwoDatabasesKeepTheirEventsApart(t *testing.T) {
	t.Parallel()
	const columns = "columns: {message-id: null}"
	otherURL := testenv.Database(t)
	w := newWorld(t, setup{unmigrated: true,
		config: fmt.Sprintf("outbox: {tables: [{name: outbox, database-url: %q, %s}, {name: outbox, %[2]s}]}", otherURL, columns)})
	if sql := w.mustRun("db", "sql", "--database", "2"); strings.Count(sql, "CREATE TABLE") != 1 || !strings.Contains(sql, "FUNCTION") {
		t.Errorf("the second database needs only its outbox and its function, not:\n%s", sql)
	}
	w.mustRun("db", "migrate")
	w.mustRun("publish", orderPlaced, `"published"`)
	if w.pendingRows() != 1 {
		t.Error("the event is not in the table of database.url")
	}

	other, err := pgx.Connect(t.Context(), otherURL)
	must(t, err)
	defer other.Close(t.Context())
	const numberRows = `TRUNCATE outbox; ALTER TABLE outbox DROP id, ADD id serial PRIMARY KEY;
		INSERT INTO outbox (routing_key, payload) VALUES ('evt.order.placed', '1')`
	w.exec(numberRows)
	_, err = other.Exec(t.Context(), numberRows)
	must(t, err)
	w.start().awaitMessages(2, "done")
}
