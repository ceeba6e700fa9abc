package webhook

import (
	"bytes"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

func TestTheBodyIsDescribedInHTTPsTerms(t *testing.T) {
	const object, json, binary = `{"a":1}`, "application/json", "application/octet-stream"
	address, requests := record(t)
	w := openURL(t, address)
	for _, c := range []struct {
		contentType, encoding, body string
		want                        [4]string // the two headers, and the two as properties
	}{
		{json, "UTF-8", object, [4]string{json + "; charset=utf-8"}},
		{json, "KOI8-R\r\n\r\n", "\"\xc1\"", [4]string{json + "; charset=koi8-r"}},
		{json, "ascii", object, [4]string{json + "; charset=utf-8"}},
		{"text/plain;charset=ISO-8859-1", "UTF-8", "a", [4]string{"text/plain;charset=ISO-8859-1"}},
		{json, "", "\xff\xfe1\x00", [4]string{json + "; charset=utf-16"}},
		{"image/x-raw", "binary", "\xff\xfe1\x00", [4]string{"image/x-raw"}},
		{json, "gzip:UTF-8", "\x1f\x8b\x08", [4]string{json + "; charset=utf-8", "gzip"}},
		{json, "X-GZIP", "\x78\x9c", [4]string{json, "deflate"}},
		{json, "zstandard, brotli", "a", [4]string{json, "zstd, br"}},
		{json, "zip, UTF-8", "PK", [4]string{json + "; charset=utf-8", "", "", "zip, UTF-8"}},
		{json, "snappy", "a", [4]string{json, "", "", "snappy"}},
		{json, "gzip, latin1", object, [4]string{json + "; charset=utf-8", "", "", "gzip, latin1"}},
		{json, "latin1", "\"\xe9\"", [4]string{json + "; charset=iso-8859-1"}},
		{json + ";charset=utf8", "", object, [4]string{json + "; charset=utf-8", "", json + ";charset=utf8"}},
		{json + ";charset=latin1;v=2", "", object, [4]string{json + "; charset=utf-8; v=2", "", json + ";charset=latin1;v=2"}},
		{json + `;v=2;charset="UTF-8"`, "", object, [4]string{json + `;v=2;charset="UTF-8"`}},
		{"text/plain; charset=us-ascii", "", "1", [4]string{"text/plain; charset=us-ascii"}},
		{"Text/JSON", "UTF-8", object, [4]string{json + "; charset=utf-8", "", "Text/JSON"}},
		{"application/cloudevents+json", "", object, [4]string{"application/cloudevents+json"}},
		{"", "", object, [4]string{json}},
		{"", "utf8", "\ufeff" + object, [4]string{json + "; charset=utf-8"}},
		{"json", "", object, [4]string{json, "", "json"}},
		{"", "", `{"a":`, [4]string{binary}},
		{"", "", "", [4]string{}},
	} {
		m := &message.Message{ContentType: c.contentType, ContentEncoding: c.encoding, Body: []byte(c.body)}
		expect(t, call(t, w, m), message.Done, "")
		r := await(t, requests)
		get := r.Header.Get
		got := [4]string{get("Content-Type"), get("Content-Encoding"), get("kz-property-content-type"), get("kz-property-content-encoding")}
		if got != c.want || !bytes.Equal(r.body, m.Body) {
			t.Errorf("%q in %q: got %q with %q, want %q", c.contentType, c.encoding, got, r.body, c.want)
		}
	}
}

func TestPropertiesStandInForAnAbsentEnvelope(t *testing.T) {
	address, requests := record(t)
	w := open(t, config.Webhook{URL: config.Secret(address), CloudEvents: true})
	sent := time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)
	for m, want := range map[*message.Message][3]string{
		event(): {"corr-1", "2030-01-02T03:04:05Z", ""},
		{}:      {"rpc-7", "2031-01-01T00:00:00Z", "2031-01-01T00:00:00Z"},
	} {
		m.Properties = message.Properties{CorrelationID: "rpc-7", Timestamp: sent}
		expect(t, call(t, w, m), message.Done, "")
		r := await(t, requests)
		for name, value := range map[string]string{
			"kz-correlation-id": want[0], "X-Request-Id": want[0], "ce-correlationid": want[0],
			"kz-property-correlation-id": "rpc-7", "ce-time": want[1], "kz-property-timestamp": want[2],
		} {
			if got := r.Header.Get(name); got != value || len(r.Header.Values(name)) > 1 {
				t.Errorf("%s is %q, not %q", name, r.Header.Values(name), value)
			}
		}
	}
}
