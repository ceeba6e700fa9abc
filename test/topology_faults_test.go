//go:build faults

package test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/testenv"
)

// migrateUntil starts a migration and returns as a step begins. The function that
// it returns sends a signal and, unless that is SIGSTOP, waits for all the output.
func (w *world) migrateUntil(step string) (end func(syscall.Signal) string) {
	w.t.Helper()
	cmd := w.command(w.t.Context(), "command", "topology", "migrate", ordersQueue)
	stderr, err := cmd.StderrPipe()
	must(w.t, err)
	must(w.t, cmd.Start())
	lines := bufio.NewScanner(stderr)
	var output strings.Builder
	for lines.Text() != ordersQueue+": "+step {
		if !lines.Scan() {
			w.t.Fatalf("it ended before %s: %v\n%s", step, cmd.Wait(), &output)
		}
		output.WriteString(lines.Text() + "\n")
	}
	return func(signal syscall.Signal) string {
		_ = cmd.Process.Signal(signal) // it may have ended
		if signal == syscall.SIGSTOP {
			return ""
		}
		for lines.Scan() {
			output.WriteString(lines.Text() + "\n")
		}
		return fmt.Sprint(&output, cmd.Wait())
	}
}

func TestMigrationKilledAtAnyStepLosesNothing(t *testing.T) {
	t.Parallel()
	for _, step := range []string{
		"setting up a detour", "diverting publishers", "unbinding the old queue", "moving its messages aside",
		"replacing the queue", "moving its messages back", "binding the queue", "removing the detour",
	} {
		t.Run(step, func(t *testing.T) {
			w := migrationWorld(t, "{type: classic, dead-letter: {type: quorum}, bind: [evt.order.placed, evt.unlisted]}", "")
			w.migrationBacklog(3000, amqp.Publishing{})
			stop := w.migrationTraffic(eventsExchange, "evt.unlisted")

			end := w.migrateUntil(step)
			switch step { // these are killed with messages in hand
			case "moving its messages aside":
				eventually(t, "some have moved", func() bool { return w.depth("kzhost.backlog.orders") > 0 })
			case "moving its messages back":
				eventually(t, "some have moved", func() bool { return w.depth(ordersQueue) > 0 })
			}
			end(syscall.SIGKILL)
			w.mustRun("topology", "migrate", ordersQueue)
			w.migrationTake(3000, stop(), 500)
			w.migrateTo("bind: [evt.order.placed, evt.unlisted]")
			w.wantMigrated()
		})
	}
}

func TestMigrationKilledWithNoQueueKeepsHostsAwayUntilItIsFinished(t *testing.T) {
	t.Parallel()
	for name, redeclared := range map[string]bool{"gone": false, "declared again as it was": true} {
		t.Run(name, func(t *testing.T) {
			w := migrationWorld(t, migrationClassic, "")
			w.migrationBacklog(100, amqp.Publishing{})
			stop := w.migrationTraffic(eventsExchange, orderPlaced)
			w.migrateUntil("replacing the queue")(syscall.SIGKILL)
			must(t, w.withChannel(deleteQueue(ordersQueue)))
			if redeclared {
				w.declareQueue(ordersQueue, nil)
			}

			if r := w.run("run"); r.code != 1 || !strings.Contains(r.stderr, "is being migrated") {
				t.Errorf("a host: exit %d, %s", r.code, r.stderr)
			}
			if r := w.run("topology", "plan"); r.code != 1 || !strings.Contains(r.stdout, "migrating  queue orders") {
				t.Errorf("plan: exit %d, %s", r.code, r.stdout)
			}
			w.mustRun("topology", "migrate", ordersQueue)
			w.migrationTake(100, stop(), 0)
			w.wantMigrated()
		})
	}
}

func TestMigrationInterruptedMakesNoDuplicateAndAdmitsNoRival(t *testing.T) {
	w := migrationWorld(t, "", "arguments: {x-max-length: 1000000}") // quorum to quorum
	w.migrationBacklog(5000, amqp.Publishing{})
	stop := w.migrationTraffic(eventsExchange, orderPlaced)
	end := w.migrateUntil("moving its messages aside")
	eventually(t, "some have moved", func() bool { return w.depth("kzhost.backlog.orders") > 0 })
	if out := end(syscall.SIGINT); !strings.Contains(out, "again to finish") {
		t.Errorf("got %s", out)
	}

	end = w.migrateUntil("setting up a detour")
	end(syscall.SIGSTOP)
	w.wantMigrationRefused("another migration")
	end(syscall.SIGCONT)
	w.migrationTake(5000, stop(), 0)
	w.wantMigrated()
}

func TestMigrationPutsAllBackWhenItMeetsDirectPublishers(t *testing.T) {
	w := migrationWorld(t, migrationClassic, "")
	w.migrationBacklog(100, amqp.Publishing{})
	stop := w.migrationTraffic("", ordersQueue)
	w.wantMigrationRefused("add --direct-publishers-stopped")
	w.wantMigrationRefused("messages keep reaching it", "--direct-publishers-stopped")
	sent := stop()
	w.migrateTo(migrationClassic)
	w.wantMigrated()

	w.migrateTo("")
	w.mustRun("topology", "migrate", ordersQueue, "--direct-publishers-stopped")
	w.migrationTake(100, sent, 0)
}

func TestMigrationWaitsForMessagesThatAClientHolds(t *testing.T) {
	w := migrationWorld(t, migrationClassic, "")
	w.migrationBacklog(1, amqp.Publishing{})
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		_, _, err := ch.Get(ordersQueue, false)
		w.wantMigrationRefused("unacked")
		return err
	}))
	w.migrationTake(1, 0, 0)
}

// Only the management plugin then knows of the messages, and its count of a quorum queue lags.
func TestMigrationWaitsForHeldMessagesThoughTheQueueIsSlowToCountItsConsumers(t *testing.T) {
	w := migrationWorld(t, "", migrationClassic)
	w.configure("broker: {url: '"+slowLeaders().before(t, w.brokerURL)+"', management-url: '"+testenv.ManagementURL(t)+"'}", migrationClassic)
	w.migrationBacklog(200, amqp.Publishing{})
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		holdAsAStoppingHost(t, ch, 200)
		w.wantMigrationRefused("unacked (200)")
		return nil
	}))
	w.migrationTake(200, 0, 0)
}

func TestMigrationNeverOverfillsTheNewQueue(t *testing.T) {
	w := migrationWorld(t, migrationClassic, "arguments: {x-max-length: 150}")
	w.migrationBacklog(100, amqp.Publishing{})
	end := w.migrateUntil("moving its messages aside")
	end(syscall.SIGSTOP)
	stop := w.migrationTraffic(eventsExchange, orderPlaced)
	eventually(t, "too many have arrived", func() bool { return w.depth("kzhost.arrivals.orders") > 50 })
	if out := end(syscall.SIGCONT); !strings.Contains(out, "no room for more than 150") {
		t.Fatalf("got %s", out)
	}
	w.migrateTo("")
	w.mustRun("topology", "migrate", ordersQueue)
	w.migrationTake(100, stop(), 0)
}

func TestMigrationKeepsTheOrderOfAnOrderedQueue(t *testing.T) {
	w := migrationWorld(t, "", "order-by: routing-key")
	stop := w.migrationTraffic(eventsExchange, orderPlaced)
	w.wantMigrationRefused("pause them")
	sent := stop()
	w.mustRun("topology", "migrate", ordersQueue)
	for i, d := range w.migrationTake(0, sent, 0) {
		if string(d.Body) != fmt.Sprint("live-", i) {
			t.Fatalf("message %d is %s", i, d.Body)
		}
	}
}

func TestMigrationOfADelayQueueDropsNoMessageThatExpires(t *testing.T) {
	w := migrationWorld(t, migrationClassic, "")
	end := w.migrateUntil("moving its messages aside")
	end(syscall.SIGSTOP)
	w.migrationBacklog(20, amqp.Publishing{Expiration: "100"})
	end(syscall.SIGCONT)
	for _, letter := range w.takeDeadLetters(ordersQueue, 20) {
		if letter.Headers["x-original-routingKey"] != orderPlaced || letter.Headers["x-first-death-queue"] != ordersQueue {
			t.Fatalf("got %v", letter.Headers)
		}
	}
}

func TestMigrationKeepsAParkedMessageWaiting(t *testing.T) {
	const slowRetry = "retry: {initial: 2h, max: 2h}"
	w := migrationWorld(t, "{type: classic, dead-letter: {type: quorum}, "+slowRetry+"}", "{type: classic, dead-letter: {type: quorum}, "+slowRetry+"}")
	w.hook.answer(func(call) int { return http.StatusInternalServerError })
	h := w.start()
	w.migrationBacklog(1, amqp.Publishing{})
	h.awaitMessages(1, "parked")
	h.stop()

	w.migrateTo(slowRetry)
	w.mustRun("topology", "migrate", ordersQueue)
	w.start().awaitMessages(1, "parked")
	if calls, waiting := w.hook.callCount(), w.depth("orders.wait.1h"); calls != 1 || waiting != 1 {
		t.Errorf("%d calls, and %d waiting", calls, waiting)
	}
}

// A channel keeps state for each queue that it has published to, by name.
func TestMigrationBreaksNoChannelThatKnewTheOldQueue(t *testing.T) {
	t.Parallel()
	for from, to := range map[string]string{migrationClassic: "", "": migrationClassic} {
		t.Run("from "+from, func(t *testing.T) {
			w := migrationWorld(t, from, to)
			must(t, w.withChannel(func(ch *amqp.Channel) error {
				must(t, ch.Publish(eventsExchange, orderPlaced, false, false, amqp.Publishing{Body: []byte("before")}))
				w.mustRun("topology", "migrate", ordersQueue)
				must(t, ch.Publish(eventsExchange, orderPlaced, false, false, amqp.Publishing{Body: []byte("after")}))
				w.migrationTake(1, 1, 0)
				return nil
			}))
		})
	}
}

func TestMigrationLeavesALetterItsFirstExchange(t *testing.T) {
	const noKey = "arguments: {x-dead-letter-exchange: null, x-dead-letter-routing-key: null}"
	w := migrationWorld(t, "{type: classic, "+noKey+"}", "{type: classic, "+noKey+"}")
	w.hook.answer(func(call) int { return http.StatusBadRequest })
	w.publish("bad")
	w.migrateTo(noKey)
	w.mustRun("topology", "migrate", ordersQueue)
	w.start().awaitMessages(1, "dead-lettered")
	if got := w.takeDeadLetters(ordersQueue, 1)[0].Headers["x-original-exchange"]; got != eventsExchange {
		t.Errorf("its exchange is %v", got)
	}
}
