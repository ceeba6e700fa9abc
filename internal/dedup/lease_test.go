package dedup

import (
	"strconv"
	"testing"
	"time"
)

func TestTheClaimsOfOneBatchAreRenewedTogether(t *testing.T) {
	t.Parallel()
	s := New(t.Context(), nil, Options{})
	shared := &grant{ctx: t.Context()}
	for n := range 10_000 {
		s.held[strconv.Itoa(n)] = &Claim{grant: shared}
	}
	// A renewal moves the clock of the whole grant, so a claim that it left out would lapse unseen.
	for range 20 {
		shared.at = time.Now().Add(-s.lease/3 + 20*time.Microsecond)
		if due := len(s.dueForRenewal()); due != 0 && due != len(s.held) {
			t.Fatalf("%d of the %d claims are due", due, len(s.held))
		}
	}
}
