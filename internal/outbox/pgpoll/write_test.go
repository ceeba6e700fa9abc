package pgpoll

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

func TestWhatIsWrittenToAMappedTableIsRelayed(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: '"Log"', columns: {id: '"Id"', routing-key: kind, payload: body, published-at: null,
    status: {column: state, pending: new, published: sent}, `+bareSettings+`}}]}`,
		`CREATE TYPE state AS ENUM ('new', 'sent'); CREATE TYPE kind AS ENUM ('evt.a', 'evt.a.v2');
		CREATE TABLE "Log" ("Id" text PRIMARY KEY, kind kind NOT NULL, body bytea NOT NULL, state state NOT NULL, attempts int, next_attempt_at timestamp)`)
	w, err := pgwrite.OpenWriter(t.Context(), r.pool, r.cfg)
	r.must(err)
	r.exec(w.FunctionSQL())
	for range 2 {
		r.must(w.Write(t.Context(), r.pool, []outbox.Event{{ID: "a", Repeatable: true, Type: "evt.a.v2", Version: 2, Body: []byte(`"\\é"`)}}))
		r.exec(`SELECT kzhost_publish('evt.a.v2', 2, '2', message_id => 'b')`)
	}
	messages := r.drain(r.relay())
	if got := bodies(messages); got != `"\\é" 2` || messages[0].MessageId != "a" || messages[1].Headers["kz-version"] != "2" {
		t.Errorf("got %+v", messages)
	}

	if err := w.Write(t.Context(), r.pool, []outbox.Event{{ID: "c", Type: "evt.a", Version: 2}}); !errors.Is(err, outbox.ErrNoVersion) {
		t.Errorf("a version with no place: %v", err)
	}
	if _, err := r.pool.Exec(t.Context(), `SELECT kzhost_publish('evt.a', 2, '2')`); err == nil || !strings.Contains(err.Error(), "no column for headers") {
		t.Errorf("a version with no place: %v", err)
	}
}

func TestARepeatedIDIsWrittenOnceWithoutAUniqueKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	r.exec(`ALTER TABLE outbox DROP CONSTRAINT outbox_message_id_key;
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NEW; END';
		CREATE TRIGGER slow AFTER INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION slow()`)
	w, err := pgwrite.OpenWriter(t.Context(), r.pool, r.cfg)
	r.must(err)
	var writers errgroup.Group
	for range 4 {
		e := outbox.Event{ID: "once", Repeatable: true, Type: "evt.a", Body: []byte("1")}
		writers.Go(func() error { return w.Write(t.Context(), r.pool, []outbox.Event{e, e}) })
	}
	r.must(writers.Wait())
	r.want("once", "SELECT message_id FROM outbox")
}

func TestAWriterSaysWhyItCannotWrite(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		settings, more, reason string
		emits                  bool
	}{
		{`routing-key: "'evt.' || id", `, "", "columns.routing-key is computed", false},
		{`payload: "to_json(id)", `, "", "columns.payload is computed", false},
		{"", ", tenant int NOT NULL", "column tenant is NOT NULL", false},
		{"", "", "no column can hold the message id", true},
	} {
		r := newRig(t, `{tables: [{name: t, columns: {published-at: null, `+tc.settings+bareSettings+`}}]}`,
			`CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, `+bareColumns+tc.more+`)`)
		w, err := pgwrite.OpenWriter(t.Context(), r.pool, r.cfg)
		if err == nil || !strings.Contains(err.Error(), tc.reason) || pg.IsOutage(err) || (w.CanEmit() == nil) != tc.emits {
			t.Errorf("want %q, got %v", tc.reason, err)
		}
		if tc.emits {
			r.must(w.Write(t.Context(), r.pool, []outbox.Event{{ID: outbox.NewID(), Type: "evt.a", Body: []byte("1")}}))
			r.want("1", "SELECT payload FROM t")
		}
	}
}
