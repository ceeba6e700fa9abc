package telemetry

import (
	"bytes"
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
	for variables, want := range map[string]protocol{
		"": notExported,
		"SERVICE_NAME=mail EXPORTER_OTLP_PROTOCOL=grpc": notExported,
		"TRACES_EXPORTER=otlp METRICS_EXPORTER=otlp":    overHTTP,
	} {
		setEnv(t, variables)
		for _, signal := range []string{"TRACES", "METRICS"} {
			if got, err := protocolOf(signal); got != want || err != nil {
				t.Errorf("%q: %s go over %q (%v), want %q", variables, signal, got, err, want)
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

func TestUnsupportedValueNamesItsVariable(t *testing.T) {
	for variables, want := range map[string]string{
		"TRACES_EXPORTER=zipkin":                             "OTEL_TRACES_EXPORTER",
		"METRICS_EXPORTER=otlp EXPORTER_OTLP_PROTOCOL=smoke": "OTEL_EXPORTER_OTLP_PROTOCOL",
		"RESOURCE_ATTRIBUTES=novalue":                        "OTEL_RESOURCE_ATTRIBUTES",
	} {
		setEnv(t, variables)
		if _, err := Start(t.Context(), "", quiet()); err == nil || !strings.HasPrefix(err.Error(), want+": ") {
			t.Errorf("%s: got %v", variables, err)
		}
	}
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
