package test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/testenv"
)

// A session keeps the database's settings as they were when it began, as one on a demoted server stays there.
func TestWorkResumesAfterAReadOnlySpell(t *testing.T) {
	t.Parallel()
	database := testenv.EncodedDatabase(t, "UTF8")
	// The test's own pool may open a session during the spell, and must still write.
	w := newWorld(t, setup{database: database + "&default_transaction_read_only=off", queue: "on-done: SELECT"})
	hostURL, name := named(t, database)
	h := w.start("DATABASE_URL=" + hostURL)
	w.awaitHandled(w.insert("before")...)
	parsed, err := url.Parse(database)
	must(t, err)
	alter := "ALTER DATABASE " + strings.TrimPrefix(parsed.Path, "/")

	w.exec(alter + " SET default_transaction_read_only = on")
	w.exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1`, name)
	ids := append(w.insert(numbered("row", 20)...), w.publish(numbered("message", 20)...)...)
	h.awaitUnready("25006")
	w.exec(alter + " RESET default_transaction_read_only")

	w.awaitDone(ordersQueue, ids...)
	h.awaitReady()
	w.wantNoAttemptSpent()
}
