//go:build faults

package test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/testenv"
)

func newRedisWorld(t *testing.T) (*world, *testenv.RedisServer) {
	t.Helper()
	redis := testenv.StartRedis(t)
	return newWorld(t, setup{config: fmt.Sprintf("dedup: {store: redis, url: %q}", redis.URL())}), redis
}

func TestRedisStoreSurvivesAHostCrash(t *testing.T) {
	t.Parallel()
	w, _ := newRedisWorld(t)
	w.hook.holdFirstCalls(http.StatusOK, "interrupted")
	h := w.start()
	ids := w.insert(numbered("order", 200)...)
	h.awaitMessages(len(ids), "done")
	w.insert("interrupted")
	w.hook.awaitCall("interrupted", 1)

	h.kill()
	h = w.launch()
	within(t, takeover, "the message is handled again", func() bool { return w.hook.unhandled("interrupted") == 0 })
	w.publish(ids...)
	h.awaitMessages(len(ids), "duplicate")
	w.wantCalls(1, ids...)
}

func TestRedisRestartRetriesCompletionsNotCalls(t *testing.T) {
	t.Parallel()
	w, redis := newRedisWorld(t)
	release := w.hook.holdFirstCalls(http.StatusOK, "finishes")
	h := w.start()
	before := w.insert(numbered("before", 200)...)
	h.awaitMessages(len(before), "done")
	w.insert("finishes")
	w.hook.awaitCall("finishes", 1)

	redis.Kill()
	release()
	during := w.insert(numbered("during", 200)...)
	w.publish(append(before, "finishes")...)
	throughout(t, 3*time.Second, "no call is made without a claim", func() bool { return w.hook.callCount() == len(before)+1 })
	must(t, redis.Start(t.Context()))

	within(t, resumption, "work resumes", func() bool { return w.hook.unhandled(during...) == 0 })
	h.awaitMessages(len(before)+1, "duplicate")
	w.wantCalls(1, append(before, "finishes")...)
	w.wantNoAttemptSpent()
}
