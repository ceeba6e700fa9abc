//go:build faults

package test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/devstack"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestTLSReachesBothServersAndTrustsNoStranger(t *testing.T) {
	t.Parallel()
	ours, stranger := testenv.Certificates(t), testenv.Certificates(t)
	broker := privateBroker(t, devstack.RabbitMQOptions{TLS: ours, RequireClientCert: true})
	database := testenv.StartPostgres(t, devstack.PostgresOptions{TLS: ours})
	config := func(ca string) string {
		return fmt.Sprintf("broker: {url: %q, tls: {ca: %q, cert: %q, key: %q}}", broker.URL(), ca, ours.Cert, ours.Key)
	}
	w := newWorld(t, setup{
		broker:   broker.URL() + "?" + url.Values{"cacertfile": {ours.CA}, "certfile": {ours.Cert}, "keyfile": {ours.Key}}.Encode(),
		database: database.URL(),
		config:   config(ours.CA),
	})
	ids := w.insert(numbered("order", 100)...)

	h := w.launch("DATABASE_URL=" + strings.Replace(database.URL(), url.QueryEscape(ours.CA), url.QueryEscape(stranger.CA), 1))
	if code := h.wait(); code != 1 || !strings.Contains(h.log.String(), "certificate") {
		t.Errorf("with a database that it does not trust: exit %d, want 1 and a word on the certificate", code)
	}

	w.configure(config(stranger.CA), "")
	h = w.launch()
	eventually(t, "the log blames the broker's certificate", func() bool { return strings.Contains(h.log.String(), "certificate") })
	throughout(t, time.Second, "nothing is relayed", func() bool { return !h.ready() && w.pendingRows() == len(ids) })
	h.stop()

	w.configure(config(ours.CA), "")
	w.start()
	w.awaitDone(ordersQueue, ids...)
}
