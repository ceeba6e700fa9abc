package wasm

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/message"
	w "github.com/kzhost/kzhost/internal/wasm/wasmtest"
)

func TestEffectsOutliveTheInstance(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	got := f.send("effects", "\x00\xff")
	f.send("panic", "") // unmaps the memory that they came from
	want := message.Effects{
		Execs: []message.Exec{
			{Name: "first", Args: []message.Value{{0, 0xff}, {}, nil, []byte("-9223372036854775808")}},
			{Name: "second"},
		},
		Events: []message.Event{
			{Type: "evt.raw", Version: 2, Body: []byte{0, 0xff}},
			{Type: "evt.json", Version: 1, Body: []byte(`{"id":"","wallet":"","amount":9007199254740993,"currency":"","note":""}`)},
		},
	}
	if !reflect.DeepEqual(got.Effects, want) {
		t.Errorf("got  %#v\nwant %#v", got.Effects, want)
	}
}

func TestFailedCallLeavesNoEffects(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	for kind, reason := range map[string]string{
		"effects-then-fail": "changed its mind",
		"unformattable":     "exec second: $2: a chan int has no form in SQL",
		"endless-effects":   "at most 1000 statements and events",
		"query":             "no database",
	} {
		if got := f.send(kind, ""); got.Kind != message.Failed || !got.Effects.Empty() || !strings.Contains(got.Reason, reason) {
			t.Errorf("%s: got %+v", kind, got)
		}
		if next := f.send("ok", ""); next.Kind != message.Done || !next.Effects.Empty() {
			t.Errorf("after %s: got %+v", kind, next)
		}
	}
}

func TestHostChecksEffectsThatNoSDKDid(t *testing.T) {
	const zero, callImport, done = "\x41\x00", "\x10\x00", "\x41\x00"
	forever := func(body string) string { return "\x03\x40" + body + "\x0c\x00\x0b" }
	for reason, c := range map[string]struct {
		name   string
		params int
		code   string
	}{
		"at most 1000 statements": {"exec", 2, forever(zero + "\x41\x04" + callImport)},
		"20 MiB together":         {"emit", 5, forever(zero + "\x41\x01\x41\x01" + zero + "\x41\x80\x80\x04" + callImport)},
		"at most 1000 arguments":  {"exec", 2, zero + "\x41\x80\x80\x04" + callImport},
		"past the end":            {"exec", 2, zero + "\x41\x06" + callImport},
		"version must be from 1":  {"emit", 5, zero + "\x41\x01" + zero + zero + zero + callImport},
	} {
		got := mustLoad(t, writeModule(t, w.Module(
			w.Section(w.Types, "\x60\x02\x7f\x7f\x01\x7f", "\x60"+w.Sized(strings.Repeat("\x7f", c.params))+"\x00"),
			w.Section(w.Imports, w.Sized("kz_v1")+w.Sized(c.name)+"\x00\x01"),
			w.Section(w.Functions, "\x00"),
			w.Section(w.Memories, "\x00\x01"),
			w.Section(w.Exports, w.Sized("memory")+"\x02\x00", w.Sized("kz_v1_handle")+"\x00\x01"),
			w.Section(w.Code, w.Body(c.code+done)),
		))).send("", "")
		if got.Summary != "ABI violation" || !strings.Contains(got.Reason, reason) {
			t.Errorf("%s: got %+v", reason, got)
		}
	}
}

func startQuerying(t *testing.T, query message.Querier) fixture {
	f := startGuest(t, goGuest, queue(""))
	f.grants.query = query
	return f
}

func echoRow(statement message.Exec) message.Rows {
	return message.Rows{Columns: []string{"text", "absent"}, Values: [][]message.Value{{statement.Args[0], nil}}}
}

func TestQuerysFailureDecidesOnlyAPlainError(t *testing.T) {
	f := startQuerying(t, func(ctx context.Context, statement message.Exec) (message.Rows, error) {
		cause := map[string]error{"down": message.ErrUnreachable, "bad": message.ErrBadData, "other": errors.New("other")}
		if err := cause[string(statement.Args[0])]; err != nil {
			return message.Rows{}, fmt.Errorf("%s: %w", statement.Name, err)
		}
		<-ctx.Done()
		return message.Rows{}, fmt.Errorf("%w: %w", message.ErrUnreachable, ctx.Err())
	})
	for _, c := range []struct {
		kind, body string
		timeout    time.Duration
		want       message.Kind
		reason     string
	}{
		{"query", "down", patience, message.Refused, "look up: lookup: out of reach"},
		{"fail", "in the next call", patience, message.Failed, "next call"},
		{"query", "bad", patience, message.Permanent, "bad data"},
		{"query", "other", patience, message.Failed, "other"},
		{"query-ignored", "down", patience, message.Done, ""},
		{"query-permanent", "down", patience, message.Permanent, "out of reach"},
		{"query-forever", "down", 2 * time.Second, message.Refused, "timeout"},
		{"query", "slow", brief, message.Failed, "timeout"},
	} {
		if got := f.sendWithin(c.timeout, c.kind, c.body); got.Kind != c.want || !strings.Contains(got.Reason, c.reason) {
			t.Errorf("%s, %s: got %+v", c.kind, c.body, got)
		}
	}
}

// meeting returns a function that blocks until n callers are in it.
func meeting(n int32) func(context.Context) {
	var arrived atomic.Int32
	all := make(chan struct{})
	return func(ctx context.Context) {
		if arrived.Add(1) == n {
			close(all)
		}
		select {
		case <-all:
		case <-ctx.Done():
		}
	}
}

// neverExpire leaves giving way as the only means for more calls than processors to run.
func (f fixture) neverExpire() { f.pool.scheduler.length = time.Hour }

func TestCallsThatWaitForQueriesAreAllInFlight(t *testing.T) {
	meet := meeting(32)
	f := startQuerying(t, func(ctx context.Context, statement message.Exec) (message.Rows, error) {
		meet(ctx)
		return echoRow(statement), nil
	})
	f.neverExpire()
	var calls sync.WaitGroup
	for i := range 32 {
		calls.Go(func() {
			own := strconv.Itoa(i)
			got := f.send("query", own)
			if want := []message.Exec{{Name: "found", Args: []message.Value{[]byte(own), nil}}}; !reflect.DeepEqual(got.Effects.Execs, want) {
				t.Errorf("call %d: got %+v", i, got)
			}
		})
	}
	calls.Wait()
}
