package wasm

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

func TestShortCallsShareAnInstanceForEachProcessor(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	f.pool.scheduler.length = patience // or a busy machine would make a call look long
	var instances sync.Map
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			for range 200 {
				instances.Store(f.send("instance", "").Reason, true)
			}
		})
	}
	callers.Wait()
	count := 0
	for range instances.Range {
		count++
	}
	if count > runtime.GOMAXPROCS(0) {
		t.Errorf("%d instances for %d processors", count, runtime.GOMAXPROCS(0))
	}
}

func TestStuckCallsDoNotBlockOthers(t *testing.T) {
	for kind, sliceLength := range map[string]time.Duration{"loop": firstSliceLength, "sleep": time.Hour} {
		t.Run(kind, func(t *testing.T) {
			q := queue("")
			q.Concurrency = runtime.GOMAXPROCS(0) + 2
			f := startGuest(t, goGuest, q)
			f.pool.scheduler.length = sliceLength // a sleeper must not wait for its time slice to expire
			f.hold(t, q.Concurrency-1, kind)
			wantDone(t, f.send("ok", ""))
		})
	}
}

func TestLongCallsComputeOnlyInTheirTimeSlice(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	f.pool.scheduler.length = time.Millisecond
	overtime, all := f.pool.scheduler.next.processors, int64(max(1, runtime.GOMAXPROCS(0)-1))
	if !overtime.TryAcquire(all) {
		t.Fatal("overtime is taken")
	}
	outcome := make(chan message.Outcome, 1)
	go func() { outcome <- f.send("compute", "500ms") }()
	select {
	case got := <-outcome:
		t.Fatalf("a long call ran to its end with no time slice: %+v", got)
	case <-time.After(time.Second):
	}
	overtime.Release(all)
	wantDone(t, <-outcome)
}

func TestATimeoutStandsStillWhileACallWaitsForAProcessor(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	f.pool.scheduler.length, f.timeout = time.Millisecond, time.Second
	overtime, all := f.pool.scheduler.next.processors, int64(max(1, runtime.GOMAXPROCS(0)-1))
	if !overtime.TryAcquire(all) {
		t.Fatal("overtime is taken")
	}
	time.AfterFunc(2*f.timeout, func() { overtime.Release(all) })
	wantDone(t, f.send("compute", "100ms"))
	if got := f.send("loop", ""); got.Reason != "timeout: it was still running" {
		t.Errorf("an endless loop got %+v", got)
	}
}

func TestLongCallFinishesBesideEndlessOnes(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	f.pool.scheduler.length = time.Millisecond
	f.hold(t, runtime.GOMAXPROCS(0), "loop")
	wantDone(t, f.send("compute", "100ms"))
}

func TestConcurrencyBoundsTheInstances(t *testing.T) {
	q := queue("")
	q.Concurrency = 3
	f := startGuest(t, goGuest, q)
	release := f.hold(t, 3, "sleep")
	if got := f.sendWithin(brief, "ok", ""); got.Reason != "timeout: it was still waiting for a free instance" {
		t.Errorf("a fourth call got %+v", got)
	}
	release()
	wantDone(t, f.send("ok", ""))
}

func TestInstanceIsReusedUntilItGrowsTooLarge(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	first := f.send("instance", "").Reason
	if f.send("instance", "").Reason != first {
		t.Fatal("an instance that returned an error was replaced")
	}
	wantDone(t, f.send("grow", ""))
	if f.send("instance", "").Reason == first {
		t.Error("an instance that holds 80 of its 128 MiB was kept")
	}
	wantDone(t, f.send("grow", ""))
}

func TestSpareInstancesAreClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var made []*instance
		p := newPool(8, func() *instance {
			made = append(made, newInstance(new(program), nil, nil))
			return made[len(made)-1]
		})
		defer p.close()
		work := func(d time.Duration) {
			in, err := p.acquire(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			time.Sleep(d)
			p.release(in, true)
		}
		var burst sync.WaitGroup
		for range 8 {
			burst.Go(func() { work(10 * time.Second) })
		}
		burst.Wait()
		for range 2 * idleLife / time.Second {
			work(time.Second)
		}
		time.Sleep(2 * idleLife)

		open := 0
		for _, in := range made {
			select {
			case <-in.closed:
			default:
				open++
			}
		}
		if len(made) < 8 || open != 1 {
			t.Errorf("%d instances were made and %d are open, want at least 8 and 1", len(made), open)
		}
	})
}

func TestCloseWaitsForCallsAndRefusesLaterOnes(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	release := f.hold(t, 1, "loop")
	closed := make(chan struct{})
	go func() {
		f.pool.close()
		close(closed)
	}()
	select {
	case <-closed:
		t.Error("closed under a running call")
	case <-time.After(50 * time.Millisecond):
	}
	release()
	<-closed
	if got := f.send("ok", ""); got.Kind != message.Refused {
		t.Errorf("got %+v", got)
	}
}
