package broker

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// The model is the broker's view: it closes the channel on an ack of a tag that
// it does not have, and forgets for good whatever an ack covers.
func TestAcksCoverExactlyWhatWasSettled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w window
		var last uint64
		running, unacked := map[uint64]*slot{}, map[uint64]bool{}
		ack := func(tag uint64, multiple bool) {
			if !unacked[tag] {
				t.Fatalf("tag %d is acked twice", tag)
			}
			for other := range unacked {
				if other == tag || multiple && other < tag {
					if running[other] != nil {
						t.Fatalf("the ack of %d covers %d, which is still running", tag, other)
					}
					delete(unacked, other)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(*rapid.T) {
				last++
				running[last], unacked[last] = w.track(last), true
			},
			"settle": func(t *rapid.T) {
				if len(running) == 0 {
					t.Skip()
				}
				tag := rapid.SampledFrom(slices.Sorted(maps.Keys(running))).Draw(t, "tag")
				w.settle(running[tag])
				delete(running, tag)
			},
			"ack the prefix": func(*rapid.T) {
				if tag := w.takePrefix(); tag != 0 {
					ack(tag, true)
				}
			},
			"ack the rest": func(t *rapid.T) {
				for _, tag := range w.takeRest() {
					ack(tag, false)
				}
				if len(unacked) != len(running) {
					t.Fatalf("%d settled deliveries stay unacked", len(unacked)-len(running))
				}
			},
			"": func(t *rapid.T) {
				if len(w.slots) != len(unacked) || w.settled != len(unacked)-len(running) {
					t.Fatalf("the window has %d, %d settled; the broker has %d, %d running", len(w.slots), w.settled, len(unacked), len(running))
				}
			},
		})
	})
}
