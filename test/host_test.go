package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const raceReport = "WARNING: DATA RACE"

// host is one `kzhost run` process.
type host struct {
	w      *world
	name   string
	cmd    *exec.Cmd
	log    hostLog
	addr   string // of the admin listener
	exited chan struct{}
	ended  bool // the test has seen it exit
	// interruptions are the times during which the test had it killed or frozen.
	interruptions []span
}

// start starts a host and waits until it is ready. Each env is "NAME=value".
func (w *world) start(env ...string) *host {
	w.t.Helper()
	h := w.launch(env...)
	h.awaitReady()
	return h
}

// launch starts a host and does not wait for it.
func (w *world) launch(env ...string) *host {
	w.t.Helper()
	h := &host{w: w, name: fmt.Sprint("host", len(w.hosts)+1), exited: make(chan struct{})}
	h.cmd = w.command(context.Background(), h.name, "run")
	h.cmd.Env = append(h.cmd.Env, env...)
	h.cmd.Stdout, h.cmd.Stderr = &h.log, &h.log
	must(w.t, h.cmd.Start())
	go func() {
		defer close(h.exited)
		_ = h.cmd.Wait() // the outcome is in ProcessState
	}()
	w.hosts = append(w.hosts, h)
	return h
}

// declare leaves the topology declared and no host running.
func (w *world) declare() {
	w.t.Helper()
	w.start().stop()
}

func (h *host) running() bool {
	select {
	case <-h.exited:
		return false
	default:
		return true
	}
}

func (h *host) signal(s syscall.Signal) {
	h.w.t.Helper()
	must(h.w.t, h.cmd.Process.Signal(s))
}

// wait waits for the host to exit, and returns its exit code.
func (h *host) wait() int {
	h.w.t.Helper()
	eventually(h.w.t, h.name+" exits", func() bool { return !h.running() })
	h.ended = true
	return h.cmd.ProcessState.ExitCode()
}

// stop sends SIGTERM, after which the host must exit with 0.
func (h *host) stop() {
	h.w.t.Helper()
	h.signal(syscall.SIGTERM)
	if h.wait() != 0 {
		h.w.t.Fatalf("%s after SIGTERM: %v", h.name, h.cmd.ProcessState)
	}
}

// kill is kill -9.
func (h *host) kill() {
	h.w.t.Helper()
	h.interruptions = append(h.interruptions, span{from: time.Now()})
	h.signal(syscall.SIGKILL)
	h.wait()
}

// freeze stops the process until thaw is called.
func (h *host) freeze() (thaw func()) {
	h.w.t.Helper()
	i := len(h.interruptions)
	h.interruptions = append(h.interruptions, span{from: time.Now()})
	h.signal(syscall.SIGSTOP)
	return func() {
		h.signal(syscall.SIGCONT)
		h.interruptions[i].to = time.Now()
	}
}

// close ends the process, and fails the test if it raced or exited by itself.
func (h *host) close() {
	t := h.w.t
	if !h.running() && !h.ended {
		t.Errorf("%s exited by itself: %v", h.name, h.cmd.ProcessState)
	}
	_ = h.cmd.Process.Kill() // it has usually exited
	<-h.exited
	log := h.log.String()
	if i := strings.Index(log, raceReport); i >= 0 {
		t.Errorf("%s has a data race:\n%.8000s", h.name, log[i:])
	}
	if t.Failed() {
		const shown = 6000
		if len(log) > 2*shown {
			log = log[:shown] + "\n[…]\n" + log[len(log)-shown:]
		}
		t.Logf("log of %s:\n%s", h.name, log)
	}
}

// get asks the admin listener for a path.
func (h *host) get(path string) (status int, body string) {
	t := h.w.t
	t.Helper()
	eventually(t, h.name+" listens", func() bool {
		if !h.running() {
			t.Fatalf("%s has exited: %v", h.name, h.cmd.ProcessState)
		}
		if h.addr == "" {
			h.addr = h.log.listenAddress()
		}
		return h.addr != ""
	})
	response, err := (&http.Client{Timeout: patience}).Get("http://" + h.addr + path)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func (h *host) ready() bool {
	h.w.t.Helper()
	status, _ := h.get("/readyz")
	return status == http.StatusOK
}

func (h *host) awaitReady() {
	h.w.t.Helper()
	if !poll(patience, h.ready) {
		_, body := h.get("/readyz")
		h.w.t.Fatalf("%s is not ready after %v: %s", h.name, patience, body)
	}
}

// awaitUnready waits for a 503 from /readyz that names what is down.
func (h *host) awaitUnready(down string) {
	h.w.t.Helper()
	eventually(h.w.t, "/readyz is 503 and names the "+down, func() bool {
		status, body := h.get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, down)
	})
}

// metric sums the series of that name that have all the labels, each written as `result="done"`.
// The test fails if there is none, so that a wrong name cannot pass for a count of 0.
func (h *host) metric(name string, labels ...string) int {
	h.w.t.Helper()
	var values []float64
	eventually(h.w.t, fmt.Sprint(h.name, " serves ", name, labels), func() bool {
		values = h.series(name, labels...)
		return len(values) > 0
	})
	var sum float64
	for _, value := range values {
		sum += value
	}
	return int(sum)
}

// series returns the value of each series of that name that has all the labels.
func (h *host) series(name string, labels ...string) (values []float64) {
	h.w.t.Helper()
	_, page := h.get("/metrics")
	for line := range strings.Lines(page) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		must(h.w.t, err)
		values = append(values, value)
	}
	return values
}

// messages returns how many deliveries ended as done, duplicate, parked or dead-lettered.
func (h *host) messages(result string) int {
	h.w.t.Helper()
	return h.metric("kzhost_messages_total", `result="`+result+`"`)
}

// hostLog is a host's output, which can be read while the host runs.
type hostLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *hostLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *hostLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *hostLog) listenAddress() string {
	for line := range strings.Lines(l.String()) {
		var entry struct{ Msg, Addr string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "listening" {
			return entry.Addr
		}
	}
	return ""
}
