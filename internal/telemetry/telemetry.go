// Package telemetry sets up the log, traces and metrics. Every other package is
// handed a logger, a Tracer and a Meter, and uses only their APIs. Nothing is
// sent anywhere unless an OTEL_* variable asks for it.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

const scope = "github.com/kzhost/kzhost"

// Telemetry is one process's traces and metrics.
type Telemetry struct {
	// Tracer records nothing unless traces are exported, but always passes an
	// incoming trace through.
	Tracer trace.Tracer
	Meter  metric.Meter
	// Metrics serves the Meter's instruments, and the process's, to Prometheus.
	Metrics http.Handler

	shutdowns []func(context.Context) error
}

// Start reads the OTEL_* variables. It does not wait for a collector. As the
// specification asks, a value that cannot be used is logged and ignored.
func Start(ctx context.Context, version string, log *slog.Logger) (*Telemetry, error) {
	logOpenTelemetry(log)
	env := variables{log}
	env.warnOfUnread()
	res, err := resource.New(ctx,
		resource.WithAttributes(
			semconv.ServiceName("kzhost"),
			semconv.ServiceVersion(version),
			semconv.ServiceInstanceID(uuid.NewString()), // keeps the counters of several hosts apart
		),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv(),
	)
	if err != nil {
		env.ignore("OTEL_RESOURCE_ATTRIBUTES", "an entry that is not key=value") // res has the others
	}

	t := &Telemetry{}
	t.startTraces(ctx, env, version, res)
	if err := t.startMetrics(ctx, env, version, res); err != nil {
		return nil, errors.Join(err, t.Shutdown(ctx))
	}
	return t, nil
}

func (t *Telemetry) startTraces(ctx context.Context, env variables, version string, res *resource.Resource) {
	exporter := env.spanExporter(ctx)
	if exporter == nil {
		t.Tracer = noop.Tracer{}
		return
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(res), sdktrace.WithBatcher(exporter, env.batchLimits()...))
	t.Tracer = provider.Tracer(scope, trace.WithInstrumentationVersion(version))
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
}

func (t *Telemetry) startMetrics(ctx context.Context, env variables, version string, res *resource.Resource) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return fmt.Errorf("set up Prometheus metrics: %w", err)
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(res), sdkmetric.WithReader(scraped)}

	if exporter := env.metricExporter(ctx); exporter != nil {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.Meter = provider.Meter(scope, metric.WithInstrumentationVersion(version))
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

// Shutdown exports what is still buffered, until ctx ends.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	var err error
	for _, shutdown := range t.shutdowns {
		err = errors.Join(err, shutdown(ctx))
	}
	return err
}
