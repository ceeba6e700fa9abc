package ingest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/schema"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/testenv"
)

// withOutbox returns a publisher whose table exists, and a connection of the application's.
func withOutbox(t *testing.T) (*Publisher, *pg.Pool) {
	t.Helper()
	t.Parallel()
	cfg := load(t, "producer: shop\nbroker: {url: 'amqp://127.0.0.1'}\ndatabase: {url: '"+testenv.Database(t)+"'}\noutbox: {tables: [{name: outbox}]}")
	_, err := schema.Databases(cfg)[0].Migrate(t.Context())
	must(t, err)
	app, err := schema.OpenDatabase(t.Context(), cfg)
	must(t, err)
	t.Cleanup(app.Close)
	p := NewPublisher(cfg)
	t.Cleanup(p.Close)
	return p, app
}

func TestABodyThatJSONBWouldTakeOverTheLimitIsRefused(t *testing.T) {
	p, _ := withOutbox(t)
	for items, refused := range map[int]bool{1000: true, 10: false} {
		body := `["` + strings.Repeat("x", message.MaxBody-2*items-100) + `"` + strings.Repeat(",1", items) + "]"
		_, err := p.Publish(t.Context(), Event{Type: "evt.a", Body: []byte(body)})
		if _, invalid := errors.AsType[*errkind.InvalidError](err); invalid != refused || invalid != (err != nil) {
			t.Errorf("with %d commas: %v", items, err)
		}
	}
}

func TestAnIDThatIsLockedIsWaitedForOnce(t *testing.T) {
	p, app := withOutbox(t)
	_, err := app.Exec(t.Context(), `ALTER TABLE outbox ADD waits text DEFAULT current_setting('lock_timeout')`)
	must(t, err)
	open, err := app.Pool.Begin(t.Context())
	must(t, err)
	defer func() { _ = open.Rollback(t.Context()) }()
	_, err = open.Exec(t.Context(), `SELECT kzhost_publish('evt.a', 1, '{}', message_id => '0')`)
	must(t, err)

	requests := make([]*request, 8)
	for i := range requests {
		requests[i] = &request{events: []Event{{ID: fmt.Sprint(i), Repeatable: true, Type: "evt.a", Body: []byte("1")}}}
	}
	for i, err := range p.write(requests) {
		if errors.Is(err, errkind.ErrUnavailable) != (i == 0) || (err != nil) != (i == 0) {
			t.Errorf("request %d: %v", i, err)
		}
	}
	var longest time.Duration
	must(t, open.QueryRow(t.Context(), `SELECT max(waits::interval) FROM outbox`).Scan(&longest))
	if longest > time.Second {
		t.Errorf("its parts would each wait %s", longest)
	}
}
