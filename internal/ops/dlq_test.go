package ops

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/testenv"
	"github.com/kzhost/kzhost/internal/topology"
)

// withDeadLetters returns an operator for the queue q, whose DLQ has so many letters.
func withDeadLetters(t *testing.T, letters int, body []byte) *Operator {
	t.Helper()
	t.Parallel()
	o := NewOperator(load(t, "broker: {url: '"+testenv.Broker(t)+"'}\ndedup: {store: memory}\nqueues: [{name: q, bind: [a]}]"))
	t.Cleanup(o.Close)
	_, err := topology.Apply(t.Context(), o.cfg)
	must(t, err)
	conn, err := o.queries.get(t.Context())
	must(t, err)
	for range letters {
		must(t, conn.Publish(t.Context(), []*broker.Publishing{{Key: "q.dlq", Properties: broker.Properties{Body: body}}})[0])
	}
	return o
}

func TestStatusCountsTheLettersThatARoundHasInHand(t *testing.T) {
	const letters = 7
	o := withDeadLetters(t, letters, nil)
	wantCount := func(want int) {
		t.Helper()
		if q := o.Status(t.Context()).Queues[0]; q.QueueCounts == nil || q.DeadLetters != want {
			t.Errorf("got %+v (%s), want %d dead letters", q.QueueCounts, q.Error, want)
		}
	}
	tally, err := o.dlqs["q"].Read(t.Context(), deadletter.Search{}, func([]*deadletter.Taken) error {
		wantCount(letters)
		return nil
	})
	if err != nil || tally.Matched != letters {
		t.Fatalf("read %d letters: %v", tally.Matched, err)
	}
	_, err = o.DropDeadLetters(t.Context(), "q", Selection{All: true}, nil)
	must(t, err)
	wantCount(0)
}

func TestASpoolGivesBackMoreThanItKeepsInMemory(t *testing.T) {
	const n = 11
	value := func(i int) string { return fmt.Sprint(i, "\xff", strings.Repeat("x", spoolMemory/4)) }
	s := newSpool[string](0)
	defer s.close()
	for i := range n {
		must(t, s.put(value(i)))
	}
	seen := 0
	err := s.each(t.Context(), func(got string) error {
		if got != value(seen) {
			t.Errorf("value %d is %.9q", seen, got)
		}
		seen++
		return nil
	})
	if err != nil || seen != n {
		t.Errorf("saw %d values, and %v", seen, err)
	}
}

func TestAListPastTheSpoolsLimitShowsNothingAndSaysWhy(t *testing.T) {
	o := withDeadLetters(t, 2, make([]byte, 600<<10))
	o.spoolLimit = 1 << 20
	err := o.ExportDeadLetters(t.Context(), "q", deadletter.Filter{}, nil, func(deadletter.Record) error {
		t.Error("a part was shown as if it were the whole")
		return nil
	})
	if e, ok := errors.AsType[*errkind.InvalidError](err); !ok || !strings.Contains(e.Message, "over 1 MiB") {
		t.Errorf("got %v", err)
	}
}
