package telemetry

import (
	"bytes"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// setEnv leaves only the given OTEL_* variables, written "NAME=value NAME=value"
// without that prefix.
func setEnv(t *testing.T, variables string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "") // restores it afterwards
			_ = os.Unsetenv(name)
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

// startAndWork starts telemetry, and records one span and one measurement.
func startAndWork(t *testing.T, log *slog.Logger) *Telemetry {
	t.Helper()
	tel, err := Start(t.Context(), "1.2.3", log)
	if err != nil {
		t.Fatal(err)
	}
	counter, err := tel.Meter.Int64Counter("kzhost.calls")
	if err != nil {
		t.Fatal(err)
	}
	counter.Add(t.Context(), 2, metric.WithAttributes(attribute.String("queue", "mail")))
	_, span := tel.Tracer.Start(t.Context(), "process")
	span.End()
	return tel
}

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func TestVariablesDecideWhatIsExported(t *testing.T) {
	const span, counter = "kzhost/process", "kzhost/kzhost.calls"
	for variables, want := range map[string][]string{
		"EXPORTER_OTLP_ENDPOINT=HTTP":                                           {counter, span},
		"EXPORTER_OTLP_ENDPOINT=GRPC EXPORTER_OTLP_PROTOCOL=grpc":               {counter, span},
		"EXPORTER_OTLP_ENDPOINT=HTTP SERVICE_NAME=mail":                         {"mail/kzhost.calls", "mail/process"},
		"EXPORTER_OTLP_ENDPOINT=HTTP METRICS_EXPORTER=otlp,prometheus":          {counter, span},
		"EXPORTER_OTLP_ENDPOINT=HTTP METRICS_EXPORTER=none":                     {span},
		"EXPORTER_OTLP_ENDPOINT=HTTP TRACES_EXPORTER=none":                      {counter},
		"EXPORTER_OTLP_ENDPOINT=HTTP TRACES_SAMPLER=always_off":                 {counter},
		"EXPORTER_OTLP_ENDPOINT=HTTP SDK_DISABLED=TRUE":                         nil,
		"EXPORTER_OTLP_METRICS_ENDPOINT=HTTP/v1/metrics":                        {counter},
		"EXPORTER_OTLP_TRACES_ENDPOINT=GRPC EXPORTER_OTLP_TRACES_PROTOCOL=grpc": {span},
	} {
		t.Run(variables, func(t *testing.T) {
			c := startCollector(t)
			setEnv(t, strings.NewReplacer("=HTTP", "="+c.httpURL, "=GRPC", "="+c.grpcURL).Replace(variables))
			tel := startAndWork(t, quiet())

			scrape := httptest.NewRecorder()
			tel.Metrics.ServeHTTP(scrape, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
			for _, line := range []string{`kzhost_calls_total{queue="mail"} 2`, "go_goroutines ", "process_cpu_seconds_total "} {
				if !strings.Contains(scrape.Body.String(), "\n"+line) {
					t.Errorf("/metrics lacks %s", line)
				}
			}

			if err := tel.Shutdown(t.Context()); err != nil {
				t.Error(err)
			}
			if got := c.received(); !slices.Equal(got, want) {
				t.Errorf("the collector got %q, want %q", got, want)
			}
		})
	}
}

func TestOnlyANamedEndpointOrExporterExports(t *testing.T) {
	for env, want := range map[string]bool{
		"": false,
		"SERVICE_NAME=mail EXPORTER_OTLP_PROTOCOL=grpc": false,
		"TRACES_EXPORTER=otlp METRICS_EXPORTER=otlp":    true,
	} {
		setEnv(t, env)
		for _, signal := range []string{"TRACES", "METRICS"} {
			if got := (variables{quiet()}).exported(signal); got != want {
				t.Errorf("%q: %s are exported: %v", env, signal, got)
			}
		}
	}
}

func TestTracePassesThroughWhenNothingIsExported(t *testing.T) {
	setEnv(t, "")
	tel := startAndWork(t, quiet())
	incoming := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, Remote: true})
	ctx, span := tel.Tracer.Start(trace.ContextWithSpanContext(t.Context(), incoming), "process")
	defer span.End()
	if span.IsRecording() || !trace.SpanContextFromContext(ctx).Equal(incoming) {
		t.Errorf("got %+v", trace.SpanContextFromContext(ctx))
	}
	if err := tel.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestAnUnusableValueIsOnlyAWarning(t *testing.T) {
	for _, variable := range []string{
		"TRACES_EXPORTER=zipkin", "TRACES_EXPORTER=console,otlp,", "METRICS_EXPORTER=logging", "LOGS_EXPORTER=otlp", "PROPAGATORS=b3",
		"SDK_DISABLED=1", "RESOURCE_ATTRIBUTES=a=b,", "RESOURCE_ATTRIBUTES=novalue", "RESOURCE_ATTRIBUTES=a=%zz",
		"TRACES_SAMPLER=xray", "TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=half",
		"EXPORTER_OTLP_PROTOCOL=smoke", "EXPORTER_OTLP_METRICS_PROTOCOL=http/json", "EXPORTER_OTLP_HEADERS=hunter2",
		"EXPORTER_OTLP_TIMEOUT=5s", "EXPORTER_OTLP_COMPRESSION=zstd", "EXPORTER_OTLP_CERTIFICATE=absent.pem",
		"EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=often", "METRIC_EXPORT_INTERVAL=-1", "METRIC_EXPORT_TIMEOUT=soon",
		"BSP_MAX_QUEUE_SIZE=-1", "BSP_MAX_QUEUE_SIZE=9223372036854775807", "BSP_MAX_EXPORT_BATCH_SIZE=-1", "BSP_SCHEDULE_DELAY=1s",
	} {
		t.Run(variable, func(t *testing.T) {
			c := startCollector(t)
			setEnv(t, "EXPORTER_OTLP_ENDPOINT="+c.httpURL+" "+variable)
			var log bytes.Buffer
			if err := startAndWork(t, slog.New(slog.NewTextHandler(&log, nil))).Shutdown(t.Context()); err != nil {
				t.Error(err)
			}
			if got := log.String(); !strings.Contains(got, "level=WARN") || strings.Contains(got, "level=ERROR") || strings.Contains(got, "hunter2") {
				t.Errorf("logged %q", got)
			}
			if got := c.received(); len(got) != 2 {
				t.Errorf("the collector got %q", got)
			}
		})
	}
}

func TestAnExporterThatCannotStartIsOnlyAWarning(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/ca.pem", testCertificate(t), 0o600); err != nil {
		t.Fatal(err)
	}
	setEnv(t, "EXPORTER_OTLP_ENDPOINT="+startCollector(t).httpURL+" EXPORTER_OTLP_CERTIFICATE="+dir+"/ca.pem")
	var log bytes.Buffer
	if err := startAndWork(t, slog.New(slog.NewTextHandler(&log, nil))).Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
	if !strings.Contains(log.String(), "traces are not exported") {
		t.Errorf("logged %q", log.String())
	}
}

func testCertificate(t *testing.T) []byte {
	t.Helper()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func TestExportErrorsAreLoggedWithoutAFlood(t *testing.T) {
	tries := make(chan struct{})
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		select {
		case tries <- struct{}{}:
		default:
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer failing.Close()
	setEnv(t, "METRIC_EXPORT_INTERVAL=1 EXPORTER_OTLP_METRICS_ENDPOINT="+failing.URL)
	var logged bytes.Buffer
	tel := startAndWork(t, slog.New(slog.NewTextHandler(&logged, nil)))
	for range 20 {
		select {
		case <-tries:
		case <-time.After(time.Minute):
			t.Fatal("nothing is exported")
		}
	}
	if err := tel.Shutdown(t.Context()); err == nil {
		t.Error("the last export failed, and Shutdown did not say so")
	}
	if lines := strings.Count(logged.String(), "\n"); lines > 4 || !strings.Contains(logged.String(), "401") {
		t.Errorf("logged %d lines:\n%s", lines, &logged)
	}
}
