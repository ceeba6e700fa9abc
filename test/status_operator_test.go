package test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/ingest"
	"github.com/kzhost/kzhost/internal/ops"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestDropSparesARowThatWasRevivedMeanwhile(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.exec(`INSERT INTO outbox (routing_key, payload, next_attempt_at) SELECT 'k', '{}', 'infinity' FROM generate_series(1, 1500)`)
	afterFirstBatch := func(int, int) { w.exec(`UPDATE outbox SET next_attempt_at = now()`) }
	done, err := w.statusOperator().DropFailedRows(t.Context(), ops.RowSelection{All: true}, afterFirstBatch)
	if left := w.pendingRows(); err != nil || done != (ops.RowsChanged{Matched: 1500, Changed: 1000}) || left != 500 {
		t.Errorf("got %+v, %v, with %d rows left", done, err, left)
	}
}

// statusPublishAtOnce publishes each event from a goroutine of its own.
func statusPublishAtOnce(t *testing.T, publisher *ingest.Publisher, events []ingest.Event) []error {
	t.Helper()
	errs := make([]error, len(events))
	var callers sync.WaitGroup
	for i, e := range events {
		callers.Go(func() {
			var ids []string
			if ids, errs[i] = publisher.Publish(t.Context(), e); (errs[i] == nil) != slices.Equal(ids, []string{e.ID}) {
				t.Errorf("%s: got the ids %q and %v", e.ID, ids, errs[i])
			}
		})
	}
	callers.Wait()
	return errs
}

func TestConcurrentPublishersShareCommitsAndFailAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	events := make([]ingest.Event, 400)
	for i := range events {
		events[i] = ingest.Event{ID: fmt.Sprint(i % 300), Type: orderPlaced, Body: []byte(`{}`)}
	}
	events[150].Body = []byte(`{"only jsonb refuses": "\u0000"}`)
	for i, err := range statusPublishAtOnce(t, w.statusPublisher(), events) {
		if _, invalid := errors.AsType[*errkind.InvalidError](err); invalid != (i == 150) || invalid != (err != nil) {
			t.Errorf("event %d: %v", i, err)
		}
	}
	if rows, commits := w.pendingRows(), w.count(`SELECT count(DISTINCT xmin::text) FROM outbox`); rows != 299 || commits > 150 {
		t.Errorf("%d rows in %d commits", rows, commits)
	}
}

func TestPublishersWithNoOutboxFailAloneAndOutliveTheConnection(t *testing.T) {
	t.Parallel()
	broker := newLink(t, testenv.Broker(t))
	w := newWorld(t, setup{broker: broker.url, config: "outbox: {tables: []}"})
	w.declare()
	publisher := w.statusPublisher()
	events := make([]ingest.Event, 50)
	for i := range events {
		events[i] = ingest.Event{ID: fmt.Sprint(i), Type: orderPlaced, Body: []byte(`{}`)}
	}
	events[20].Type = "evt.unwanted"
	for i, err := range statusPublishAtOnce(t, publisher, events) {
		if errors.Is(err, errkind.ErrNotSetUp) != (i == 20) || (err != nil) != (i == 20) {
			t.Errorf("event %d: %v", i, err)
		}
	}
	broker.down()
	if _, err := publisher.Publish(t.Context(), events[0]); !errors.Is(err, errkind.ErrUnavailable) {
		t.Errorf("with no broker: %v", err)
	}
	broker.up()
	eventually(t, "publishing works again", func() bool {
		_, err := publisher.Publish(t.Context(), events[0])
		return err == nil
	})
	if n := w.depth(ordersQueue); n != 50 {
		t.Errorf("%d messages arrived", n)
	}
}

func TestPublishRefusesABadEventAtOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, orderPlaced+".v1.json"), []byte(`{"type": "object", "required": ["order"]}`), 0o600))
	w := newWorld(t, setup{config: "contracts: {dir: " + dir + "}"})
	publisher := w.statusPublisher()
	good := ingest.Event{Type: orderPlaced, Body: []byte(`{"order": 1}`)}
	for want, spoil := range map[string]func(*ingest.Event){
		"body contract":   func(e *ingest.Event) { e.Body = []byte(`{}`) },
		"body invalid":    func(e *ingest.Event) { e.Body = []byte(`{"order"`) },
		"body too-long":   func(e *ingest.Event) { e.Body = make([]byte, 16*mebibyte+1) },
		"type required":   func(e *ingest.Event) { e.Type = "" },
		"id invalid":      func(e *ingest.Event) { e.ID = "a\x00" },
		"id too-long":     func(e *ingest.Event) { e.ID = string(make([]byte, 256)) },
		"version invalid": func(e *ingest.Event) { e.Version = -1 },
		"delay invalid":   func(e *ingest.Event) { e.Delay = -1 },
	} {
		bad := good
		spoil(&bad)
		_, err := publisher.Publish(t.Context(), good, bad)
		if invalid, ok := errors.AsType[*errkind.InvalidError](err); !ok || invalid.Field+" "+invalid.Code != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	ids, err := publisher.Publish(t.Context(), good, ingest.Event{Type: orderPlaced, Version: 2, Body: []byte(`{}`)})
	if written := w.column(`SELECT message_id FROM outbox ORDER BY 1`); err != nil || len(ids) != 2 || !slices.Equal(ids, written) {
		t.Errorf("got %q and %v, and wrote %q", ids, err, written)
	}
}
