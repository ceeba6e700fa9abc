package test

import (
	"strings"
	"testing"
)

func TestEachViewShowsARowsCauseLongBeforeItFails(t *testing.T) {
	t.Parallel()
	const cause = "no queue is bound"
	w := newWorld(t, setup{config: apiConfig})
	h := w.start()
	w.exec(`INSERT INTO outbox (message_id, routing_key, payload) VALUES ('typo', 'evt.ordr.placed', '{}')`)
	eventually(t, "the row has been tried", func() bool { return w.attempts("typo") > 0 })
	for _, command := range [][]string{{"outbox", "list"}, {"trace", "typo"}} {
		if got := w.mustRun(command...); !strings.Contains(got, cause) {
			t.Errorf("%s printed:\n%s", command, got)
		}
	}
	tab := openConsole(h)
	tab.click("header", "Failed rows")
	tab.see("main", "Backing off", "evt.ordr.placed", cause)
}
