package test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// runbookShell runs a script with kzhost on the PATH, and returns its output.
func (w *world) runbookShell(script string, env ...string) string {
	w.t.Helper()
	bin := w.t.TempDir()
	must(w.t, os.Symlink(w.binary, filepath.Join(bin, "kzhost")))
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-ec", script)
	shell.Dir, shell.Env = w.dir, slices.Concat(w.command(ctx, "command").Env, env)
	shell.Env = append(shell.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	output, err := shell.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s%v\n%s", script, err, output)
	}
	return string(output)
}

func TestRunbookDropsOnlyWhatItSaved(t *testing.T) {
	w := dlqWorld(t, setup{})
	steps := captures(`(?m)^(kzhost dlq export .*jsonl).*$`, page(t, "docs/operations.md"))
	steps = append(steps, captures(`(?m)^(kzhost dlq drop .*jsonl)$`, page(t, "docs/operations.md"))...)
	w.dlqPut(dlqLetterAt("saved", "HTTP 400", "2026-03-01T13:00:00Z"))
	w.runbookShell(steps[0])
	w.dlqPut(dlqLetterAt("ours", "HTTP 400", "2026-03-01T14:05:00Z"), dlqKitLetter("kit", "HTTP 400"))
	w.runbookShell(steps[1])
	w.dlqWant([]string{"ours", "kit"})
	w.takeDeadLetters(ordersQueue, 2)
}

// TestRunbookSolvesItsIncidents runs every command of the runbook, in its order, on a host that has the troubles.
func TestRunbookSolvesItsIncidents(t *testing.T) {
	t.Parallel()
	const token = "a-token-that-is-long-enough-for-anyone"
	w := newWorld(t, setup{config: "admin: {token: " + token + "}"})
	w.hook.answer(func(c call) int {
		switch {
		case c.id == "hopeless":
			return http.StatusBadRequest
		case strings.HasPrefix(c.id, "unlucky") && c.nth == 1:
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	w.exec(`INSERT INTO outbox (message_id, routing_key, payload, next_attempt_at) VALUES
		('revived', 'evt.order.placed', '{}', 'infinity'), ('never-wanted', 'evt.other', '{}', 'infinity')`)
	w.exec(`SELECT kzhost_publish('evt.order.placed', 1, '{"orderId": 1234}', correlation_id => 'request-42', message_id => 'order-1234')`)
	unlucky := w.insert(numbered("unlucky", 30)...)
	w.insert("hopeless")
	w.expect("", "revived", "order-1234", "hopeless") // the runbook itself accounts for these
	h := w.start()
	h.awaitMessages(31, "dead-lettered")
	h.awaitMessages(1, "done")
	eventually(t, "the rows are marked", func() bool { return w.pendingRows() == 2 })

	var transcript strings.Builder
	for _, example := range examples(t, "docs/operations.md", "sh", 14) {
		transcript.WriteString(w.runbookShell(example, "KZ=http://"+h.addr, "ADMIN_TOKEN="+token, "no_proxy=127.0.0.1",
			fmt.Sprint("PID=", h.cmd.Process.Pid)))
	}

	w.awaitDone(ordersQueue, append(unlucky, "revived")...)
	eventually(t, "the host has reloaded", func() bool { return h.metric("kzhost_reloads_total", `result="applied"`) == 1 })
	w.mustRun("status", "--strict")
	if saved, _ := os.ReadFile(filepath.Join(w.dir, "rejected.jsonl")); !strings.Contains(string(saved), "hopeless") {
		t.Errorf("the dropped letter was not saved: %s", saved)
	}
	for _, shown := range examples(t, "docs/operations.md", "text", 2) {
		shown = strings.ReplaceAll(shown, "40000", "31")
		for line := range strings.Lines(shown) {
			words := strings.Fields(line)
			for i, word := range words {
				if strings.HasPrefix(word, "2026-") {
					words[i] = statusTime
				}
			}
			statusWantLines(t, transcript.String(), strings.Join(words, " "))
		}
	}
}
