package deadletter

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/broker"
)

func TestADeadLetterAlwaysFitsAndDropsHeadersOnlyIfItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		letter := &broker.Publishing{Properties: broker.Properties{Headers: broker.Table{}}}
		sizes := rapid.SliceOfN(rapid.IntRange(0, 70<<10), 0, 5).Draw(t, "headers")
		for i, size := range sizes {
			letter.Headers[fmt.Sprint("h", i)] = strings.Repeat("x", size)
		}
		roomy := letter.HeaderRoom() > 2*maxReason
		text := strings.Repeat("é\xff", rapid.IntRange(1, 1<<18).Draw(t, "error"))
		Mark(letter, Failure{Reason: text, Detail: text, Exchange: text, RoutingKey: "key", Attempts: 5})

		f := failureOf(letter.Headers)
		if letter.HeaderRoom() < 0 || f.Reason == "" || !utf8.ValidString(f.Reason+f.Detail) || f.RoutingKey != "key" || f.Attempts != 5 {
			t.Fatalf("room %d, failure %.80v", letter.HeaderRoom(), f)
		}
		for i := range sizes {
			name := fmt.Sprint("h", i)
			if _, kept := letter.Headers[name]; !kept && (roomy || !strings.Contains(broker.Text(letter.Headers[headerDropped]), name)) {
				t.Fatalf("%s was dropped without need, or without a word", name)
			}
		}
	})
}
