package topology

import (
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
)

func TestAWaitTakesTheLongestRungThatFits(t *testing.T) {
	for delay, want := range map[time.Duration]string{
		0: "1s", 1900 * time.Millisecond: "1s", 2 * time.Second: "2s", 59 * time.Second: "30s", 20 * time.Minute: "15m", 72 * time.Hour: "1h",
	} {
		got := WaitQueue(config.Queue{Name: "q"}, delay)
		ttl, _ := time.ParseDuration(want)
		if got.Name != "q.wait."+want || got.Arguments["x-message-ttl"] != ttl.Milliseconds() {
			t.Errorf("%s: got %s, %v", delay, got.Name, got.Arguments)
		}
	}
}
