package batch

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func TestWhatGathersDuringAFlushGoesOutAsOneBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		g := NewGroup(func(items []int) []error {
			sizes = append(sizes, len(items))
			time.Sleep(time.Second)
			errs := make([]error, len(items))
			for i, item := range items {
				errs[i] = fmt.Errorf("%d", item)
			}
			return errs
		})
		began := time.Now()
		var callers sync.WaitGroup
		for item := range 100 {
			callers.Go(func() {
				if err := g.Do(t.Context(), item); err.Error() != fmt.Sprint(item) {
					t.Errorf("caller %d got the result of %v", item, err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if !slices.Equal(sizes, []int{1, 99}) || time.Since(began) != 2*time.Second {
			t.Errorf("batches of %v took %s, want 1 and 99 with no delay between", sizes, time.Since(began))
		}
	})
}

func TestACallerCanLeaveBeforeItsFlushEnds(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	g := NewGroup(func(items []int) []error {
		<-release
		return All(len(items), nil)
	})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := g.Do(ctx, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSplittingFailsOnlyTheItemsAtFault(t *testing.T) {
	errBad := errors.New("bad")
	rapid.Check(t, func(t *rapid.T) {
		bad := rapid.SliceOfN(rapid.SampledFrom([]bool{false, false, false, false, true}), 1, 200).Draw(t, "bad")
		// A transaction fails whole; a channel keeps what was confirmed before the fault.
		keepsPrefix := rapid.Bool().Draw(t, "keepsPrefix")
		items, applied, tries, faults := make([]int, len(bad)), make([]int, len(bad)), 0, 0
		for i := range items {
			items[i] = i
		}
		errs := Split(items, func(part []int) []error {
			tries++
			errs := All(len(part), errBad)
			good := slices.IndexFunc(part, func(i int) bool { return bad[i] })
			if good < 0 {
				good = len(part)
			} else if !keepsPrefix {
				good = 0
			}
			for j, i := range part[:good] {
				errs[j] = nil
				applied[i]++
			}
			return errs
		}, func(err error) bool { return errors.Is(err, errBad) })

		for i := range items {
			if (errs[i] != nil) != bad[i] || (applied[i] == 1) == bad[i] {
				t.Fatalf("item %d: bad %t, error %v, applied %d times", i, bad[i], errs[i], applied[i])
			}
			if bad[i] {
				faults++
			}
		}
		if most := 1 + 2*faults*bits.Len(uint(len(items))); tries > most {
			t.Fatalf("%d tries for %d faults, want at most %d", tries, faults, most)
		}
	})
}

func TestAnOutageIsNotSplit(t *testing.T) {
	tries := 0
	Split([]int{1, 2, 3}, func(part []int) []error {
		tries++
		return All(len(part), errors.New("down"))
	}, func(error) bool { return false })
	if tries != 1 {
		t.Errorf("tried %d times", tries)
	}
}
