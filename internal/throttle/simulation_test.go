package throttle

import (
	"container/heap"
	"math/rand/v2"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// simulation runs the model of each host on a fake clock, with all that surrounds it: a
// broker's queue, prefetch and wait queues, a consumer's waits, and a handler's workers.
type simulation struct {
	random *rand.Rand
	queue  config.Queue
	// answer returns the outcome of a call, and the time that it takes one of the workers.
	answer  func(*simMessage) (message.Outcome, time.Duration)
	workers []time.Time // when each is free; with none, no call waits

	began, now time.Time
	events     events
	hosts      []*simHost
	nextHost   int
	ready      []*simMessage
	messages   []*simMessage
	unsettled  int
	handled    []*simMessage // in the order in which their successful calls began
	timeouts   int
}

type simMessage struct {
	id            int
	poison        bool
	record        Record // as it was last parked
	calls         []time.Duration
	sent, settled time.Duration
	done, dead    bool
}

type simHost struct {
	model   model
	held    map[*Ticket]*simMessage
	waiting int // for a retry, in the process
	wakeAt  time.Time
	gone    bool
}

func defaultQueue() config.Queue {
	return config.Queue{
		Concurrency: 32, Prefetch: 1024, Pause: true, Timeout: 20 * time.Second,
		Retry: config.Retry{MaxAttempts: 5, Initial: 500 * time.Millisecond, Multiplier: 2, Max: 10 * time.Second},
	}
}

func newSimulation(seed uint64, q config.Queue, hosts int) *simulation {
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	s := &simulation{random: rand.New(rand.NewPCG(seed, 0)), queue: q, began: began, now: began}
	for range hosts {
		s.hosts = append(s.hosts, s.newHost())
	}
	return s
}

func (s *simulation) newHost() *simHost {
	h := &simHost{held: map[*Ticket]*simMessage{}}
	h.model = newModel(s.queue, func(t *Ticket, step Step) { s.take(h, t, step) })
	return h
}

func (s *simulation) elapsed() time.Duration { return s.now.Sub(s.began) }

// after schedules f. No two events are at the same instant.
func (s *simulation) after(d time.Duration, f func()) {
	s.events.made++
	heap.Push(&s.events, event{s.now.Add(d), s.events.made, f})
}

// run goes on until every message that has been scheduled is settled, or until the limit.
func (s *simulation) run(limit time.Duration) {
	for s.events.Len() > 0 && s.unsettled > 0 && s.events.list[0].at.Sub(s.began) <= limit {
		e := heap.Pop(&s.events).(event)
		if s.now = s.now.Add(1); e.at.After(s.now) {
			s.now = e.at
		}
		e.happen()
	}
}

// send schedules n messages, the first after the delay, and returns them.
func (s *simulation) send(n int, delay, gap time.Duration, poison func(i int) bool) []*simMessage {
	first := len(s.messages)
	for i := range n {
		m := &simMessage{id: len(s.messages), poison: poison(i)}
		s.messages = append(s.messages, m)
		s.unsettled++
		s.after(delay+time.Duration(i)*gap, func() {
			m.sent = s.elapsed()
			s.enqueue(m)
		})
	}
	return s.messages[first:]
}

func none(int) bool { return false }
func all(int) bool  { return true }

func (s *simulation) enqueue(m *simMessage) {
	s.ready = append(s.ready, m)
	s.after(0, s.deliver)
}

// deliver gives the first ready message to the next host that has room.
func (s *simulation) deliver() {
	for range s.hosts {
		s.nextHost = (s.nextHost + 1) % len(s.hosts)
		if h := s.hosts[s.nextHost]; len(s.ready) > 0 && len(h.held) < s.queue.Prefetch {
			t := &Ticket{Record: s.ready[0].record, Arrived: s.now, Weight: 1}
			h.held[t], s.ready = s.ready[0], s.ready[1:]
			s.tell(h, func() { h.model.join(t) })
			return
		}
	}
}

// restart replaces a host. What it held goes back to the broker as it came.
func (s *simulation) restart(i int) {
	old := s.hosts[i]
	old.gone, s.hosts[i] = true, s.newHost()
	held := map[*simMessage]bool{}
	for _, m := range old.held {
		held[m] = true
	}
	var back []*simMessage
	for _, m := range s.messages {
		if held[m] {
			back = append(back, m)
			s.after(0, s.deliver)
		}
	}
	s.ready = append(back, s.ready...)
}

func (s *simulation) tell(h *simHost, event func()) {
	if h.gone {
		return
	}
	event()
	if wake := h.model.advance(s.now); !wake.IsZero() && (!h.wakeAt.After(s.now) || wake.Before(h.wakeAt)) {
		h.wakeAt = wake
		s.after(wake.Sub(s.now), func() { s.tell(h, func() {}) })
	}
}

func (s *simulation) take(h *simHost, t *Ticket, step Step) {
	m := h.held[t]
	switch {
	case step.Action == Call:
		s.call(h, t, m)
	case step.Action == DeadLetter:
		m.dead = true
		s.settle(h, t)
	case step.Action == Wait && (s.queue.OrderBy != nil || h.waiting < s.queue.Prefetch/2 && s.now.Sub(t.Arrived)+step.Delay <= 30*time.Second):
		h.waiting++
		s.after(step.Delay, func() {
			h.waiting--
			s.tell(h, func() { h.model.join(t) })
		})
	default:
		m.record = t.Record
		delete(h.held, t)
		s.after(0, s.deliver)
		s.after(max(step.Delay, time.Second), func() { s.enqueue(m) })
	}
}

func (s *simulation) call(h *simHost, t *Ticket, m *simMessage) {
	m.calls = append(m.calls, s.elapsed())
	o, took := s.answer(m)
	if len(s.workers) > 0 { // a worker finishes its call even if the host has given up
		first := 0
		for i, free := range s.workers {
			if free.Before(s.workers[first]) {
				first = i
			}
		}
		took += max(s.workers[first].Sub(s.now), 0)
		s.workers[first] = s.now.Add(took)
	}
	if took >= s.queue.Timeout {
		o, took = message.Outcome{Kind: message.Failed}, s.queue.Timeout
		s.timeouts++
	}
	if o.Kind == message.Done {
		s.handled = append(s.handled, m)
	}
	s.after(took, func() {
		s.tell(h, func() {
			if o.Kind == message.Done {
				m.done = true
				s.settle(h, t)
			}
			h.model.settle(s.now, t, &o)
		})
	})
}

func (s *simulation) settle(h *simHost, t *Ticket) {
	h.held[t].settled = s.elapsed()
	s.unsettled--
	delete(h.held, t)
	s.after(0, s.deliver)
}

func count(messages []*simMessage, is func(*simMessage) bool) (n int) {
	for _, m := range messages {
		if is(m) {
			n++
		}
	}
	return n
}

func healthyAndDead(m *simMessage) bool { return m.dead && !m.poison }
func unsettled(m *simMessage) bool      { return !m.dead && !m.done }

type event struct {
	at     time.Time
	n      int
	happen func()
}

// events is a heap, with the earliest first.
type events struct {
	list []event
	made int
}

func (e *events) Len() int      { return len(e.list) }
func (e *events) Swap(i, j int) { e.list[i], e.list[j] = e.list[j], e.list[i] }
func (e *events) Push(x any)    { e.list = append(e.list, x.(event)) }

func (e *events) Less(i, j int) bool {
	a, b := &e.list[i], &e.list[j]
	return a.at.Before(b.at) || a.at.Equal(b.at) && a.n < b.n
}

func (e *events) Pop() any {
	last := e.list[len(e.list)-1]
	e.list = e.list[:len(e.list)-1]
	return last
}
