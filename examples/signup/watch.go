package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// watch counts and prints the webhook's calls, during the tour and after it.
func (t *tour) watch(webhook http.HandlerFunc) http.HandlerFunc {
	t.calls = map[string]int{}
	return func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get("Idempotency-Key")
		t.mu.Lock()
		t.calls[id]++
		call := t.calls[id]
		t.mu.Unlock()

		answer := &statusWriter{ResponseWriter: w}
		webhook(answer, r)
		say("webhook: event %q, call %d: %d %s", id, call, answer.status, http.StatusText(answer.status))
	}
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (t *tour) callsFor(id string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.calls[id]
}

// until does something, and waits until kzhost's metrics show that both queues
// have settled one more message with that result.
func (t *tour) until(ctx context.Context, result string, do func() error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	before, err := t.settled(ctx, result)
	if err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	for {
		now, err := t.settled(ctx, result)
		if err != nil {
			return fmt.Errorf("waiting for both queues to count a message as %s: %w", result, err)
		}
		if now[pluginQueue] > before[pluginQueue] && now[webhookQueue] > before[webhookQueue] {
			return nil
		}
		time.Sleep(25 * time.Millisecond)
	}
}

// settled returns, by queue, how many messages kzhost has settled with that result.
func (t *tour) settled(ctx context.Context, result string) (map[string]float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.metricsURL, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	counts := map[string]float64{}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		for _, queue := range []string{pluginQueue, webhookQueue} {
			series := fmt.Sprintf("kzhost_messages_total{queue=%q,result=%q} ", queue, result)
			if value, found := strings.CutPrefix(lines.Text(), series); found {
				if counts[queue], err = strconv.ParseFloat(value, 64); err != nil {
					return nil, err
				}
			}
		}
	}
	return counts, lines.Err()
}
