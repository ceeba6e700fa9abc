package deadletter

import (
	"strings"
	"testing"
)

func TestABareNumberPicksOnlyReasonsThatHaveItAsAWord(t *testing.T) {
	for reason, want := range map[string]bool{
		"HTTP 400 Bad Request": true, "refused (400): no": true, "HTTP 500 for order-14003": false, "HTTP 500 for order-400": false, "took 1.400 s": false,
		"refused, status=400": true, `HTTP 502: {"code":400,"id":7}`: true,
	} {
		if Mentions(reason, "400") != want || !Mentions(reason, strings.ToLower(reason[2:7])) {
			t.Errorf("%q: want %t for 400, and any other part to match", reason, want)
		}
	}
}
