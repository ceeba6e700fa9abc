package test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var judgeInFull = flag.Bool("judge.full", false, "judge failures under default settings, at ten times the size and duration")

// layout is one way to run a handler. Every trial of how failures are judged runs in each.
type layout struct {
	plugin, ordered bool
	hosts           int
}

// layouts gains the rest with the build tag "faults".
var layouts = []layout{{hosts: 1}}

// court is a world of one layout.
type court struct {
	*world
	layout
}

// inEachLayout runs a trial. Unless -judge.full is set, the schedule and the timeout are a tenth of the defaults.
func inEachLayout(t *testing.T, queue string, trial func(c court)) {
	t.Parallel()
	for _, s := range layouts {
		t.Run(fmt.Sprintf("plugin=%t,ordered=%t,hosts=%d", s.plugin, s.ordered, s.hosts), func(t *testing.T) {
			t.Parallel()
			trial(s.open(t, queue))
		})
	}
}

func (s layout) open(t *testing.T, queue string) court {
	if !*judgeInFull {
		queue += briefRetry
	}
	if s.plugin {
		queue += fmt.Sprintf("wasm: {path: %q, allow-hosts: [127.0.0.1], config: {url: '${WEBHOOK_URL}'}}\n", plugin(t, "forward"))
	}
	if s.ordered {
		queue += orderedQueue
	}
	return court{newWorld(t, setup{binary: fastBinary(t), queue: queue}), s}
}

// scaled returns a tenth of a size or a duration, unless -judge.full is set.
func scaled[T int | time.Duration](full T) T {
	if *judgeInFull {
		return full
	}
	return full / 10
}

func scaledTimeout() string { return fmt.Sprintf("timeout: %v\n", scaled(20*time.Second)) }

func (c court) startHosts() {
	for range c.layout.hosts {
		c.start()
	}
}

// total sums a metric over the hosts.
func (c court) total(name string) (n int) {
	for _, h := range c.world.hosts {
		n += h.metric(name)
	}
	return n
}

// settled waits until each id is handled or dead, and returns the number of the dead.
func (c court) settled(ids ...string) int {
	c.t.Helper()
	awaitProgress(c.t, "all are handled or dead", func() int { return c.hook.unhandled(ids...) - c.depth(ordersDLQ) })
	return len(c.takeDeadLetters(ordersQueue, c.depth(ordersDLQ)))
}

// mend ends an outage, which may have cost three messages for each host that has served the queue.
func (c court) mend(ids []string) {
	c.t.Helper()
	answerAll(http.StatusOK)(c.hook)
	began, handful := time.Now(), 3*c.layout.hosts
	if c.ordered {
		handful = 3
	}
	dead := c.settled(ids...)
	c.t.Logf("%d of %d died; the rest were handled %v after the mend", dead, len(ids), time.Since(began).Round(time.Millisecond))
	if dead > handful || *judgeInFull && time.Since(began) > 30*time.Second {
		c.t.Errorf("want %d dead at most, and the rest within 30 s", handful)
	}
	if c.ordered && dead == 0 {
		c.wantOrder(ids)
	}
}

// keepSending sends a healthy message at that interval until the condition holds, and returns when each was sent.
func (w *world) keepSending(gap time.Duration, what string, left func() int) map[string]time.Time {
	w.t.Helper()
	sent := map[string]time.Time{}
	for deadline := time.Now().Add(scaled(20*time.Minute) + patience); left() > 0; time.Sleep(gap) {
		if time.Now().After(deadline) {
			w.t.Fatalf("waited in vain until %s: %d are left", what, left())
		}
		id := fmt.Sprint("later-", len(sent))
		sent[id] = time.Now()
		w.publishInOrder(id)
	}
	return sent
}

const backlogKeys = 100

func (c court) sendBacklog() []string {
	return c.publishInOrder(inTurns(backlogKeys, 1, scaled(5000)/backlogKeys)...)
}

func TestAFlukeInAnOutageCondemnsNoMessage(t *testing.T) {
	inEachLayout(t, "", func(c court) {
		var tried atomic.Int64
		var fluke atomic.Bool
		c.hook.answer(func(call call) int {
			if call.nth == 1 {
				tried.Add(1)
			}
			if fluke.Swap(false) {
				return http.StatusOK
			}
			return http.StatusInternalServerError
		})
		c.startHosts()
		ids := c.sendBacklog()
		awaitProgress(c.t, "each was tried once", func() int {
			if c.ordered {
				return backlogKeys - int(tried.Load())
			}
			return len(ids) - int(tried.Load())
		})
		fluke.Store(true)
		eventually(c.t, "a call succeeds", func() bool { return c.hook.unhandled(ids...) < len(ids) })
		time.Sleep(scaled(time.Minute))
		eventually(c.t, "the handler is paused again", func() bool { return c.total("kzhost_target_paused") > 0 })
		failing := c.total("kzhost_target_failure_share") // rounded down
		c.mend(ids)
		if mended := c.total("kzhost_target_failure_share"); failing == 0 || c.layout.hosts == 1 && mended != 0 {
			c.t.Errorf("the failure share was %d, and is now %d", failing, mended)
		}
	})
}

func TestAPartialOutageCondemnsNoMessage(t *testing.T) {
	t.Parallel()
	for _, fault := range []struct{ status, percent int }{{500, 99}, {500, 90}, {500, 50}, {503, 90}, {503, 50}} {
		t.Run(fmt.Sprintf("%d to %d%%", fault.status, fault.percent), func(t *testing.T) {
			inEachLayout(t, "", func(c court) {
				c.hook.answer(func(call) int {
					if rand.IntN(100) < fault.percent {
						return fault.status
					}
					return http.StatusOK
				})
				c.startHosts()
				ids := c.sendBacklog()
				time.Sleep(scaled(time.Minute))
				c.mend(ids)
			})
		})
	}
}

func TestAnOutageOnThinTrafficCostsAHandful(t *testing.T) {
	t.Parallel()
	for _, gap := range []time.Duration{3 * time.Second, 10 * time.Second} {
		t.Run(gap.String(), func(t *testing.T) {
			inEachLayout(t, "", func(c court) {
				answerAll(http.StatusInternalServerError)(c.hook)
				c.startHosts()
				ids := inTurns(2, 1, int(45*time.Second/gap)+c.layout.hosts)
				for _, id := range ids {
					c.publishInOrder(id)
					time.Sleep(scaled(gap))
				}
				c.mend(ids)
			})
		})
	}
}

func TestASlowHandlerIsNotOverloaded(t *testing.T) {
	inEachLayout(t, scaledTimeout(), func(c court) {
		workers, takes := make(chan struct{}, 4), scaled(3*time.Second)
		c.hook.answer(func(call) int {
			workers <- struct{}{}
			time.Sleep(takes) // even if the host has hung up
			<-workers
			return http.StatusOK
		})
		c.startHosts()
		began := time.Now()
		ids := c.publishInOrder(numbered("order", max(scaled(300), 150))...)
		eventually(c.t, "the limit has risen, and is below concurrency", func() bool {
			limit := c.total("kzhost_target_concurrency_limit")
			return c.hook.callCount() > len(ids)/5 && limit >= 4 && limit < 32
		})
		dead := c.settled(ids...)
		least := time.Duration(len(ids)) * takes / 4
		c.t.Logf("%d died; %d executions for %d messages, in %.2f times the least", dead, c.hook.callCount(), len(ids), time.Since(began).Seconds()/least.Seconds())
		if dead > 0 || c.hook.callCount() >= len(ids)*12/10 || *judgeInFull && time.Since(began) > least*12/10 {
			c.t.Error("want none dead, under 1.2 executions each, and 1.2 times the least at most")
		}
	})
}

func TestMessagesThatHangLeaveRoomForOthersAndDie(t *testing.T) {
	settings, hanging := "", 100
	if !*judgeInFull {
		settings, hanging = "concurrency: 8\n", 16
	}
	inEachLayout(t, settings+scaledTimeout(), func(c court) {
		var mu sync.Mutex
		var firstTriesEnded time.Time
		c.hook.answer(func(call call) int {
			if strings.HasPrefix(call.id, "poison") {
				call.hold(nil)
				mu.Lock()
				defer mu.Unlock()
				if call.nth == 1 {
					firstTriesEnded = time.Now()
				}
			}
			return http.StatusOK
		})
		c.startHosts()
		began := time.Now()
		poison := c.publishInOrder(numbered("poison", hanging)...)
		sent := c.keepSending(scaled(time.Second), "those that hang are dead", func() int { return len(poison) - c.depth(ordersDLQ) })
		c.takeDeadLetters(ordersQueue, len(poison))

		mu.Lock()
		defer mu.Unlock()
		var waits []time.Duration
		for _, call := range c.hook.calls() {
			if sent[call.id].After(firstTriesEnded) {
				waits = append(waits, call.began.Sub(sent[call.id]))
			}
		}
		slices.Sort(waits)
		usual, longest := waits[len(waits)*3/4], waits[len(waits)-1]
		c.t.Logf("first tries took %v; then three in four waited under %v, and all under %v; all were dead after %v",
			firstTriesEnded.Sub(began), usual, longest, time.Since(began))
		if usual > scaled(20*time.Second)/4 || *judgeInFull && (longest > time.Second || time.Since(began) > 20*time.Minute) {
			c.t.Error("healthy messages waited for retries that hang, or those took too long to die")
		}
	})
}

func TestPoisonAmongHealthyMessagesGetsItsAttempts(t *testing.T) {
	inEachLayout(t, "", func(c court) {
		c.hook.failPoison(http.StatusInternalServerError)
		all, healthy, poison := oneInTwenty(scaled(20_000))
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		c.startHosts()
		c.publishInOrder(all...)
		c.awaitHandled(healthy...)
		c.keepSending(scaled(time.Second), "the poison is dead", func() int { return len(poison) - c.depth(ordersDLQ) })
		c.takeDeadLetters(ordersQueue, len(poison))
		c.wantCalls(1, healthy...)

		tries := map[string]int{}
		for _, call := range c.hook.calls() {
			tries[call.id]++
		}
		var calls []int
		for _, id := range poison {
			calls = append(calls, tries[id])
		}
		slices.Sort(calls)
		least, usual, most := calls[0], calls[len(calls)/2], calls[len(calls)-1]
		c.t.Logf("poison died after %d to %d calls, and %d as a rule", least, most, usual)
		if least < 5 || usual > 7 {
			c.t.Error("want five, or a few more")
		}
	})
}

func TestCallsResumeInTheOrderOfTheQueue(t *testing.T) {
	// One at a time, so that the webhook sees the calls in the order in which they began.
	inEachLayout(t, "concurrency: 1\nprefetch: 1024\n", func(c court) {
		c.hook.down()
		c.startHosts()
		payments := c.publishInOrder(inTurns(30, 1, 1)...)
		time.Sleep(scaled(30 * time.Second))
		ids := slices.Concat(payments, c.publishInOrder(inTurns(30, 2, 2)...))
		time.Sleep(scaled(10 * time.Second))
		eventually(c.t, "the hosts have all", func() bool { return c.total("messaging_client_consumed_messages_total") >= len(ids) })
		c.hook.up()
		c.awaitHandled(ids...)
		c.wantNoAttemptSpent()
		if c.ordered {
			c.wantOrder(ids)
			return
		}
		places := map[string][]int{}
		for _, call := range c.hook.calls() {
			places[call.host] = append(places[call.host], slices.Index(ids, call.id))
		}
		for host, places := range places {
			if c.plugin {
				places = places[1:] // what it could not reach may depend on the message, so it is probed with others too
			}
			if !slices.IsSorted(places) {
				c.t.Errorf("%s called in the order %v", host, places)
			}
		}
	})
}
