package ops

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestASummaryIsBoundedAndStillCountsEveryLetter(t *testing.T) {
	var s Summary
	places := map[string]int{}
	for i := range 20 * maxGroups {
		s.add(deadletter.Letter{Group: fmt.Sprint(i % (2 * maxGroups)), Type: fmt.Sprint(i)}, places)
	}
	if len(s.Groups) != maxGroups || len(places) != maxGroups || s.Ungrouped != 10*maxGroups {
		t.Errorf("%d groups, and %d letters in none", len(s.Groups), s.Ungrouped)
	}
	if g := s.Groups[0]; g.Count != 10 || len(g.Types) != maxGroupTypes {
		t.Errorf("got %+v", g)
	}
}

func TestASpoolGivesBackMoreThanItKeepsInMemory(t *testing.T) {
	const n = 11
	value := func(i int) string { return fmt.Sprint(i, "\xff", strings.Repeat("x", spoolMemory/4)) }
	filled, seen := false, 0
	err := spooled(t.Context(), 0, func(got string) error {
		if !filled || got != value(seen) {
			t.Errorf("value %d is %.9q; filled: %t", seen, got, filled)
		}
		seen++
		return nil
	}, func(put func(string) error) error {
		for i := range n {
			if err := put(value(i)); err != nil {
				return err
			}
		}
		filled = true
		return nil
	})
	if err != nil || seen != n {
		t.Errorf("saw %d values, and %v", seen, err)
	}
}

func TestASpoolPastItsLimitShowsNothingAndSaysWhy(t *testing.T) {
	err := spooled(t.Context(), 1<<20, func(string) error {
		t.Error("a part was shown as if it were the whole")
		return nil
	}, func(put func(string) error) error {
		value := strings.Repeat("x", 600<<10)
		return errors.Join(put(value), put(value))
	})
	if e, ok := errors.AsType[*InvalidError](err); !ok || !strings.Contains(e.Message, "over 1 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestStatusCountsTheLettersThatARoundHasInHand(t *testing.T) {
	t.Parallel()
	const letters = 7
	o := NewOperator(load(t, "broker: {url: '"+testenv.Broker(t)+"'}\ndedup: {store: memory}\nqueues: [{name: q, bind: [a]}]"))
	defer o.Close()
	_, err := o.ApplyTopology(t.Context())
	must(t, err)
	conn, err := o.queries.get(t.Context())
	must(t, err)
	for range letters {
		must(t, conn.Publish(t.Context(), []*broker.Publishing{{Key: "q.dlq"}})[0])
	}
	wantCount := func(want int) {
		t.Helper()
		if q := o.Status(t.Context()).Queues[0]; q.QueueCounts == nil || q.DeadLetters != want {
			t.Errorf("got %+v (%s), want %d dead letters", q.QueueCounts, q.Error, want)
		}
	}
	tally, err := o.readDeadLetters(t.Context(), "q", Filter{}, nil, func(*deadletter.Taken) error {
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

func TestABareNumberPicksOnlyReasonsThatHaveItAsAWord(t *testing.T) {
	for reason, want := range map[string]bool{
		"HTTP 400 Bad Request": true, "refused (400): no": true, "HTTP 500 for order-14003": false, "HTTP 500 for order-400": false, "took 1.400 s": false,
		"refused, status=400": true, `HTTP 502: {"code":400,"id":7}`: true,
	} {
		if mentions(reason, "400") != want || !mentions(reason, strings.ToLower(reason[2:7])) {
			t.Errorf("%q: want %t for 400, and any other part to match", reason, want)
		}
	}
}
