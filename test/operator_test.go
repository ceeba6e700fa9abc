package test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/ingest"
)

// operatorRound reads, replays or drops every letter, and calls inHand for each while the round has it.
func (w *world) operatorRound(action string, inHand func(id string)) (deadletter.Tally, error) {
	cfg := w.statusOperator().Config()
	dlq, all := deadletter.NewDLQ(cfg.Queues[0], broker.NewDialer(cfg.Broker)), deadletter.Search{}
	show := func(letters []*deadletter.Taken) []*deadletter.Taken {
		for _, l := range letters {
			inHand(l.ID)
		}
		return letters
	}
	approve := func(letters []*deadletter.Taken) ([]*deadletter.Taken, error) { return show(letters), nil }
	switch action {
	case "replay":
		return dlq.Replay(w.t.Context(), all, deadletter.Pace{}, approve)
	case "drop":
		return dlq.Drop(w.t.Context(), all, approve)
	}
	return dlq.Read(w.t.Context(), all, func(letters []*deadletter.Taken) error {
		show(letters)
		return nil
	})
}

func operatorUrgentLetter(id string) amqp.Publishing {
	letter := dlqKitLetter(id, "down")
	letter.Priority = 9
	return letter
}

func TestOperatorRoundSeesEveryOldLetterOnceWhileUrgentOnesArrive(t *testing.T) {
	w := dlqWorld(t, setup{})
	ids := w.dlqFill(12)
	old := slices.Clone(ids)
	var seen []string
	wantEachOnce := func(_ deadletter.Tally, err error) {
		t.Helper()
		must(t, err)
		// A new letter comes first, and is seen, only where quorum queues have priorities.
		seen = slices.DeleteFunc(seen, func(id string) bool { return !slices.Contains(old, id) })
		if slices.Sort(seen); !slices.Equal(seen, slices.Sorted(slices.Values(old))) {
			t.Errorf("saw %v, want %v", seen, old)
		}
		seen, old = nil, ids
	}
	wantEachOnce(w.operatorRound("read", func(id string) {
		if seen = append(seen, id); len(seen) <= 3 {
			ids = append(ids, "new-"+id)
			w.dlqPut(operatorUrgentLetter("new-" + id))
		}
	}))
	wantEachOnce(w.operatorRound("replay", func(id string) {
		seen = append(seen, id)
		w.dlqPut(operatorUrgentLetter(id)) // it dies again
	}))
	w.takeDeadLetters(ordersQueue, len(ids))
	w.start()
	w.awaitHandled(ids...)
}

func TestOperatorDropCountsOnlyWhatTheBrokerAcked(t *testing.T) {
	w := dlqWorld(t, setup{queue: "type: classic"})
	w.dlqFill(1)
	tally, err := w.operatorRound("drop", func(string) {
		must(t, w.withChannel(func(ch *amqp.Channel) error {
			_, err := ch.QueueDelete(ordersDLQ, false, false, false)
			return err
		}))
	})
	if err == nil || tally.Removed != 0 {
		t.Errorf("got %+v and %v", tally, err)
	}
	w.mustRun("topology", "apply")
}

func TestOperatorReplayPushesNothingOutOfALimitedQueue(t *testing.T) {
	for limit, fits := range map[string]int{"x-max-length: 10": 5, "x-max-length-bytes: 100": 1} {
		t.Run(limit, func(t *testing.T) {
			w := dlqWorld(t, setup{queue: "arguments: {" + limit + "}"})
			ids := w.dlqFill(20)
			w.dlqSays(1, []string{"replay", "--all"}, "deletes the oldest")
			w.dlqWant(ids[fits:])
			w.start()
			w.awaitHandled(ids[:fits]...)
			w.dlqSays(0, []string{"replay", "--all"})
			w.awaitHandled(ids...)
		})
	}
}

func TestOperatorShowsTheVeryLetterThatHasNoID(t *testing.T) {
	w := dlqWorld(t, setup{config: "admin: {token: " + apiToken + "}"})
	first, second := dlqKitLetter("", "down"), dlqKitLetter("", "down")
	second.Body = []byte(`"the second"`)
	w.dlqPut(first, second)
	api := newAPIClient(w.start())
	var list struct{ Items []deadletter.Letter }
	must(t, json.Unmarshal([]byte(api.want(http.StatusOK, "GET /v1/dlq/list?queue=orders")), &list))
	api.want(http.StatusOK, "GET /v1/dlq/show?queue=orders&digest="+list.Items[1].Digest, "the second")
	w.takeDeadLetters(ordersQueue, 2)
}

func TestOperatorOfAHostUsesTheContractsThatTheHostLoaded(t *testing.T) {
	dir := t.TempDir()
	schema := filepath.Join(dir, orderPlaced+".v1.json")
	must(t, os.WriteFile(schema, []byte(`{"type": "object", "required": ["orderId"]}`), 0o600))
	w := dlqWorld(t, setup{config: "admin: {token: " + apiToken + "}\ncontracts: {dir: " + dir + "}"})
	api := newAPIClient(w.start())
	must(t, os.WriteFile(schema, []byte(`{"half`), 0o600))
	if answer := api.send(http.StatusUnprocessableEntity, "POST /v1/events/"+orderPlaced, "{}"); !strings.Contains(answer, "orderId") {
		t.Error(answer)
	}
}

func TestOperatorHoldsAnEventUntilItsFlushEnds(t *testing.T) {
	w := dlqWorld(t, setup{})
	w.exec(`CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM go_on) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NULL; END $$;
		CREATE TABLE go_on (); CREATE TRIGGER stall BEFORE INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION stall()`)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	released := make(chan struct{}, 2)
	_, err := w.statusPublisher().PublishAndRelease(gone, func() { released <- struct{}{} }, ingest.Event{Type: orderPlaced, Body: []byte("{}")})
	if err == nil || len(released) > 0 {
		t.Errorf("released %d times while in flight, with %v", len(released), err)
	}
	w.exec(`INSERT INTO go_on DEFAULT VALUES`)
	eventually(t, "it is released", func() bool { return len(released) == 1 })
}
