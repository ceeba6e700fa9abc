package audit_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEachMessageIsOneRowUnlessSkipped(t *testing.T) {
	t.Parallel()
	h := startHost(t, "audit.rs")

	h.kzhost("publish", "evt.order.paid", `{"order":7}`, "--id", "paid", "--version", "3")
	h.awaitDone("paid")
	h.kzhost("publish", "evt.order.paid", `{"copy":true}`, "--id", "paid")
	h.kzhost("publish", "evt.cache.warmed", `{}`, "--id", "skipped")
	h.send("evt.cache.warmed.v2", "bare", "", nil)
	h.send("evt.other", "enveloped", "\x00\xff\\x41", amqp.Table{
		"kz-type": "evt.user.renamed", "kz-version": "4", "kz-correlation-id": "request-9",
		"kz-producer": "o'brien", "kz-occurred-at": "2020-01-02T04:04:05.25+01:00",
	})
	h.send("evt.odd", "garbled", "a", amqp.Table{"kz-producer": "a\x00b\xff", "kz-occurred-at": "2020-02-30T00:00:00Z"})
	h.send("evt.odd", "vague", "b", amqp.Table{"kz-producer": "", "kz-occurred-at": "yesterday"})
	h.awaitDone("skipped", "bare", "enveloped", "garbled", "vague")
	h.stop()

	rows, _ := h.db.Query(t.Context(), `
		SELECT format('%s %s %s %L %L %L [%s]', message_id, type, version, correlation_id, producer,
			CASE WHEN occurred_at > now() - interval '1 hour' THEN 'recent' ELSE (occurred_at AT TIME ZONE 'UTC')::text END,
			encode(body, 'hex'))
		FROM audit_trail ORDER BY message_id`)
	got, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(t, err)
	want := []string{
		"bare evt.cache.warmed.v2 2 NULL NULL NULL []",
		"enveloped evt.user.renamed 4 'request-9' 'o''brien' '2020-01-02 03:04:05.25' [00ff5c783431]",
		"garbled evt.odd 1 NULL 'a\uFFFDb\uFFFD' NULL [61]",
		"paid evt.order.paid 3 'paid' 'audit' 'recent' [7b226f72646572223a377d]",
		"vague evt.odd 1 NULL '' NULL [62]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the trail is\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestPanicMessageReachesTheDeadLetter(t *testing.T) {
	t.Parallel()
	h := startHost(t, "testdata/panics.rs", "KZHOST_RETRY_MAX_ATTEMPTS=1")

	h.kzhost("publish", "evt.order.paid", "{}", "--version", "3")

	var letter amqp.Delivery
	h.await("a dead letter", func() (found bool) {
		var err error
		letter, found, err = h.channel.Get(queue+".dlq", true)
		must(t, err)
		return found
	})
	if reason, _ := letter.Headers["x-exception-message"].(string); !strings.Contains(reason, "no ink for version 3") {
		t.Errorf("the reason is %q, want the panic's message", reason)
	}
}
