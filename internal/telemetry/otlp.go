package telemetry

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// variables reads the OTEL_* variables that the SDK leaves to its user. The SDK and
// its exporters read all the others themselves.
type variables struct{ log *slog.Logger }

func (v variables) ignore(name, what string) {
	v.log.Warn("ignoring part of the telemetry settings", "variable", name, "ignored", what)
}

// supported returns those of a variable's comma-separated words that are known.
func (v variables) supported(name string, known ...string) (words []string) {
	for word := range strings.SplitSeq(setting(name), ",") {
		if word = strings.TrimSpace(word); slices.Contains(known, word) {
			words = append(words, word)
		} else if word != "" {
			v.ignore(name, word+", which is not among "+strings.Join(known, ", "))
		}
	}
	return words
}

// warnOfUnread warns of variables whose values neither we nor the SDK would act on or report.
func (v variables) warnOfUnread() {
	v.supported("OTEL_SDK_DISABLED", "true", "false")
	v.supported("OTEL_PROPAGATORS", "tracecontext", "baggage")
	v.supported("OTEL_LOGS_EXPORTER", "none")
	for _, name := range []string{"OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_EXPORT_TIMEOUT"} {
		if _, err := strconv.ParseUint(setting(name), 10, 63); err != nil && setting(name) != "" {
			v.ignore(name, "a value that is not a number of milliseconds")
		}
	}
}

// The protocols of OTLP.
const (
	overProtobuf = "http/protobuf"
	overJSON     = "http/json"
	overGRPC     = "grpc"
)

// spanExporter returns nil if traces are not exported.
func (v variables) spanExporter(ctx context.Context) (exporter sdktrace.SpanExporter) {
	var err error
	switch {
	case !v.exported("TRACES"):
	case v.usesGRPC("TRACES", overProtobuf, overJSON, overGRPC):
		exporter, err = otlptracegrpc.New(ctx)
	default:
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		v.log.Warn("traces are not exported; check the OTEL_EXPORTER_OTLP_* variables", "error", err)
		return nil
	}
	return exporter
}

// metricExporter returns nil if metrics are not exported.
func (v variables) metricExporter(ctx context.Context) (exporter sdkmetric.Exporter) {
	var err error
	switch {
	case !v.exported("METRICS"):
	case v.usesGRPC("METRICS", overProtobuf, overGRPC):
		exporter, err = otlpmetricgrpc.New(ctx)
	default:
		exporter, err = otlpmetrichttp.New(ctx)
	}
	if err != nil {
		v.log.Warn("metrics are not exported; check the OTEL_EXPORTER_OTLP_* variables", "error", err)
		return nil
	}
	return exporter
}

func (v variables) usesGRPC(signal string, protocols ...string) bool {
	return slices.Contains(v.supported(otlpVariable(signal, "PROTOCOL"), protocols...), overGRPC)
}

// exported reports whether a signal, such as traces, is sent by OTLP. It departs from the
// specification in one way: with no exporter and no endpoint named, nothing is sent, where the
// default would be localhost.
func (v variables) exported(signal string) bool {
	if setting("OTEL_SDK_DISABLED") == "true" {
		return false
	}
	// Prometheus needs no exporter here, since /metrics is always served.
	if exporters := v.supported("OTEL_"+signal+"_EXPORTER", "otlp", "prometheus", "none"); len(exporters) > 0 {
		return slices.Contains(exporters, "otlp")
	}
	return setting(otlpVariable(signal, "ENDPOINT")) != ""
}

// maxQueuedSpans bounds a queue that the SDK allocates whole, and panics if it cannot.
const maxQueuedSpans = 1 << 22

func (v variables) batchLimits() []sdktrace.BatchSpanProcessorOption {
	const name = "OTEL_BSP_MAX_QUEUE_SIZE"
	if size, _ := strconv.Atoi(setting(name)); size <= maxQueuedSpans {
		return nil
	}
	v.ignore(name, "a size above "+strconv.Itoa(maxQueuedSpans))
	return []sdktrace.BatchSpanProcessorOption{
		sdktrace.WithMaxQueueSize(sdktrace.DefaultMaxQueueSize), sdktrace.WithMaxExportBatchSize(sdktrace.DefaultMaxExportBatchSize),
	}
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
