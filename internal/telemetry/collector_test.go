package telemetry

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	metricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// collector is an OTLP receiver on both protocols. It notes each span and
// metric as "service/name".
type collector struct {
	httpURL, grpcURL string

	mu    sync.Mutex
	names []string
}

func startCollector(t *testing.T) *collector {
	t.Helper()
	c := &collector{}

	mux := http.NewServeMux()
	mux.Handle("POST /v1/traces", overHTTPTo(t, traceService{c: c}.Export))
	mux.Handle("POST /v1/metrics", overHTTPTo(t, metricsService{c: c}.Export))
	httpServer := httptest.NewServer(mux)
	t.Cleanup(httpServer.Close)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	grpcServer := grpc.NewServer()
	tracepb.RegisterTraceServiceServer(grpcServer, traceService{c: c})
	metricspb.RegisterMetricsServiceServer(grpcServer, metricsService{c: c})
	go func() { _ = grpcServer.Serve(listener) }()
	t.Cleanup(grpcServer.Stop)

	c.httpURL, c.grpcURL = httpServer.URL, "http://"+listener.Addr().String()
	return c
}

func overHTTPTo[Request, Response any](t *testing.T, export func(context.Context, *Request) (Response, error)) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := new(Request)
		if err := proto.Unmarshal(body, any(request).(proto.Message)); err != nil {
			t.Error(err)
		}
		_, _ = export(r.Context(), request)
	}
}

func (c *collector) note(resource *resourcepb.Resource, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range resource.GetAttributes() {
		if a.GetKey() == "service.name" {
			c.names = append(c.names, a.GetValue().GetStringValue()+"/"+name)
		}
	}
}

func (c *collector) received() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(c.names)))
}

type traceService struct {
	tracepb.UnimplementedTraceServiceServer
	c *collector
}

func (s traceService) Export(_ context.Context, r *tracepb.ExportTraceServiceRequest) (*tracepb.ExportTraceServiceResponse, error) {
	for _, resource := range r.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				s.c.note(resource.GetResource(), span.GetName())
			}
		}
	}
	return &tracepb.ExportTraceServiceResponse{}, nil
}

type metricsService struct {
	metricspb.UnimplementedMetricsServiceServer
	c *collector
}

func (s metricsService) Export(_ context.Context, r *metricspb.ExportMetricsServiceRequest) (*metricspb.ExportMetricsServiceResponse, error) {
	for _, resource := range r.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				s.c.note(resource.GetResource(), m.GetName())
			}
		}
	}
	return &metricspb.ExportMetricsServiceResponse{}, nil
}
