package sdk

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/kzhost/kzhost/sdk/abi"
)

func TestHeadMayGainFields(t *testing.T) {
	const head = "\x02\x00\x00\x00" + "\x03\x00\x00\x00" +
		"\x02\x00\x00\x00id" + "\x01\x00\x00\x00t" + "\x01\x00\x00\x00k" + "\x00\x00\x00\x00" +
		"\x0a\x00\x00\x00" + "\x01\x00\x00\x00a\x01\x00\x00\x00b"
	const later = "\x01\x00\x00\x00x\x01\x00\x00\x00y"
	m := decodeMessage([]byte(head+later), []byte("[7]"))

	var body []int
	if err := m.JSON(&body); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintf("%d %d %q %v", m.Attempt, m.Version,
		[]string{m.ID, m.Type, m.RoutingKey, m.CorrelationID, m.Header("a"), m.Header("b"), m.Header("x")}, body)
	if want := `2 3 ["id" "t" "k" "" "b" "" ""] [7]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOutermostMarkDecides(t *testing.T) {
	for _, c := range []struct {
		err    error
		status abi.Status
		wait   time.Duration
	}{
		{io.EOF, abi.Failed, 0},
		{fmt.Errorf("read: %w", Permanent(io.EOF)), abi.Permanent, 0},
		{Permanent(RetryAfter(time.Second, io.EOF)), abi.Permanent, 0},
		{RetryAfter(time.Second, Permanent(io.EOF)), abi.Unavailable, time.Second},
	} {
		if status, wait := classify(c.err); status != c.status || wait != c.wait || !errors.Is(c.err, io.EOF) {
			t.Errorf("%v: got status %d and wait %v, want %d and %v", c.err, status, wait, c.status, c.wait)
		}
	}
}

func TestMarkingNilNeverAcknowledges(t *testing.T) {
	for _, err := range []error{Permanent(nil), RetryAfter(time.Second, nil)} {
		if err == nil || err.Error() == "" {
			t.Errorf("got %v, want an error with a reason", err)
		}
	}
}
