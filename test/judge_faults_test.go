//go:build faults

package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// With the first layout, these have every pair of a kind of handler, an order and a number of hosts.
func init() {
	layouts = append(layouts, layout{plugin: true, hosts: 3}, layout{ordered: true, hosts: 3}, layout{plugin: true, ordered: true, hosts: 1})
}

func TestPluginCallsDoNotTimeEachOtherOut(t *testing.T) {
	t.Parallel()
	for _, s := range []layout{{plugin: true, hosts: 1}, {plugin: true, ordered: true, hosts: 3}} {
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) {
			// Together the calls take longer than the timeout, but each takes so small a part that a busy machine leaves it time.
			settings, calls := "timeout: 10s\nconcurrency: 128\n", 128
			if *judgeInFull {
				settings, calls = "", 40
			}
			c := s.open(t, settings)
			c.startHosts()
			c.awaitDone(ordersQueue, c.publishInOrder(numbered("quick", 4*calls)...)...) // so that all of the concurrency is allowed
			c.hook.answer(func(call call) int {
				call.response.Header().Set("Compute", max(scaled(time.Second), 150*time.Millisecond).String())
				return http.StatusOK
			})
			ids := c.publishInOrder(numbered("long", calls)...)
			c.awaitDone(ordersQueue, ids...)
			c.wantCalls(1, ids...)
		})
	}
}

// It is not parallel, and only -judge.full holds it to its rate, since a busy machine says nothing of that.
func TestHealthyMessagesKeepMostOfTheirRateAmongPoison(t *testing.T) {
	all, healthy, poison := oneInTwenty(20_000)
	rate := func(poisonGets int) (perSecond float64) {
		t.Run(fmt.Sprint(poisonGets), func(t *testing.T) {
			w := newWorld(t, setup{binary: fastBinary(t)})
			w.hook.failPoison(poisonGets)
			w.declare()
			w.publish(all...)
			w.start()
			w.awaitHandled(healthy...)
			calls := slices.DeleteFunc(w.hook.calls(), func(c call) bool { return !c.succeeded() })
			perSecond = float64(len(calls)) / calls[len(calls)-1].began.Sub(calls[0].began).Seconds()
			if poisonGets != http.StatusOK {
				w.takeDeadLetters(ordersQueue, len(poison))
				w.wantCalls(5, poison...)
			}
			w.wantCalls(1, healthy...)
		})
		return perSecond
	}
	shares := make([]float64, max(scaled(7), 1))
	for i := range shares {
		shares[i] = rate(http.StatusInternalServerError) / rate(http.StatusOK)
	}
	slices.Sort(shares)
	t.Logf("healthy messages kept %.2f of their rate", shares)
	if *judgeInFull && shares[len(shares)/2] <= 0.7 {
		t.Error("want over 0.7")
	}
}

var writeBugs sync.Once

// buggyBinary returns a kzhost that panics on three ids: while it admits one, and as it calls either kind of handler.
func buggyBinary(t *testing.T) string {
	dir, err := filepath.Abs(filepath.Join(buildDir, "bugs"))
	must(t, err)
	writeBugs.Do(func() {
		must(t, os.MkdirAll(dir, 0o755))
		overlay := struct{ Replace map[string]string }{map[string]string{}}
		for _, bug := range []struct{ file, function, message, id string }{
			{"consumer/way.go", "admit", "d.message", "bug-in-admit"},
			{"webhook/webhook.go", "Handle", "m", "bug-in-call"},
			{"wasm/imports.go", "encodeHead", "m", "bug-in-call"},
		} {
			path, err := filepath.Abs(filepath.Join("../internal", bug.file))
			must(t, err)
			source, err := os.ReadFile(path)
			must(t, err)
			head := regexp.MustCompile(`(?m)^func \(.*\) ` + bug.function + `\(.*\{$`)
			if !head.Match(source) {
				t.Fatalf("%s has no method %s", bug.file, bug.function)
			}
			overlay.Replace[path] = filepath.Join(dir, filepath.Base(path)+".txt") // or go would take it for a package
			panics := fmt.Sprintf(`$0 if %s.ID == %q { panic("quoting " + string(%[1]s.Body)) }`, bug.message, bug.id)
			must(t, os.WriteFile(overlay.Replace[path], head.ReplaceAll(source, []byte(panics)), 0o644))
		}
		text, err := json.Marshal(overlay)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), text, 0o644))
	})
	return build(t, "kzhost-buggy", []string{"CGO_ENABLED=0"}, "-overlay", filepath.Join(dir, "overlay.json"), "../cmd/kzhost")
}

func TestAPanicFailsItsMessageAndSparesTheHost(t *testing.T) {
	inEachLayout(t, "concurrency: 2\n", func(c court) {
		c.binary = buggyBinary(c.t)
		c.startHosts()
		c.publishInOrder("bug-in-admit", "bug-in-call")
		for _, letter := range c.takeDeadLetters(ordersQueue, 2) {
			c.wantReason(letter, "a bug in kzhost", "quoting")
		}
		c.awaitHandled(c.publishInOrder(numbered("healthy", 10)...)...)
		reports := 0
		for _, h := range c.world.hosts {
			if reports += len(h.logged("a message has met a bug")); strings.Contains(h.log.String(), "quoting") {
				c.t.Errorf("%s has logged a body", h.name)
			}
		}
		if reports == 0 {
			c.t.Error("no host has logged the bug")
		}
	})
}
