package test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// unrulyPlugin returns the path of a plugin that misbehaves as the message's type says.
func unrulyPlugin(t *testing.T) string {
	t.Helper()
	return build(t, "unruly.wasm", []string{"GOOS=wasip1", "GOARCH=wasm"}, "-buildmode=c-shared", "../internal/wasm/testdata/goguest")
}

// newPluginWorld has a queue "jobs" beside the usual one, with the unruly plugin and one attempt.
func newPluginWorld(t *testing.T, settings string) *world {
	t.Helper()
	return newWorld(t, setup{
		binary: fastBinary(t),
		config: fmt.Sprintf("queues: [{name: jobs, bind: [evt.job], wasm: %q, retry: {max-attempts: 1}, %s}]", unrulyPlugin(t), settings),
	})
}

func job(id, kind, body string) amqp.Publishing {
	return amqp.Publishing{MessageId: id, Headers: amqp.Table{"kz-type": kind}, Body: []byte(body)}
}

func TestMisbehavingPluginFailsOnlyThatMessage(t *testing.T) {
	t.Parallel()
	for timeout, reasons := range map[string]map[string]string{
		"2s": {"loop": "timeout", "sleep": "timeout", "fibonacci": "timeout"},
		"1m": {"recurse": "stack overflow", "allocate": "out of memory", "panic": "panic: boom", "flood": "log flood", "fail": "boom"},
	} {
		t.Run("timeout "+timeout, func(t *testing.T) {
			t.Parallel()
			w := newPluginWorld(t, "concurrency: 1, timeout: "+timeout)
			h := w.start()
			for kind, reason := range reasons {
				w.publishRaw("evt.job", job(kind, kind, strings.Repeat("boom", mebibyte/4)), job("after-"+kind, "ok", ""))
				w.awaitHandled(w.insert("beside-" + kind)...)
				w.wantReason(w.takeDeadLetters("jobs", 1)[0], reason)
				w.awaitDone("jobs", "after-"+kind)
			}
			w.wantNoAttemptSpent()
			if size := len(h.log.String()); size > mebibyte {
				t.Errorf("the log has grown to %d bytes", size)
			}
		})
	}
}

func TestSpinningPluginHoldsUpNoOtherQueue(t *testing.T) {
	t.Parallel()
	const spinners = 2
	w := newPluginWorld(t, "timeout: 10m")
	h := w.start("GOMAXPROCS=1", "GOGC=10") // the others must share its thread, and collect garbage
	for range spinners {
		w.publishRaw("evt.job", job("", "loop", ""))
	}
	eventually(t, "the plugin spins", func() bool { return len(h.logged("begun")) == spinners })

	w.awaitDone(ordersQueue, w.insert(numbered("order", 50)...)...)
	w.wantNoAttemptSpent()
	h.kill()
	w.takeMessages("jobs", spinners)
}
