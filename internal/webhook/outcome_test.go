package webhook

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

func TestStatusDecidesTheOutcome(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("a redirect was followed")
		}
		status, _ := strconv.Atoi(r.Header.Get("Idempotency-Key"))
		w.Header().Set("Location", "/elsewhere")
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(status)
	})
	w := openURL(t, address)
	for kind, statuses := range map[message.Kind][]int{
		message.Done:        {200, 201, 202, 204, 299},
		message.Permanent:   {400, 413, 415, 422},
		message.Failed:      {301, 302, 304, 307, 401, 403, 404, 408, 409, 500, 504, 599},
		message.Unavailable: {502, 503},
		message.Refused:     {429},
	} {
		for _, status := range statuses {
			m := event()
			m.ID = strconv.Itoa(status)
			o := call(t, w, m)
			if o.Kind != kind || o.SlowDown != (status == 429) {
				t.Errorf("%d: got %+v, want %v", status, o, kind)
			}
			if kind != message.Done && (o.Summary != "HTTP "+m.ID || o.RetryAfter != 7*time.Second) {
				t.Errorf("%d: got %+v", status, o)
			}
		}
	}
}

func TestConfiguredStatusesOverrideOnlyTheirOwn(t *testing.T) {
	statuses := map[int]message.Kind{
		409: message.Done, 404: message.Permanent, 202: message.Failed,
		400: message.Unavailable, 423: message.Refused, 429: message.Failed,
	}
	w := open(t, config.Webhook{Statuses: statuses, URL: config.Secret(serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.Header.Get("Idempotency-Key"))
		w.WriteHeader(status)
	}))})
	want := map[int]message.Kind{200: message.Done, 422: message.Permanent, 500: message.Failed}
	maps.Copy(want, statuses)
	for status, kind := range want {
		m := event()
		m.ID = strconv.Itoa(status)
		if o := call(t, w, m); o.Kind != kind || o.SlowDown {
			t.Errorf("%d: got %+v, want %v", status, o, kind)
		}
	}
}

func TestRetryAfterNeverOverflows(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	for value, seconds := range map[string]int{
		"": 0, "soon": 0, "-5": 0, "120": 120,
		"999999999":                     999999999,
		"99999999999999999999999999":    math.MaxInt32,
		"Wed, 02 Jan 2030 03:05:35 GMT": 90,
		"Wed, 02 Jan 2030 03:00:00 GMT": 0,
		"Fri, 31 Dec 9999 23:59:59 GMT": math.MaxInt32,
	} {
		if got := retryAfter(value, now); got != time.Duration(seconds)*time.Second {
			t.Errorf("%q: got %v, want %d s", value, got, seconds)
		}
	}
}

func TestTheAnswersCauseIsInTheReason(t *testing.T) {
	const problem, json, status = "application/problem+json; charset=utf-8", "application/json", "HTTP 422 Unprocessable Entity"
	for _, c := range []struct{ contentType, body, want string }{
		{problem, `{"code":"no_user","detail":"No such\r\nuser.","requestId":"r-9","title":"x"}`, ": [no_user] (requestId r-9) No such user."},
		{problem, `{"code":40001,"detail":{},"title":"Invalid"}`, ": [40001] Invalid"},
		{problem, `<html>`, ""},
		{json, `{"error": "no such user"}`, ": no such user"},
		{json, `{"error": {"type": "card_error", "message": "Declined."}}`, ": Declined."},
		{json, `{"error": "invalid_grant", "error_description": "It has expired."}`, ": It has expired."},
		{json, `{"statusCode":422,"message":["sum must be positive"],"error":"Unprocessable Entity"}`, ": sum must be positive"}, // NestJS
		{json, `{"detail":[{"loc":["body","sum"],"msg":"Field required"}]}`, ": Field required"},                                 // FastAPI
		{problem, `{"title":"Invalid.","errors":{"Sum":["Too low."]}}`, `: {"Sum":["Too low."]}`},                                // ASP.NET
		{json, `{"timestamp":"2030-01-02","status":422,"error":"Unprocessable Entity"}`, ""},                                     // Spring Boot
		{json, "{\n  \"email\": [\"is taken\"]\n}", `: {"email":["is taken"]}`},                                                  // Rails
		{json, `"no such user"`, ": no such user"},
		{json, `{}`, ""},
		{"text/plain", "\r\nno such user\r\n\tat Users.find", ": no such user"},
		{"text/html", "no such user", ": no such user"},
		{"text/html", "<!DOCTYPE html>\n<title>Error</title><pre>Error: no &quot;user&quot;<br> at find</pre>", `: Error: no "user"`}, // Express
		{"text/html", "<html><head><title>422 Unprocessable Entity</title></head><h1>nginx</h1>", ""},
		{"text/html", "<style>p {}</style><p>no such user</p>", ": no such user"},
		{"application/x-protobuf", "\x08\xff", ""},
	} {
		o := call(t, openURL(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			w.WriteHeader(http.StatusUnprocessableEntity)
			fmt.Fprint(w, c.body)
		})), event())
		expect(t, o, message.Permanent, "HTTP 422")
		if o.Reason != status+c.want || o.Detail != status+"\n"+strings.ToValidUTF8(c.body, "?") {
			t.Errorf("%s: got reason %q and detail %q", c.body, o.Reason, o.Detail)
		}
	}
}

func TestLongAnswersAreClipped(t *testing.T) {
	o := call(t, openURL(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprintf(w, `{"detail":"%s","requestId":"r-9"}`, strings.Repeat("€", 10_000))
	})), event())
	if len(o.Reason) > maxReason || len(o.Detail) > maxDetail || !utf8.ValidString(o.Reason+o.Detail) ||
		!strings.Contains(o.Reason, "r-9) €€€") {
		t.Errorf("got %+v", o)
	}
}

func TestOutcomesNeverHoldTheURLsSecrets(t *testing.T) {
	echo := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprintf(w, `{"detail":%q}`, fmt.Sprintln("Cannot POST", r.RequestURI, r.URL.Path, r.FormValue("token"),
			user, password, r.Header.Get("Authorization"), r.Header.Get("X-Key")))
	})
	mirror, _ := serveRaw(t, func(p peer) {
		line, _ := p.in.ReadString('\n')
		p.send(line + "\r\n")
		p.awaitClose()
	})
	for _, address := range []string{echo, mirror, closedPort(t)} {
		o := call(t, open(t, config.Webhook{
			URL:     config.Secret(strings.Replace(address, "//", "//hush1:hush2@", 1) + "/hush%203?token=hush4"),
			Headers: map[string]config.Secret{"X-Key": "hush5"},
		}), event())
		text := o.Summary + o.Reason + o.Detail
		if o.Reason == "" || strings.Contains(text, "hush") || strings.Contains(text, "aHVzaD") {
			t.Errorf("got %+v", o)
		}
		if address == echo && !strings.Contains(o.Reason, "Cannot POST [redacted]") {
			t.Errorf("the rest of the answer is lost: %q", o.Reason)
		}
	}
}

func TestA2xxThatMeansFailureKeepsItsWaitAndItsBody(t *testing.T) {
	w := open(t, config.Webhook{
		Statuses: map[int]message.Kind{http.StatusAccepted: message.Failed},
		URL: config.Secret(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "60")
			w.WriteHeader(http.StatusAccepted)
			_, _ = w.Write([]byte("still busy"))
		})),
	})
	if got := call(t, w, event()); got.RetryAfter != time.Minute || !strings.Contains(got.Detail, "still busy") {
		t.Errorf("got %+v", got)
	}
}
