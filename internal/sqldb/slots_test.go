package sqldb

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryReaderGetsItsShareOfTime(t *testing.T) {
	const slow, quick, span = 2 * time.Second, 10 * time.Millisecond, 40 * time.Second
	for _, size := range []int{1, 3} {
		for _, lengths := range [][]time.Duration{{slow, quick}, {slow, slow, slow, quick}, {quick, quick, quick, slow}} {
			synctest.Test(t, func(t *testing.T) {
				s := NewSlots(size)
				ctx, cancel := context.WithTimeout(t.Context(), span)
				defer cancel()
				var callers sync.WaitGroup
				used := make([]atomic.Int64, len(lengths))
				for i, length := range lengths {
					reader := new(Share)
					for range 8 {
						callers.Go(func() {
							for ctx.Err() == nil && s.Acquire(ctx, reader) == nil {
								began := time.Now()
								time.Sleep(length)
								s.Release(reader, began)
								used[i].Add(int64(length))
							}
						})
					}
				}
				callers.Wait()
				if got := time.Duration(used[len(lengths)-1].Load()); got < span/time.Duration(2*len(lengths)) || s.free != size {
					t.Errorf("%d slots for %v: the last had %s, and %d are free", size, lengths, got, s.free)
				}
			})
		}
	}
}
