package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// tour puts the service through five scenes. Each figure that it prints comes
// from the database, the webhook's own calls or kzhost's metrics.
type tour struct {
	service    *service
	metricsURL string
	mailDown   atomic.Bool // for one mail
	firstEvent string

	mu    sync.Mutex
	calls map[string]int // of the webhook, by event id
}

func (t *tour) run(ctx context.Context) error {
	for i, scene := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"A committed event reaches the plugin and the webhook", t.commit},
		{"A rolled-back event never arrives", t.rollBack},
		{"A duplicate is dropped", t.duplicate},
		{"A call that fails is retried", t.retry},
		{"A poison message goes to the dead-letter queue", t.poison},
	} {
		fmt.Printf("\n%d. %s\n", i+1, scene.title)
		if err := scene.play(ctx); err != nil {
			return fmt.Errorf("scene %d: %w", i+1, err)
		}
		select {
		case <-time.After(time.Second): // time to read
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	fmt.Printf(yourTurn, os.Getenv("AMQP_URL"), os.Getenv("DATABASE_URL"), t.metricsURL)
	return nil
}

const yourTurn = `
Your turn. Paste this into a second terminal, in the same folder:

export AMQP_URL='%s'
export DATABASE_URL='%s'
bin/kzhost publish evt.user.registered '{"name": "You", "email": "you@example.com"}'

Or publish as a service does, from any SQL client:

psql "$DATABASE_URL" -c "SELECT kzhost_publish('evt.user.registered', 1, jsonb_build_object('name', 'Me', 'email', 'me@example.com'))"

The set-up is in kzhost.yaml, and the metrics are at %s. Ctrl-C stops everything.

`

func (t *tour) commit(ctx context.Context) (err error) {
	t.firstEvent, err = t.signUp(ctx, user{"Ada", "ada@example.com"}, "done")
	if err == nil {
		say("Both queues have handled it.")
	}
	return err
}

func (t *tour) rollBack(ctx context.Context) error {
	lost, err := t.service.signUp(ctx, user{"Eve", "ada@example.com"})
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return errors.Join(errors.New("the database did not refuse a second user with Ada's address"), err)
	}
	say("Eve signs up with Ada's address. Event %s is written, then the transaction rolls back:", lost)
	say("  %s", refusal.Message)

	// Once a later event has come through, an earlier one would have too.
	if _, err := t.signUp(ctx, user{"Grace", "grace@example.com"}, "done"); err != nil {
		return err
	}
	var rows int
	if err := t.service.db.QueryRow(ctx, `SELECT count(*) FROM outbox WHERE message_id = $1`, lost).Scan(&rows); err != nil {
		return err
	}
	say("Grace's later event has arrived. For Eve's, outbox rows: %d; webhook calls: %d.", rows, t.callsFor(lost))
	return nil
}

func (t *tour) duplicate(ctx context.Context) error {
	err := t.until(ctx, "duplicate", func() error {
		say("Ada's outbox row is set back to unpublished, as a crash just after publishing would leave it.")
		_, err := t.service.db.Exec(ctx, `UPDATE outbox SET published_at = NULL WHERE message_id = $1`, t.firstEvent)
		return err
	})
	if err == nil {
		say("It was published again, and both queues dropped the copy. Webhook calls for it, in all: %d.", t.callsFor(t.firstEvent))
	}
	return err
}

func (t *tour) retry(ctx context.Context) error {
	say("The mail server goes down for a moment.")
	t.mailDown.Store(true)
	began := time.Now()
	id, err := t.signUp(ctx, user{"Linus", "linus@example.com"}, "done")
	if err == nil {
		say("Done after %d webhook calls and %.1f s.", t.callsFor(id), time.Since(began).Seconds())
	}
	return err
}

func (t *tour) poison(ctx context.Context) error {
	if _, err := t.signUp(ctx, user{"Mallory", "not-an-address"}, "dead-lettered"); err != nil {
		return err
	}
	say("Both handlers rejected it for good, so each queue's DLQ keeps it, with the reason:")
	fmt.Printf("\n$ bin/kzhost dlq list %s\n", pluginQueue)
	list := exec.CommandContext(ctx, "bin/kzhost", "dlq", "list", pluginQueue)
	list.Stdout, list.Stderr = os.Stdout, os.Stderr
	return list.Run()
}

// signUp signs u up, and waits until both queues have settled the event with that result.
func (t *tour) signUp(ctx context.Context, u user, result string) (eventID string, err error) {
	err = t.until(ctx, result, func() error {
		say("%s signs up as %s.", u.Name, u.Email)
		eventID, err = t.service.signUp(ctx, u)
		return err
	})
	return eventID, err
}

// mail stands in for a mail server.
func (t *tour) mail(string) error {
	if t.mailDown.Swap(false) {
		return errors.New("the mail server is down")
	}
	return nil
}

func say(format string, args ...any) { fmt.Printf("   "+format+"\n", args...) }
