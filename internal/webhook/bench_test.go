package webhook

import (
	"bytes"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// BenchmarkCall times one call over loopback, the receiver's share included.
func BenchmarkCall(b *testing.B) {
	address, _ := serveRaw(b, func(p peer) {
		var r fasthttp.Request
		answer := []byte(okAnswer)
		for r.Read(p.in) == nil {
			_, _ = p.Write(answer)
		}
	})
	m := event()
	m.Body = bytes.Repeat([]byte("x"), 250)
	for name, secrets := range map[string][]config.Secret{"plain": nil, "signed": {newSecret}} {
		b.Run(name, func(b *testing.B) {
			w := open(b, config.Webhook{URL: config.Secret(address), Secrets: secrets})
			b.ReportAllocs()
			for b.Loop() {
				if o := w.Handle(b.Context(), m); o.Kind != message.Done {
					b.Fatal(o)
				}
			}
		})
	}
}
