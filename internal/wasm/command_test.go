package wasm

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/wasm/wasmtest"
)

func TestCommandsEndDecidesTheOutcome(t *testing.T) {
	q := queue("")
	q.Wasm.Memory = 32 << 20
	f := startGuest(t, commandGuest, q)
	if log := f.log.String(); log != "" {
		t.Errorf("loading ran the command: %s", log)
	}
	for kind, c := range map[string]struct {
		timeout         time.Duration
		want            message.Kind
		summary, reason string
	}{
		"0":        {patience, message.Done, "", ""},
		"65":       {patience, message.Permanent, "exit status 65", "a private body"},
		"75":       {patience, message.Failed, "exit status 75", "a private body"},
		"panic":    {patience, message.Failed, "exit status 2", "panic: no licence"},
		"allocate": {patience, message.Failed, "out of memory", "wasm.memory"},
		"loop":     {brief, message.Failed, "timeout", "it was still"},
	} {
		got := f.sendWithin(c.timeout, kind, "a private body")
		if got.Kind != c.want || got.Summary != c.summary || !strings.Contains(got.Reason, c.reason) {
			t.Errorf("%s: got %+v", kind, got)
		}
	}
	wantContains(t, f.log.String(), "run 1")
	if log := f.log.String(); strings.Contains(log, "private") || strings.Contains(log, "run 2") {
		t.Errorf("stderr was logged, or an instance was reused:\n%s", log)
	}
}

func TestCommandFindsNothingOfTheRunBefore(t *testing.T) {
	f := startGuest(t, commandGuest, queue(""))
	memory := f.pool.idle[0].memory
	for range 3 {
		wantDone(t, f.send("0", "a private body"))
		if len(f.pool.idle) != 1 || f.pool.idle[0].memory != memory {
			t.Fatal("its memory was not kept")
		}
		if bytes.Contains(memory.reserved[:maxWiped], []byte("private")) {
			t.Fatal("the body is still in its memory")
		}
	}
	if log := f.log.String(); strings.Count(log, "run 1") != 3 {
		t.Errorf("a run did not start afresh:\n%s", log)
	}
}

func TestCommandFindsTheMessageInItsEnvironment(t *testing.T) {
	q := queue("")
	q.Wasm.Config = map[string]config.Secret{"api-key": "k=1"}
	got := startGuest(t, commandGuest, q).Handle(t.Context(), &message.Message{
		ID: "a\x00b", Queue: "q", RoutingKey: "key.v3", ContentType: "text/plain", Attempt: 2, Body: []byte("body"),
		ContentEncoding: "UTF-8", Properties: message.Properties{ReplyTo: "r"},
		Headers: []message.Header{{Name: "kz-type", Value: "environment"}, {Name: "kz-correlation-id", Value: "c"}, {Name: "a=\x00"}},
	})
	const want = `body ["KZ_ID=a%00b" "KZ_TYPE=environment" "KZ_VERSION=3" "KZ_ROUTING_KEY=key.v3" "KZ_CORRELATION_ID=c" ` +
		`"KZ_ATTEMPT=2" "KZ_QUEUE=q" "KZ_CONTENT_TYPE=text/plain" "KZ_CONTENT_ENCODING=UTF-8" "KZ_PROPERTY_REPLY_TO=r" ` +
		`"KZ_CONFIG_API_KEY=k=1" "KZ_HEADER_KZ_TYPE=environment" "KZ_HEADER_KZ_CORRELATION_ID=c" "KZ_HEADER_A__="]`
	if got.Reason != want {
		t.Errorf("got  %s\nwant %s", got.Reason, want)
	}
}

func TestCommandThatReturnsIsDone(t *testing.T) {
	wantDone(t, mustLoad(t, writeModule(t, tiny{handleName: "unused", otherName: "_start"}.encode())).send("", ""))
}

func TestSDKPluginBuiltAsAProgramIsNeverRunAsACommand(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "plugin.wasm")
	if err := wasmtest.BuildGoCommand("testdata/goguest", path); err != nil {
		t.Fatal(err)
	}
	_, err := tryLoad(t, queue(path))
	wantRefusal(t, err, "built as a program", "-buildmode=c-shared")
}
