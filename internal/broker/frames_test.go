package broker

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func nested(depth int) any {
	if depth == 0 {
		return "bottom"
	}
	return []any{nested(depth - 1)}
}

func TestHeadersThatTheLibraryCannotReadHarmNoOtherMessage(t *testing.T) {
	dialer, conn := connect(t)
	many := Table{"kept": "x"}
	for i := range maxElements {
		many[fmt.Sprint(i)] = nil
	}
	cases := []struct {
		headers Table
		want    func(Table) bool
	}{
		{Table{"a": make([]any, maxElements), "b": nested(maxDepth)}, func(h Table) bool {
			return len(h["a"].([]any)) == maxElements && reflect.DeepEqual(h["b"], nested(maxDepth))
		}},
		{Table{"a": make([]any, maxElements+1), "b": "x"}, func(h Table) bool { return len(h["a"].([]byte)) == maxElements+1 && h["b"] == "x" }},
		{Table{"a": nested(maxDepth + 5)}, func(h Table) bool { return h["a"] != nil && h[HeaderDropped] == nil }},
		{many, func(h Table) bool { return len(h) == maxElements && h[HeaderDropped] != nil }},
		// This one fits until the broker adds its count of deliveries.
		{Table{"a": strings.Repeat("x", frameSize-45), "b": "x"}, func(h Table) bool { return h["b"] == "x" && h[HeaderDropped] != nil }},
	}
	ch, err := conn.takeChannel()
	must(t, err)
	for i, c := range cases {
		confirm, err := ch.PublishWithDeferredConfirm("", "q", true, false, Properties{MessageId: fmt.Sprint(i), Headers: c.headers, Body: []byte("body")})
		if err != nil || !confirm.Wait() {
			t.Fatalf("case %d was not published: %v", i, err)
		}
	}
	for round := range 2 {
		sub, err := dialer.Subscribe(t.Context(), "q", 10)
		must(t, err)
		for range cases {
			d, err := sub.Next(t.Context())
			must(t, err)
			if i := d.Message().ID[0] - '0'; round == 1 && (!cases[i].want(d.Headers()) || string(d.Body()) != "body") {
				t.Errorf("case %d arrived with %.200v", i, fmt.Sprint(d.Headers()))
			}
		}
		sub.Close()
	}
}

func TestMendingSurvivesAnyBytesAndFitsTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := rapid.SliceOfN(rapid.SampledFrom([]byte("\x00\x00\x00\x01\x02\x05\x09AFSVt?")), 0, 250).Draw(t, "table")
		frame := append([]byte{contentHeaderType, 20: 0, 19: 0x20, 24: byte(len(table))}, table...)
		const limit = 120
		if mended := mend(append(frame, 0xCE), limit); len(mended) > limit || !readable(mended[25:len(mended)-1], true, 0) {
			t.Fatalf("got %q", mended)
		}
		mend(frame[:rapid.IntRange(0, len(frame)).Draw(t, "cut")], limit)
	})
}
