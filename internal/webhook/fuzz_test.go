package webhook

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/message"
)

func FuzzHead(f *testing.F) {
	f.Add("tenant", "acme")
	f.Add("a: b\r\nc", " 100%\r\nHost: \"é\"\x00 ")
	f.Fuzz(func(t *testing.T, name, value string) {
		var h head
		h.add("ours", value)
		h.addAttribute("ce-id", value)
		h.addPublisherHeader(message.Header{Name: name, Value: value})
		lines := bytes.Count(h, []byte("\n"))
		headers, err := textproto.NewReader(bufio.NewReader(strings.NewReader(string(h) + "\r\n"))).ReadMIMEHeader()
		if err != nil || len(headers) != lines || lines != 1+2*min(len(value), 1) {
			t.Fatalf("%q is read as %q: %v", h, headers, err)
		}
		for key := range headers {
			if got, err := url.PathUnescape(headers.Get(key)); err != nil || got != value {
				t.Errorf("%s is read as %q: %v", key, got, err)
			}
			if foreign, ok := strings.CutPrefix(key, "Kz-Header-"); ok {
				if got, err := url.PathUnescape(foreign); err != nil || !strings.EqualFold(got, name) {
					t.Errorf("the name is read as %q: %v", got, err)
				}
			}
		}
	})
}

// FuzzAnswer holds that where net/http reads an answer too, both see one status and one end.
func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{
		okAnswer + okAnswer,
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\n",
		"HTTP/1.1 503 Busy\r\nRetry-After: 5\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nno",
		"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\n\r\nthanks",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		reader := bufio.NewReaderSize(strings.NewReader(sent), maxAnswerHead)
		got, err := readAnswer(reader, nil)
		if err != nil {
			return
		}
		reference := bufio.NewReader(strings.NewReader(sent))
		want, err := http.ReadResponse(reference, nil)
		for err == nil && want.StatusCode/100 == 1 && want.StatusCode != http.StatusSwitchingProtocols {
			want, err = http.ReadResponse(reference, nil)
		}
		if err != nil {
			return
		}
		defer want.Body.Close()
		if got.status != want.StatusCode {
			t.Fatalf("the status is %d, want %d", got.status, want.StatusCode)
		}
		if _, err := io.Copy(io.Discard, want.Body); err == nil && got.reusable && reader.Buffered() == 0 && (want.Close || reference.Buffered() > 0) {
			t.Fatal("the connection would be used again, though the server closes it or has sent more")
		}
	})
}
