package wasm

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

func TestPluginSeesTheWholeMessage(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	got := f.Handle(t.Context(), &message.Message{
		ID: "id\x00\xff", RoutingKey: "evt.order", Attempt: 3, Body: []byte("\x00body"),
		Headers: []message.Header{
			{Name: "kz-type", Value: "echo"}, {Name: "kz-version", Value: "7"}, {Name: "", Value: "absent"},
			{Name: "kz-correlation-id", Value: "c-9"}, {Name: "tenant", Value: "münchen"},
		},
	})
	if want := `"id\x00\xff" "echo" 7 "evt.order" "c-9" 3 "münchen" "" "\x00body"`; got.Reason != want {
		t.Errorf("got %s, want %s", got.Reason, want)
	}
	got = f.Handle(t.Context(), &message.Message{RoutingKey: "echo", Attempt: 1})
	if want := `"" "echo" 1 "echo" "" 1 "" "" ""`; got.Reason != want {
		t.Errorf("a bare message: got %s, want %s", got.Reason, want)
	}
}

func TestJSONReadsTheDecodedBodyOrSaysWhyItCannot(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	wantDone(t, f.send("json", "\ufeff{}"))
	got := f.Handle(t.Context(), &message.Message{RoutingKey: "json", ContentEncoding: "gzip", Body: []byte("\x1f\x8b")})
	if got.Kind != message.Permanent || !strings.Contains(got.Reason, "labelled as gzip, but is damaged") {
		t.Errorf("got %+v", got)
	}
}

func TestErrorsBecomeOutcomes(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	for kind, want := range map[string]message.Outcome{
		"ok":        {Kind: message.Done},
		"fail":      {Kind: message.Failed, Summary: "plugin error", Reason: "no wallet"},
		"permanent": {Kind: message.Permanent, Summary: "permanent plugin error", Reason: "wrapped: no wallet"},
		"retry":     {Kind: message.Unavailable, Summary: "plugin asked to retry", Reason: "no wallet", RetryAfter: 90 * time.Second},
	} {
		if got := f.send(kind, "no\nwallet"); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", kind, got, want)
		}
	}
	if got := f.send("fail", strings.Repeat("é", 1<<20)); len(got.Reason) > maxReason {
		t.Errorf("a reason of %d bytes", len(got.Reason))
	}
}

func TestPluginReadsItsConfigFromInit(t *testing.T) {
	q := queue("")
	q.Wasm.Config = map[string]config.Secret{"greeting": "hello"}
	if got := startGuest(t, goGuest, q).send("config", "").Reason; got != `"hello" ""` {
		t.Errorf("got %s", got)
	}
}

func TestKeptMessageIsNotOverwritten(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	for i := range 200 { // enough garbage for the guest's collector to run
		n := strconv.Itoa(i)
		got := f.Handle(t.Context(), &message.Message{
			ID: "id-" + n, RoutingKey: "keep", Headers: []message.Header{{Name: "tenant", Value: "t-" + n}}, Body: []byte("body-" + n),
		})
		if got.Reason != "id-0 t-0 body-0" {
			t.Fatalf("after %d calls the first message reads %q", i, got.Reason)
		}
		wantDone(t, f.send("ok", strings.Repeat("x", 64<<10)))
	}
}

func TestLargestBodiesFitTheDefaultMemory(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	body := `{"note":"` + strings.Repeat("n", 15<<20) + `"}`
	if got, want := f.send("checksum", body).Reason, fmt.Sprint(crc32.ChecksumIEEE([]byte(body))); got != want {
		t.Errorf("got checksum %s, want %s", got, want)
	}
	for range 5 {
		wantDone(t, f.send("json", body))
	}
}

func TestClockSleepAndRandomnessAreReal(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	before := time.Now()
	wantDone(t, f.send("nap", "50ms"))
	nanos, _ := strconv.ParseInt(f.send("clock", "").Reason, 10, 64)
	if now := time.Unix(0, nanos); now.Before(before.Add(50*time.Millisecond)) || now.After(time.Now()) {
		t.Errorf("after a nap of 50ms from %v, the guest's clock reads %v", before, now)
	}
	other := startGuest(t, goGuest, queue(""))
	if a, b := f.send("instance", "").Reason, other.send("instance", "").Reason; a == b {
		t.Errorf("two instances drew the same random text, %s", a)
	}
}

func TestPluginHasNoFilesSocketsOrEnvironment(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte("text"), 0o644); err != nil {
		t.Fatal(err)
	}
	if got := startGuest(t, goGuest, queue("")).send("escape", file).Reason; got != "file=false dir=false socket=false env=0" {
		t.Error(got)
	}
}

func TestPluginLogsIntoTheHostsLog(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	wantDone(t, f.send("log", "red\x1b[31m\nline"))
	wantContains(t, f.log.String(),
		`level=WARN msg="red [31m line" message_id=m-1 guest.a=1 guest.g.b=true guest.g.h.c="red [31m line"`,
		`level=INFO msg="to stdout" message_id=m-1`,
		`level=WARN msg="panic: only a word"`)
	if strings.Contains(f.log.String(), "hidden") {
		t.Error("a debug line passed a logger at level info")
	}
}

func TestLogIsBoundedInLengthAndRate(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	began := time.Now()
	wantDone(t, f.send("log", strings.Repeat("x", 1<<20)))
	if size := len(f.log.String()); size > 3*maxLine {
		t.Errorf("one record made %d bytes of log", size)
	}
	wantDone(t, f.send("chatter", ""))
	allowed := linesAtOnce + int(linesPerSecond*time.Since(began).Seconds()) + 1
	if lines := strings.Count(f.log.String(), "\n"); lines > allowed {
		t.Errorf("%d lines were logged, and the rate allows %d", lines, allowed)
	}
	time.Sleep(2 * time.Second / linesPerSecond)
	wantDone(t, f.send("log", "later"))
	wantContains(t, f.log.String(), "lines_dropped=")
}

func BenchmarkGoGuestDecodesJSON(b *testing.B) { benchmarkCall(b, goGuest, "json") }
func BenchmarkGoGuestTrivial(b *testing.B)     { benchmarkCall(b, goGuest, "ok") }
func BenchmarkRustGuestTrivial(b *testing.B)   { benchmarkCall(b, rustGuest, "ok") }
func BenchmarkCommandGuest(b *testing.B)       { benchmarkCall(b, commandGuest, "0") }

// benchmarkCall times one call as a consumer makes it: 250 bytes, an envelope and a context that can end.
func benchmarkCall(b *testing.B, guest func() (*program, error), kind string) {
	f := startGuest(b, guest, queue(""))
	const id = "0198c1f2-7c3e-7b52-9d3a-5f0e8a1b2c3d"
	body := `{"id":"` + id + `","wallet":"w-000123","amount":12500,"currency":"EUR","note":"`
	body += strings.Repeat("n", 250-len(body)-2) + `"}`
	envelope := message.Envelope("bench", kind, id, time.Now())
	m := &message.Message{ID: id, RoutingKey: kind, Attempt: 1, Headers: envelope[:], Body: []byte(body)}
	b.ReportAllocs()
	for b.Loop() {
		if got := f.Handle(b.Context(), m); got.Kind != message.Done {
			b.Fatalf("%+v", got)
		}
	}
}
