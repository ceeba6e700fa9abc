package test

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// receiveSpans starts an OTLP receiver. It returns its URL, and a way to look up a span by name.
func receiveSpans(t *testing.T) (url string, find func(name string) *tracepb.Span) {
	t.Helper()
	var spans sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collectorpb.ExportTraceServiceRequest
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &request) != nil {
			t.Error("the export is not OTLP")
		}
		for _, resource := range request.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				for _, s := range scope.GetSpans() {
					spans.Store(s.GetName(), s)
				}
			}
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func(name string) *tracepb.Span {
		var found any
		eventually(t, "the span "+name+" is exported", func() (ok bool) {
			found, ok = spans.Load(name)
			return ok
		})
		return found.(*tracepb.Span)
	}
}

func TestOneTraceRunsFromTheRowIntoTheWebhook(t *testing.T) {
	t.Parallel()
	const traceID, serviceSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	endpoint, find := receiveSpans(t)
	w := newWorld(t, setup{})
	w.insert("traced")
	w.exec(`UPDATE outbox SET headers = $1`, map[string]string{"traceparent": "00-" + traceID + "-" + serviceSpan + "-01", "tracestate": "shop=1"})
	w.start("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+endpoint+"/v1/traces", "OTEL_BSP_SCHEDULE_DELAY=50")

	parent := serviceSpan
	for _, want := range []struct {
		operation, destination string
		kind                   tracepb.Span_SpanKind
	}{
		{"publish", eventsExchange, tracepb.Span_SPAN_KIND_PRODUCER},
		{"process", ordersQueue, tracepb.Span_SPAN_KIND_CONSUMER},
	} {
		s := find(want.operation + " " + want.destination)
		if hex.EncodeToString(s.GetTraceId()) != traceID || hex.EncodeToString(s.GetParentSpanId()) != parent || s.GetKind() != want.kind {
			t.Errorf("%s is a %v of trace %x under %x; want it under %s", s.GetName(), s.GetKind(), s.GetTraceId(), s.GetParentSpanId(), parent)
		}
		parent = hex.EncodeToString(s.GetSpanId())

		attributes := map[string]string{}
		for _, a := range s.GetAttributes() {
			attributes[a.GetKey()] = a.GetValue().GetStringValue()
		}
		for name, value := range map[string]string{
			"messaging.operation.name": want.operation, "messaging.destination.name": want.destination, "messaging.message.id": "traced",
		} {
			if attributes[name] != value {
				t.Errorf("%s has %s = %q, want %q", s.GetName(), name, attributes[name], value)
			}
		}
	}
	w.wantRequestHeaders(w.hook.awaitCall("traced", 1), map[string]string{"traceparent": "00-" + traceID + "-" + parent + "-01", "tracestate": "shop=1"})
}
