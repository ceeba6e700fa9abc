package test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func passwordOf(t *testing.T, serverURL string) string {
	t.Helper()
	u, err := url.Parse(serverURL)
	must(t, err)
	password, _ := u.User.Password()
	return password
}

func TestLogHoldsNoBodyPasswordOrSecret(t *testing.T) {
	t.Parallel()
	const card, token, apiKey = "card-4111111111111111", "token-in-the-query", "key-in-a-header"
	secret := base64.StdEncoding.EncodeToString([]byte("the signing key of this webhook"))
	w := newWorld(t, setup{
		binary: fastBinary(t),
		config: fmt.Sprintf("log: {level: debug}\nqueues: [{name: jobs, bind: [evt.job], wasm: %q, retry: {max-attempts: 1}}]", unrulyPlugin(t)),
		queue:  briefRetry + fmt.Sprintf(`webhook: {url: "${WEBHOOK_URL}?token=%s", secret: whsec_%s, headers: {X-Api-Key: %s}}`, token, secret, apiKey),
	})
	verifier, err := standardwebhooks.NewWebhook("whsec_" + secret)
	must(t, err)
	w.hook.answer(func(c call) int {
		if err := verifier.Verify(c.body, c.header); err != nil {
			t.Errorf("the signature of %q: %v", c.id, err)
		}
		if c.id != "poison" {
			return http.StatusOK
		}
		return c.reply(http.StatusUnprocessableEntity, "application/problem+json", `{"detail": `+string(c.body)+`}`)
	})
	ids := w.insert(numbered("order", 20)...)
	w.insert("poison", "bad-headers")
	w.insertAs("evt.unwanted", "unroutable")
	w.exec(`UPDATE outbox SET payload = to_jsonb($1::text), headers = CASE message_id WHEN 'bad-headers' THEN to_jsonb($1::text) ELSE '{}' END`, card)

	w.hook.down()
	h := w.start()
	w.publishRaw("evt.job", job("panics", "panic", card), job("fails", "fail", card))
	eventually(t, "the target is paused", h.paused)
	w.hook.up()
	w.awaitHandled(ids...)
	w.takeDeadLetters(ordersQueue, 1)
	w.takeDeadLetters("jobs", 2)
	_, metrics := h.get("/metrics")
	h.stop()
	w.leavePending("bad-headers")

	for _, event := range []string{"handler paused", "row not published", "dead-lettered"} {
		if len(h.logged(event)) == 0 {
			t.Errorf("the log says nothing of %q", event)
		}
	}
	for _, private := range []string{card, token, apiKey, secret, passwordOf(t, w.brokerURL), passwordOf(t, w.databaseURL)} {
		if private != "" && strings.Contains(h.log.String()+metrics, private) {
			t.Errorf("%q is in the log or the metrics", private)
		}
	}
}
