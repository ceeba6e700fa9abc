package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/sdk/sdktest"
)

var _ = sdktest.InitConfig(map[string]string{"url": "http://api.test/notify?key=hidden", "token": "t0ken"})

func notify(t *testing.T, id string, answer http.HandlerFunc) sdktest.Result {
	t.Helper()
	server := httptest.NewServer(answer)
	defer server.Close()
	return sdktest.Run(t, sdktest.Call{ID: id, Body: `{"order": 7}`, Server: server})
}

func TestTheBodyIsPostedUnderItsID(t *testing.T) {
	for id, key := range map[string]string{"o-1": "o-1", "a\r\nb": "a%0D%0Ab"} {
		var got string
		notify(t, id, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a short body fails the comparison below
			got = fmt.Sprintf("%s %s %s %s %s", r.Method, r.URL.Path, r.Header.Get("Idempotency-Key"), r.Header.Get("Authorization"), body)
		}).WantDone(t)
		if want := "POST /notify " + key + ` Bearer t0ken {"order": 7}`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheStatusDecidesTheOutcome(t *testing.T) {
	for status, want := range map[int]sdktest.Outcome{
		200: sdktest.Done, 204: sdktest.Done, 302: sdktest.Failed, 401: sdktest.Failed, 500: sdktest.Failed,
		400: sdktest.Permanent, 422: sdktest.Permanent, 429: sdktest.Unavailable, 503: sdktest.Unavailable,
	} {
		notify(t, "o-1", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/login" {
				w.Header().Set("Location", "/login")
				w.WriteHeader(status)
			}
		}).Want(t, want, fmt.Sprint(status))
	}
}

func TestRetryAfterIsPassedOn(t *testing.T) {
	inAnHour := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	for header, want := range map[string]time.Duration{"1200": 20 * time.Minute, inAnHour: time.Hour, "soon": 0, "-900": 0} {
		got := notify(t, "o-1", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		if got.RetryAfter.Round(10*time.Minute) != want {
			t.Errorf("%s: got %v, want %v", header, got.RetryAfter, want)
		}
	}
}

func TestAnAPIThatIsDownSpendsNoAttempt(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	got := sdktest.Run(t, sdktest.Call{Server: server})
	if got.Want(t, sdktest.Refused, "cannot connect"); strings.Contains(got.Err.Error(), "hidden") {
		t.Errorf("the reason quotes the URL: %v", got.Err)
	}
}
