package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// protocol is how a signal is exported. The exporters read all their other
// variables themselves.
type protocol string

const (
	notExported protocol = ""
	overHTTP    protocol = "http/protobuf"
	overGRPC    protocol = "grpc"
)

// spanExporter returns nil if traces are not exported.
func spanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch p, err := protocolOf("TRACES"); p {
	case overHTTP:
		return otlptracehttp.New(ctx)
	case overGRPC:
		return otlptracegrpc.New(ctx)
	default:
		return nil, err
	}
}

// metricExporter returns nil if metrics are not exported.
func metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	switch p, err := protocolOf("METRICS"); p {
	case overHTTP:
		return otlpmetrichttp.New(ctx)
	case overGRPC:
		return otlpmetricgrpc.New(ctx)
	default:
		return nil, err
	}
}

func protocolOf(signal string) (protocol, error) {
	if wanted, err := exported(signal); !wanted {
		return notExported, err
	}
	name := otlpVariable(signal, "PROTOCOL")
	p := cmp.Or(protocol(setting(name)), overHTTP)
	if p != overHTTP && p != overGRPC {
		return notExported, fmt.Errorf("%s: %q is not supported; use %s or %s", name, p, overHTTP, overGRPC)
	}
	return p, nil
}

// exported departs from the specification in one way: with no exporter and no
// endpoint named, nothing is sent, where the default would be localhost.
func exported(signal string) (bool, error) {
	if setting("OTEL_SDK_DISABLED") == "true" {
		return false, nil
	}
	name := "OTEL_" + signal + "_EXPORTER"
	if setting(name) == "" {
		return setting(otlpVariable(signal, "ENDPOINT")) != "", nil
	}
	otlp := false
	for exporter := range strings.SplitSeq(setting(name), ",") {
		switch strings.TrimSpace(exporter) {
		case "otlp":
			otlp = true
		case "none", "prometheus": // /metrics is always served
		default:
			return false, fmt.Errorf("%s: %q is not supported; use otlp or none", name, exporter)
		}
	}
	return otlp, nil
}

// otlpVariable names the signal's own variable if it is set, or else the shared one.
func otlpVariable(signal, suffix string) string {
	if own := "OTEL_EXPORTER_OTLP_" + signal + "_" + suffix; setting(own) != "" {
		return own
	}
	return "OTEL_EXPORTER_OTLP_" + suffix
}

func setting(name string) string {
	return strings.ToLower(strings.TrimSpace(os.Getenv(name)))
}
