package deadletter

import (
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/message"
)

func TestARecordHasContentOnlyWhereDecodingGivesTextToRead(t *testing.T) {
	for body, want := range map[string]string{
		"\ufeff{}": "{}", "{}": "", "\ufeff\xff": "", "\ufeff" + strings.Repeat("a", maxContent+1): "",
	} {
		if got := contentOf(&message.Message{Body: []byte(body)}); got != want {
			t.Errorf("%.9q has the content %.9q", body, got)
		}
	}
}
