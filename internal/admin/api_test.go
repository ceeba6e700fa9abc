package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/ingest"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/ops"
)

const token = "correct-horse"

// idleHost has a file with a token and nothing else, so no request reaches a server.
type idleHost struct {
	operator atomic.Pointer[ops.Operator]
	users    atomic.Int64
}

func newIdleHost(t *testing.T, token config.Secret) *idleHost {
	h := &idleHost{}
	h.reload(t, token)
	return h
}

func (h *idleHost) reload(t *testing.T, token config.Secret) {
	operator := ops.NewOperator(&config.Config{Producer: "shop", Admin: config.Admin{Token: token}})
	t.Cleanup(operator.Close)
	h.operator.Store(operator)
}

func (h *idleHost) Operator() (*ops.Operator, func()) {
	h.users.Add(1)
	return h.operator.Load(), func() { h.users.Add(-1) }
}

func (h *idleHost) Publisher() (*ingest.Publisher, func()) {
	publisher := ingest.NewPublisher(h.operator.Load().Config())
	return publisher, publisher.Close
}

func (*idleHost) Activity() Activity          { return Activity{} }
func (*idleHost) SetPaused(string, bool) bool { return false }

func unlistened(host Host, log *slog.Logger) *Server {
	return newServer(Options{Host: host, Log: log}, nil)
}

func call(h http.Handler, method, target, authorization, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header.Set("Authorization", authorization)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func somePath(rt route) string {
	return strings.NewReplacer("{$}", "", "{file}", "main.js", "{type}", "a", "{job}", "a").Replace(rt.path)
}

func TestEveryPathOfTheAPINeedsTheExactToken(t *testing.T) {
	s := unlistened(newIdleHost(t, token), quiet())
	for _, rt := range s.routes() {
		if !strings.HasPrefix(rt.path, "/v1/") {
			continue
		}
		for _, wrong := range []string{"", "Bearer", "Bearer ", token, "Basic " + token, "Bearer " + token[1:], "Bearer " + token + "x"} {
			w := call(s.handler(), rt.method, somePath(rt)+"?token="+token, wrong, "")
			if w.Code != http.StatusUnauthorized || w.Header().Get("WWW-Authenticate") == "" {
				t.Errorf("%s with %q: got %d", rt.path, wrong, w.Code)
			}
		}
	}
}

func TestAReloadChangesTheTokenAndNoTokenServesNothing(t *testing.T) {
	host := newIdleHost(t, token)
	s := unlistened(host, quiet())
	status := func(token string) int { return call(s.handler(), "GET", "/v1/flow", "bearer "+token, "").Code }
	before := status(token)
	host.reload(t, "new")
	if got := []int{before, status(token), status("new")}; !slices.Equal(got, []int{200, 401, 200}) {
		t.Errorf("got %v", got)
	}

	host.reload(t, "")
	for _, rt := range s.routes() {
		if rt.access == open {
			continue
		}
		if w := call(s.handler(), rt.method, somePath(rt), "Bearer ", ""); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), "admin.token") {
			t.Errorf("%s: got %d %s", rt.path, w.Code, w.Body)
		}
	}
	if n := host.users.Load(); n != 0 {
		t.Errorf("%d requests still hold an operator", n)
	}
}

func TestInputThatWouldBeIgnoredIsRefused(t *testing.T) {
	h := unlistened(newIdleHost(t, token), quiet()).handler()
	for _, c := range []struct{ request, body, want string }{
		{"POST /v1/dlq/drop?queue=q&all=true&dry-run=true", "", `"field":"dry-run","code":"unknown"`},
		{"POST /v1/dlq/drop?queue=q&type=a&id=", "", `"field":"id","code":"invalid"`},
		{"POST /v1/dlq/drop?queue=q&id=a&id=b", "", `"field":"id","code":"invalid"`},
		{"POST /v1/dlq/drop?queue=q&type=a&id=%zz", "", `"field":"query"`},
		{"POST /v1/dlq/drop?queue=q&all=true", `{"dryRun": true}`, `"field":"body"`},
		{"POST /v1/dlq/drop?queue=q&all=true", "null", `"field":"body"`},
		{"POST /v1/dlq/replay?queue=q&all=true", `[{"id": "a"}]`, `"field":"body"`},
		{"POST /v1/queues/pause?queue=q", "[]", `"field":"body"`},
		{"POST /v1/dlq/drop?queue=q&all=true&dryRun=yes", "", `"field":"dryRun"`},
		{"POST /v1/dlq/drop?queue=q&all=true&limit=0", "", `"field":"limit"`},
		{"POST /v1/dlq/replay?all=true&rate=50", "", `"detail":"queue: is required; rate: must be calls per unit of time`},
		{"POST /v1/outbox/drop?type=a&until=soon", "", `"field":"until"`},
		{"POST /v1/outbox/drop", "", `"field":"all"`},
		{"GET /v1/dlq/list?queue=q&limit=1001", "", "from 1 to 1000"},
		{"POST /v1/events/a?version=0", "{}", `"field":"version"`},
		{"POST /v1/events/a", "{", `"field":"body"`},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		if w := call(h, method, target, "Bearer "+token, c.body); w.Code != http.StatusUnprocessableEntity || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s: got %d %s", c.request, w.Code, w.Body)
		}
	}
	if w := call(h, "POST", "/v1/events/a", "Bearer "+token, strings.Repeat("1", message.MaxBody+1)); w.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("a body past the limit: got %d", w.Code)
	}
	if jobs := call(h, "GET", "/v1/jobs", "Bearer "+token, "").Body.String(); jobs != `{"jobs":[]}`+"\n" {
		t.Errorf("refused requests left jobs: %s", jobs)
	}
}

func TestOnlyTheLogHasTheCauseOfA500(t *testing.T) {
	var logged bytes.Buffer
	s := unlistened(newIdleHost(t, token), slog.New(slog.NewTextHandler(&logged, nil)))
	w := call(s.serve(route{handle: func(*request) error { return errors.New("relation wallets") }}), "GET", "/", "Bearer "+token, "")
	if w.Code != http.StatusInternalServerError || strings.Contains(w.Body.String(), "wallets") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
	if id := w.Header().Get("X-Request-Id"); !strings.Contains(logged.String(), "requestId="+id+` error="relation wallets"`) {
		t.Errorf("request %s is not in the log: %s", id, &logged)
	}
}

func TestLongReadsAreFewAndEndInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := unlistened(newIdleHost(t, token), quiet()).serve(route{long: true, handle: func(r *request) error {
			<-r.Context().Done()
			return r.Context().Err()
		}})
		began := time.Now()
		var readers sync.WaitGroup
		for range maxLongReads {
			readers.Go(func() {
				if w := call(h, "GET", "/", "Bearer "+token, ""); !strings.Contains(w.Body.String(), `"code":"timeout"`) || time.Since(began) != longTime {
					t.Errorf("after %v: %s", time.Since(began), w.Body)
				}
			})
		}
		synctest.Wait()
		if w := call(h, "GET", "/", "Bearer "+token, ""); w.Code != http.StatusTooManyRequests {
			t.Errorf("one more: got %d", w.Code)
		}
		readers.Wait()
	})
}

func TestAListStopsAtItsLimitOrItsBytes(t *testing.T) {
	for _, c := range []struct {
		have, size, want int
		truncated        bool
	}{{100, 1, 100, false}, {101, 1, 100, true}, {50, 1 << 20, 8, true}} {
		h := unlistened(newIdleHost(t, token), quiet()).serve(route{handle: func(r *request) error {
			return answerList(r, func(limit int, visit func(string) error) (err error) {
				for i := 0; i < min(limit, c.have) && err == nil; i++ {
					err = visit("X" + strings.Repeat("y", c.size))
				}
				return err
			})
		}})
		body := call(h, "GET", "/", "Bearer "+token, "").Body.String()
		if n := strings.Count(body, "X"); n != c.want || !strings.Contains(body, fmt.Sprint(`"truncated":`, c.truncated)) {
			t.Errorf("%+v: got %d items, and %s", c, n, body[len(body)-20:])
		}
	}
}

func TestManyConsolesShareOneStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared sharedStatus
		asked, operator := 0, &ops.Operator{}
		ask := func() ops.Status { asked++; return ops.Status{} }
		for range 1000 { // a hundred requests a second
			shared.get(operator, ask)
			time.Sleep(10 * time.Millisecond)
		}
		shared.get(operator, ask)
		shared.get(&ops.Operator{}, ask) // after a reload
		if asked != 12 {
			t.Errorf("the servers were asked %d times", asked)
		}
	})
}

func TestJobsAreBoundedAndAllStopWithTheServer(t *testing.T) {
	host := newIdleHost(t, token)
	js := &jobs{host: host, log: quiet()}
	start := func(id int, endless bool) error {
		begun, err := js.start(&job{ID: fmt.Sprint(id)}, func(ctx context.Context, _ *ops.Operator, progress func(int, int)) (jobResult, error) {
			if endless {
				progress(1, 2)
				<-ctx.Done()
			}
			return jobResult{Rows: &ops.RowsChanged{}}, ctx.Err()
		})
		if err == nil {
			<-begun
		}
		return err
	}
	for i := range 100 + maxRunningJobs {
		if err := start(i, i == 0 || i > 100); err != nil {
			t.Fatal(err)
		}
	}
	if err := start(-1, true); err == nil || problemOf(err).Status != http.StatusTooManyRequests {
		t.Errorf("one more: got %v", err)
	}

	js.close()

	if oldest, _ := js.get("0", false); oldest.State != jobStopped || len(js.list()) != maxKeptJobs || host.users.Load() != 0 {
		t.Errorf("the oldest is %q, %d are kept, and %d hold an operator", oldest.State, len(js.list()), host.users.Load())
	}
	if err := start(-1, true); !errors.Is(err, context.Canceled) {
		t.Errorf("after the end: got %v", err)
	}
}

func TestAnotherSiteIsGivenNothing(t *testing.T) {
	s := unlistened(newIdleHost(t, token), quiet())
	for _, request := range []string{"GET /", "GET /console/icon.svg", "GET /v1/flow", "OPTIONS /v1/dlq/drop", "GET /nothing"} {
		method, path, _ := strings.Cut(request, " ")
		header := call(s.handler(), method, path, "Bearer "+token, "").Header()
		policy := header.Get("Content-Security-Policy")
		for _, want := range []string{"default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} {
			if !strings.Contains(policy, want) || strings.Contains(policy, "unsafe") {
				t.Errorf("%s has the policy %q", request, policy)
			}
		}
		for name := range header {
			if name == "Set-Cookie" || strings.HasPrefix(name, "Access-Control-") {
				t.Errorf("%s has the header %s", request, name)
			}
		}
	}
}

func TestTheConsoleUsesEachOfItsFilesAndNoOther(t *testing.T) {
	have, _ := fs.Glob(files, "console/*")
	used := []string{"console/index.html"}
	for _, name := range have {
		text, _ := files.ReadFile(name)
		for _, match := range regexp.MustCompile(`"(?:\./|console/)([\w.-]+)"`).FindAllSubmatch(text, -1) {
			used = append(used, "console/"+string(match[1]))
		}
	}
	slices.Sort(used)
	if used = slices.Compact(used); !slices.Equal(have, used) {
		t.Errorf("it has %v\nand uses %v", have, used)
	}
}

func TestLoginLinkKeepsTheTokenInTheFragment(t *testing.T) {
	for addr, want := range map[string]string{
		"127.0.0.1:9464": "http://127.0.0.1:9464/#token=a%2Bb%26c",
		"[::]:80":        "http://localhost:80/#token=a%2Bb%26c",
	} {
		if got := LoginLink(addr, "a+b&c"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
