package webhook

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

func credentials(tokenURL string) *config.OAuth2 {
	return &config.OAuth2{
		TokenURL: config.Secret(tokenURL + "/hush?key=hush"), ClientID: "kzhost", ClientSecret: "hush", Scopes: []string{"read", "write"},
	}
}

func issue(w http.ResponseWriter, token string, seconds int) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token": %q, "token_type": "bearer", "expires_in": %d}`, token, seconds)
}

// api takes the tokens hush-<n>, from the oldest on, and echoes any other.
type api struct {
	url              config.Secret
	oldest, requests atomic.Int32
}

func newAPI(t *testing.T) *api {
	a := &api{}
	a.url = config.Secret(serve(t, func(w http.ResponseWriter, r *http.Request) {
		a.requests.Add(1)
		sent := r.Header.Get("Authorization")
		if n, err := strconv.Atoi(strings.TrimPrefix(sent, "Bearer hush-")); err != nil || n < int(a.oldest.Load()) {
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"detail": "%s is revoked"}`, sent)
		}
	}))
	return a
}

// openOAuth2 returns a webhook for the API, with an issuer that numbers its tokens from 1.
func (a *api) openOAuth2(t *testing.T, seconds int) (w *Webhook, issued *atomic.Int32) {
	issued = new(atomic.Int32)
	tokenURL := serve(t, func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		if got := fmt.Sprintln(id, secret, r.PostFormValue("grant_type"), r.PostFormValue("scope")); got != "kzhost hush client_credentials read write\n" {
			t.Errorf("the issuer was asked with %q", got)
		}
		issue(w, fmt.Sprint("hush-", issued.Add(1)), seconds)
	})
	return open(t, config.Webhook{URL: a.url, OAuth2: credentials(tokenURL)}), issued
}

func TestConcurrentCallsShareATokenAndOutliveItsRevocation(t *testing.T) {
	api := newAPI(t)
	w, issued := api.openOAuth2(t, 3600)
	for round := range int32(3) {
		api.oldest.Store(round + 1)
		var calls sync.WaitGroup
		for range 32 {
			calls.Go(func() {
				if o := call(t, w, event()); o.Kind != message.Done {
					t.Errorf("got %+v", o)
				}
			})
		}
		calls.Wait()
		if got := issued.Load(); got != round+1 {
			t.Fatalf("%d tokens were fetched, want %d", got, round+1)
		}
	}
}

func TestTokenIsRenewedBeforeItExpires(t *testing.T) {
	for seconds, want := range map[int]int32{1: 2, 0: 1} { // 0: the issuer names no expiry
		w, issued := newAPI(t).openOAuth2(t, seconds)
		expect(t, call(t, w, event()), message.Done, "")
		time.Sleep(time.Duration(seconds) * 900 * time.Millisecond)
		expect(t, call(t, w, event()), message.Done, "")
		if got := issued.Load(); got != want {
			t.Errorf("expires_in %d: %d tokens were fetched, want %d", seconds, got, want)
		}
	}
}

func TestEndless401FailsWithoutFloodingTheIssuerOrLeakingTheToken(t *testing.T) {
	api := newAPI(t)
	api.oldest.Store(math.MaxInt32)
	w, issued := api.openOAuth2(t, 3600)
	began := time.Now()
	for range 100 {
		o := call(t, w, event())
		expect(t, o, message.Failed, "HTTP 401")
		if !strings.Contains(o.Reason, "Bearer [redacted] is revoked") || strings.Contains(o.Detail, "hush") {
			t.Fatalf("got %+v", o)
		}
	}
	if got, most := float64(issued.Load()), fetchesAtOnce+fetchesPerSecond*time.Since(began).Seconds(); got > most {
		t.Errorf("%v tokens were fetched, want %v at most", got, most)
	}
}

func TestTokenThatCannotBeHadIsRefusedAndNoSecretIsTold(t *testing.T) {
	api := newAPI(t)
	answering := func(status int, body string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", api.url.Reveal())
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
	}
	garbled, _ := serveRaw(t, func(p peer) {
		p.request()
		p.send("hush\r\n\r\n")
	})
	for tokenURL, want := range map[string]string{
		answering(401, `{"error": "invalid_client", "error_description": "hush"}`): "HTTP 401 (invalid_client); check client-id",
		answering(500, `{"error": "hush"}`):                                        "HTTP 500",
		answering(307, ``):                                                         "redirects are not followed",
		answering(200, `hush`):                                                     "no usable access_token",
		answering(200, `{"access_token": "hush\r\nHost: other"}`):                  "no usable access_token",
		closedPort(t): "connection refused",
		garbled:       "no HTTP answer",
	} {
		o := call(t, open(t, config.Webhook{URL: api.url, OAuth2: credentials(tokenURL)}), event())
		if o.Kind != message.Refused || !strings.Contains(o.Summary, want) || strings.Contains(fmt.Sprint(o), "hush") {
			t.Errorf("got %+v, want %q", o, want)
		}
	}
	if n := api.requests.Load(); n > 0 {
		t.Errorf("the API got %d requests", n)
	}
}

func TestSilentIssuerIsRefused(t *testing.T) {
	silent, _ := serveRaw(t, peer.awaitClose)
	w, err := New(config.Queue{Timeout: 300 * time.Millisecond, Webhook: &config.Webhook{URL: config.Secret(silent), OAuth2: credentials(silent)}}, "", new(Pools))
	if err != nil {
		t.Fatal(err)
	}
	expect(t, call(t, w, event()), message.Refused, "no token: webhook.oauth2: the token-url did not answer in time")
}

func TestEachCallWaitsForATokenUnderItsOwnContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBearer(func(ctx context.Context) grant {
			select {
			case <-time.After(10 * time.Second):
				return grant{token: "token"}
			case <-ctx.Done():
				return grant{failure: "gave up"}
			}
		}, rate.NewLimiter(rate.Inf, 0))
		began := time.Now()
		var calls sync.WaitGroup
		for _, c := range []struct {
			limit, ends time.Duration
			token       string
		}{
			{2 * time.Second, 2 * time.Second, ""},   // fetches, and gives up
			{time.Second, time.Second, ""},           // gives up while it waits
			{time.Minute, 12 * time.Second, "token"}, // takes the fetch over
			{time.Minute, 12 * time.Second, "token"}, // shares it
		} {
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), c.limit)
				defer cancel()
				if g := b.get(ctx, ""); g.token != c.token || time.Since(began) != c.ends {
					t.Errorf("%+v: got %+v after %v", c, g, time.Since(began))
				}
			})
			synctest.Wait()
		}
		calls.Wait()
	})
}

func TestAFailedRenewalKeepsATokenThatStillServes(t *testing.T) {
	b := newBearer(func(context.Context) grant { return grant{failure: "down"} }, rate.NewLimiter(rate.Inf, 1))
	b.latest.Store(&grant{token: "due", renewAt: time.Now().Add(-time.Minute), expiry: time.Now().Add(time.Hour)})
	if got := b.get(t.Context(), ""); got.token != "due" {
		t.Errorf("got %+v", got)
	}
	if got := b.get(t.Context(), "due"); got.token != "" {
		t.Errorf("got %+v after its rejection", got)
	}
}

func TestAnIssuerThatHangsDelaysOneCallWhileTheTokenServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBearer(func(context.Context) grant {
			time.Sleep(time.Second)
			return grant{failure: "timeout"}
		}, rate.NewLimiter(rate.Inf, 1))
		b.latest.Store(&grant{token: "due", renewAt: time.Now(), expiry: time.Now().Add(time.Hour)})
		var delayed atomic.Int32
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				for range 3 {
					began := time.Now()
					if b.get(t.Context(), "").token != "due" || time.Since(began) > 0 {
						delayed.Add(1)
					}
				}
			})
		}
		if calls.Wait(); delayed.Load() != 1 {
			t.Errorf("%d calls were delayed or got no token", delayed.Load())
		}
	})
}

func TestParamsGoIntoTheTokenRequest(t *testing.T) {
	const audience = "https://billing.example.com/?a=1&b"
	auth0 := credentials(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("audience") == audience {
			issue(w, "hush-1", 3600)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"error": "access_denied"}`)
	}))
	cfg := config.Webhook{URL: newAPI(t).url, OAuth2: auth0}
	expect(t, call(t, open(t, cfg), event()), message.Refused,
		"no token: webhook.oauth2: the token-url answered HTTP 403 (access_denied); check the audience or resource under params")
	auth0.Params = map[string]config.Secret{"audience": audience}
	expect(t, call(t, open(t, cfg), event()), message.Done, "")
}
