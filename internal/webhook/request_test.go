package webhook

import (
	"bytes"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.opentelemetry.io/otel/propagation"
	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

const (
	oldSecret = "whsec_b2xkLW9sZC1vbGQtb2xkLW9sZC1vbGQt"
	newSecret = "whsec_bmV3LW5ldy1uZXctbmV3LW5ldy1uZXct"
)

func verify(r received, secret string) error {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	return verifier.Verify(r.body, r.Header)
}

func TestRequestCarriesTheMessageAndTheTrace(t *testing.T) {
	address, requests := record(t)
	w := open(t, config.Webhook{URL: config.Secret(address), Headers: map[string]config.Secret{"x-api-key": "50%"}})
	const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	ctx := propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": traceparent, "tracestate": "a=1%"})
	m := event()
	m.Attempt, m.ContentEncoding, m.Body = 3, "gzip", []byte("\x1f\x8b\x08")
	m.Headers = append(m.Headers,
		message.Header{Name: "Authorization", Value: "Bearer forged"},
		message.Header{Name: "kz-attempt", Value: "99"},
		message.Header{Name: "note", Value: " é 5%\r\n"},
		message.Header{Name: "traceparent", Value: "the publisher's"},
		message.Header{Name: "tracestate", Value: "the publisher's"},
	)

	expect(t, w.Handle(ctx, m), message.Done, "")

	r := await(t, requests)
	want := http.Header{}
	for name, value := range map[string]string{
		"User-Agent": "kzhost/test", "X-Api-Key": "50%",
		"Content-Length": "3", "Content-Type": "application/json", "Content-Encoding": "gzip",
		"Idempotency-Key": "id-1", "webhook-id": "id-1", "X-Request-Id": "corr-1",
		"kz-type": "evt.user.registered", "kz-version": "1", "kz-producer": "users",
		"kz-correlation-id": "corr-1", "kz-occurred-at": "2030-01-02T03:04:05Z",
		"kz-routing-key": "evt.user.registered", "kz-queue": "mail", "kz-attempt": "3",
		"kz-header-Authorization": "Bearer forged", "kz-header-kz-attempt": "99",
		"kz-header-note": "%20%C3%A9 5%25%0D%0A",
		"traceparent":    traceparent, "tracestate": "a=1%",
	} {
		want.Set(name, value)
	}
	if r.Method != http.MethodPost || !bytes.Equal(r.body, m.Body) || !reflect.DeepEqual(r.Header, want) {
		t.Errorf("got %s %q with\n%v\nwant\n%v", r.Method, r.body, r.Header, want)
	}
}

func TestBodiesOfEverySizeArriveWholeAndSigned(t *testing.T) {
	address, requests := record(t)
	w := open(t, config.Webhook{URL: config.Secret(address), Secrets: []config.Secret{oldSecret, newSecret}})
	for _, size := range []int{0, 1, smallRequest, 15 << 20, 2} {
		m := event()
		m.Body = bytes.Repeat([]byte("\x00\xff\r\n!"), size/5+1)[:size]
		expect(t, call(t, w, m), message.Done, "")
		r := await(t, requests)
		if !bytes.Equal(r.body, m.Body) {
			t.Fatalf("%d bytes arrived as %d other ones", size, len(r.body))
		}
		for _, secret := range []string{oldSecret, newSecret} {
			if err := verify(r, secret); err != nil {
				t.Fatalf("%d bytes: %v", size, err)
			}
		}
	}
}

func TestAnyBytesArriveDecodableAndInjectNothing(t *testing.T) {
	address, requests := record(t)
	w := open(t, config.Webhook{URL: config.Secret(address), Secrets: []config.Secret{newSecret}})
	pieces := rapid.OneOf(
		rapid.SampledFrom([]string{"\r\nX-Injected: 1", "\r\n\r\n", " ", "\t", "%", "%0A", ":", "+", "é"}),
		rapid.Map(rapid.Byte(), func(b byte) string { return string([]byte{b}) }),
	)
	text := rapid.Map(rapid.SliceOfN(pieces, 1, 6), func(s []string) string { return strings.Join(s, "") })

	rapid.Check(t, func(rt *rapid.T) {
		name, value := text.Draw(rt, "name"), text.Draw(rt, "value")
		m := &message.Message{
			ID: value, Queue: value, RoutingKey: value, ContentType: value, Attempt: 1,
			Properties: message.Properties{ReplyTo: value},
			Headers:    []message.Header{{Name: name, Value: value}, {Name: message.HeaderCorrelationID, Value: value}},
		}
		if o := call(t, w, m); o.Kind != message.Done {
			rt.Fatalf("not delivered: %+v", o)
		}
		r := await(t, requests)
		if err := verify(r, newSecret); err != nil {
			rt.Fatal(err)
		}
		for _, ours := range []string{"User-Agent", "Content-Length", "kz-attempt", "webhook-timestamp", "webhook-signature"} {
			r.Header.Del(ours)
		}
		if len(r.Header) != 9 {
			rt.Fatalf("want the message's 9 headers, got %v", r.Header)
		}
		for key, values := range r.Header {
			if decoded, err := url.PathUnescape(values[0]); err != nil || decoded != value || len(values) != 1 {
				rt.Fatalf("%s arrived as %q", key, values)
			}
			if sent, foreign := strings.CutPrefix(key, "Kz-Header-"); foreign {
				if decoded, err := url.PathUnescape(sent); err != nil || !strings.EqualFold(decoded, name) {
					rt.Fatalf("the name arrived as %q", sent)
				}
			}
		}
	})
}

func TestMessageWithoutIDIsNeverMistakenForADuplicate(t *testing.T) {
	address, requests := record(t)
	bare := &message.Message{Queue: "mail", Attempt: 1, Body: []byte("same")}

	expect(t, call(t, openURL(t, address), bare), message.Done, "")
	if r := await(t, requests); len(r.Header) != 5 { // the length, the type, the agent, the queue and the attempt
		t.Errorf("headers were made up: %v", r.Header)
	}

	signed := open(t, config.Webhook{URL: config.Secret(address), Secrets: []config.Secret{newSecret}})
	ids := map[string]bool{}
	for range 2 {
		expect(t, call(t, signed, bare), message.Done, "")
		r := await(t, requests)
		if err := verify(r, newSecret); err != nil || r.Header["Idempotency-Key"] != nil {
			t.Fatalf("verify: %v; headers: %v", err, r.Header)
		}
		ids[r.Header.Get("webhook-id")] = true
	}
	if len(ids) != 2 {
		t.Errorf("two messages shared a webhook-id: %v", ids)
	}
}

func TestPathAndQueryGoAsWritten(t *testing.T) {
	address, requests := record(t)
	for written, want := range map[string]string{
		"":                        "/",
		"?a=1":                    "/?a=1",
		"/a?":                     "/a?",
		"//a/../b/./%2f%41":       "//a/../b/./%2f%41",
		"/{a}|b?z=1&a=%2b+[]&z":   "/{a}|b?z=1&a=%2b+[]&z",
		"/a b/é?c=d e#a-fragment": "/a%20b/%C3%A9?c=d%20e",
	} {
		expect(t, call(t, openURL(t, address+written), event()), message.Done, "")
		if got := await(t, requests).RequestURI; got != want {
			t.Errorf("%q went as %q, want %q", written, got, want)
		}
	}
}

func TestUserinfoIsBasicAuth(t *testing.T) {
	address, requests := record(t)
	expect(t, call(t, openURL(t, strings.Replace(address, "//", "//ann:p%40ss@", 1)), event()), message.Done, "")
	r := await(t, requests)
	if user, password, _ := r.BasicAuth(); user != "ann" || password != "p@ss" || "http://"+r.Host != address {
		t.Errorf("got %q and %q at %q", user, password, r.Host)
	}
}

func TestConfiguredHeadersReplaceTheDefaults(t *testing.T) {
	address, requests := record(t)
	w := open(t, config.Webhook{
		URL:     config.Secret(strings.Replace(address, "//", "//ann:pass@", 1)),
		Headers: map[string]config.Secret{"host": "x", "user-agent": "x", "authorization": "x", "content-type": "x"},
	})
	expect(t, call(t, w, event()), message.Done, "")
	r := await(t, requests)
	r.Header.Set("Host", r.Host)
	for _, name := range []string{"Host", "User-Agent", "Authorization", "Content-Type"} {
		if got := r.Header[name]; len(got) != 1 || got[0] != "x" {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestBadSettingsAreNamedButNotQuoted(t *testing.T) {
	const address = "http://127.0.0.1"
	for _, c := range []struct {
		want string
		cfg  config.Webhook
	}{
		{"webhook.url", config.Webhook{URL: "ftp://127.0.0.1/hush"}},
		{"webhook.url", config.Webhook{URL: "http://127.0.0.1/hush%zz"}},
		{"webhook.url", config.Webhook{URL: "http:///hush"}},
		{"webhook.secret", config.Webhook{URL: address, Secrets: []config.Secret{"whsec_hush!"}}},
		{"webhook.secret", config.Webhook{URL: address, Secrets: []config.Secret{"whsec_"}}},
	} {
		_, err := New(config.Queue{Webhook: &c.cfg}, "", new(Pools))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("want an error that names %s, got %v", c.want, err)
		}
	}
}

func TestEveryMethodCarriesTheBody(t *testing.T) {
	address, requests := record(t)
	for _, method := range []string{http.MethodPut, http.MethodPatch, http.MethodDelete} {
		expect(t, call(t, open(t, config.Webhook{URL: config.Secret(address), Method: method}), event()), message.Done, "")
		if r := await(t, requests); r.Method != method || string(r.body) != string(event().Body) {
			t.Errorf("%s: got %s with %q", method, r.Method, r.body)
		}
	}
}

func TestSettingsThatWouldSendAHeaderTwiceAreRefused(t *testing.T) {
	for want, cfg := range map[string]config.Webhook{
		"keep one":          {URL: "http://user:password@localhost", OAuth2: &config.OAuth2{}},
		"sets ce-id itself": {URL: "http://localhost", CloudEvents: true, Headers: map[string]config.Secret{"Ce-Id": "1"}},
	} {
		if _, err := New(config.Queue{Webhook: &cfg}, "", new(Pools)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
