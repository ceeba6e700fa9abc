//go:build faults

package test

import "testing"

// Not parallel: it takes all the CPU there is, and other tests have deadlines.
func TestHundredThousandEventsAreHandledOnce(t *testing.T) {
	testKitTable(t, 100_000)
}
