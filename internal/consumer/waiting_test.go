package consumer

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestACrowdWaitsInTheProcessOnlyWhileThereIsNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := waitingRoom{places: 2 * crowd}
		first, _ := room.enter(1, true)
		for i := 1; i <= room.places; i++ {
			if _, ok := room.enter(1, i < crowd); ok != (i < room.places) {
				t.Fatalf("with %d places taken, enter is %t", i, ok)
			}
		}
		if _, ok := room.enter(0, true); ok {
			t.Error("a message joined a crowd during a backlog")
		}
		<-first
		room.leave(room.places)
		if _, ok := room.enter(1, true); ok {
			t.Error("the room filled again at once")
		}
		time.Sleep(closedFor)
		if _, ok := room.enter(1, true); !ok {
			t.Error("the room stayed closed")
		}
	})
}
