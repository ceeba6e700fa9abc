package test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
)

type statusAlert struct {
	Alert, Expr string
	Annotations struct{ Summary, Runbook string }
}

func statusAlerts(t *testing.T) []statusAlert {
	t.Helper()
	var file struct {
		Groups []struct{ Rules []statusAlert }
	}
	must(t, yaml.Unmarshal([]byte(page(t, "deploy/monitoring/alerts.yaml")), &file))
	if len(file.Groups) != 1 || len(file.Groups[0].Rules) == 0 {
		t.Fatal("there is not one group of alerts")
	}
	return file.Groups[0].Rules
}

// statusServed returns what a busy host serves: for each metric, its labels as `name` and as `name=value`.
func statusServed(t *testing.T) map[string]set {
	t.Helper()
	w := newWorld(t, setup{})
	h := w.start()
	w.insert("a")
	h.awaitMessages(1, "done")
	eventually(t, "the servers have been read", func() bool { return h.metric("kzhost_outbox_readable")+h.metric("kzhost_queue_readable") == 2 })
	eventually(t, "the age is recorded", func() bool { return h.metric("kzhost_message_age_seconds_count") == 1 })
	_, metrics := h.get("/metrics")
	served := map[string]set{"up": {"job": true, "instance": true, "job=kzhost": true}} // Prometheus adds these
	for _, series := range regexp.MustCompile(`(?m)^(\w+)(\{.*\})? `).FindAllStringSubmatch(metrics, -1) {
		if served[series[1]] == nil {
			served[series[1]] = set{"job": true, "instance": true}
		}
		for _, label := range regexp.MustCompile(`(\w+)="([^"]*)"`).FindAllStringSubmatch(series[2], -1) {
			served[series[1]].add(label[1], label[1]+"="+label[2])
		}
	}
	return served
}

// statusCheckQuery checks the metrics of a query, the labels and values that it selects them by,
// and that the labels that it groups by or shows are those of one of its metrics.
func statusCheckQuery(t *testing.T, served map[string]set, query string, shown ...string) {
	t.Helper()
	const words = " max sum rate increase avg_over_time min_over_time absent histogram_quantile label_values and or "
	grouping := regexp.MustCompile(`(?:by \(|, )([\w, ]+)\)`)
	for _, names := range captures(grouping.String(), query) {
		shown = append(shown, strings.Split(names, ", ")...)
	}
	bare := regexp.MustCompile(`\[.*?\]`).ReplaceAllString(grouping.ReplaceAllString(query, ""), "")
	labels := set{}
	for _, selector := range regexp.MustCompile(`\b([a-z]\w+)(\{.*?\})?`).FindAllStringSubmatch(bare, -1) {
		name := selector[1]
		if strings.Contains(words, " "+name+" ") {
			continue
		}
		if served[name] == nil {
			t.Errorf("%s is not served, in %s", name, query)
		}
		for label := range served[name] {
			labels.add(label)
		}
		for _, matcher := range regexp.MustCompile(`(\w+)[=!~]+"([^"]*)"`).FindAllStringSubmatch(selector[2], -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				if variable := strings.HasPrefix(value, "$"); !served[name][matcher[1]] || !variable && !served[name][matcher[1]+"="+value] {
					t.Errorf("%s has no %s=%q, in %s", name, matcher[1], value, query)
				}
			}
		}
	}
	for _, label := range append(shown, "job") { // "job" fails a query with no metric
		if !labels[label] {
			t.Errorf("no metric has the label %s, in %s", label, query)
		}
	}
}

func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	t.Parallel()
	served := statusServed(t)
	for _, alert := range statusAlerts(t) {
		statusCheckQuery(t, served, alert.Expr, captures(`\$labels\.(\w+)`, alert.Annotations.Summary)...)
	}

	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	must(t, json.Unmarshal([]byte(page(t, "deploy/monitoring/dashboard.json")), &dashboard))
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries++
			statusCheckQuery(t, served, target.Expr, captures(`\{\{(\w+)\}\}`, target.LegendFormat)...)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			statusCheckQuery(t, served, variable.Query)
		}
	}
	if queries == 0 {
		t.Error("the dashboard has no query")
	}

	listed := set{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|(.*?)\\|").FindAllStringSubmatch(page(t, "docs/observability.md"), -1) {
		name := row[1]
		if listed.add(name); served[name+"_bucket"] != nil {
			name += "_bucket"
		}
		statusCheckQuery(t, served, name, captures("`(\\w+)`", row[2])...)
	}
	for name := range served {
		if family := regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, ""); strings.HasPrefix(name, "kzhost_") && !listed[family] {
			t.Errorf("%s is not in docs/observability.md", name)
		}
	}
}

func TestEveryAlertLeadsToItsSectionOfTheRunbook(t *testing.T) {
	t.Parallel()
	for _, alert := range statusAlerts(t) {
		file, anchor, _ := strings.Cut(alert.Annotations.Runbook, "#")
		if !slices.Contains(anchors(t, file), anchor) || !regexp.MustCompile(`\(#`+anchor+`\).*`+alert.Alert+"`").MatchString(page(t, file)) {
			t.Errorf("%s has no section %q that lists %s", file, anchor, alert.Alert)
		}
	}
}

func TestAnAlertFiresForAHostThatCannotStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	stuck := w.launch("KZHOST_BROKER_URL=amqp://guest:guest@" + reserveAddress(t) + "/")
	stuck.awaitUnready("host")
	_, metrics := stuck.get("/metrics")
	zeros := captures(`(?m)^(kzhost_\w+)(?:\{.*\})? 0$`, metrics)
	if !slices.ContainsFunc(statusAlerts(t), func(a statusAlert) bool { return slices.Contains(zeros, strings.TrimSuffix(a.Expr, " == 0")) }) {
		t.Errorf("no alert is for a 0 in any of %q", zeros)
	}
	stuck.stop()
	if w.start().metric("kzhost_ready") != 1 {
		t.Error("a host that works is not ready")
	}
}

func TestAHostExportsItsMetricsOverOTLP(t *testing.T) {
	t.Parallel()
	var latest sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collectorpb.ExportMetricsServiceRequest
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &request) != nil {
			t.Error("the export is not OTLP")
		}
		for _, resource := range request.GetResourceMetrics() {
			for _, scope := range resource.GetScopeMetrics() {
				for _, m := range scope.GetMetrics() {
					latest.Store(m.GetName(), m)
				}
			}
		}
	}))
	t.Cleanup(receiver.Close)
	w := newWorld(t, setup{config: "outbox: {enabled: false}\nqueues: [{name: archive, bind: [evt.order.placed]}]"})
	w.declare()
	w.exec(statusRows)
	w.publish("a", "b")
	h := w.start("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT="+receiver.URL+"/v1/metrics", "OTEL_METRIC_EXPORT_INTERVAL=100")

	for _, want := range []struct {
		name, label string
		least, most float64
	}{
		{"kzhost.messages", "done", 2, 2},
		{"kzhost.queue.depth", "archive", 2, 2},
		{"kzhost.outbox.failed_rows", "outbox", 5, 5},
		{"kzhost.outbox.pending_rows", "due", 2, 2},
		{"kzhost.outbox.pending_rows", "delayed", 3, 3},
		{"kzhost.outbox.pending_rows", "backing-off", 4, 4},
		{"kzhost.outbox.oldest_due_age", "outbox", 3600, 7200},
	} {
		eventually(t, want.name+" is exported for "+want.label, func() bool {
			found, _ := latest.Load(want.name)
			m, _ := found.(*metricspb.Metric)
			for _, point := range slices.Concat(m.GetGauge().GetDataPoints(), m.GetSum().GetDataPoints()) {
				value := point.GetAsDouble() + float64(point.GetAsInt())
				for _, a := range point.GetAttributes() {
					if a.GetValue().GetStringValue() == want.label && want.least <= value && value <= want.most {
						return true
					}
				}
			}
			return false
		})
	}
	h.stop()
}

func TestLogLinesAboutAMessageCarryItsIDs(t *testing.T) {
	t.Parallel()
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	w := newWorld(t, setup{})
	w.hook.answer(func(call) int { return http.StatusUnprocessableEntity })
	w.insert("dead")
	w.insertAs("evt.unwanted", "unroutable")
	w.exec(`UPDATE outbox SET headers = $1`, map[string]string{"kz-correlation-id": "request-1", "traceparent": "00-" + traceID + "-b7ad6b7169203331-01"})
	h := w.start()
	for _, id := range []string{"dead", "unroutable"} {
		var line []string
		eventually(t, id+" is logged", func() bool {
			line = captures(`(?m)^(.*"message_id":"`+id+`".*)\n`, h.log.String())
			return len(line) > 0
		})
		if !strings.Contains(line[0], `"correlation_id":"request-1"`) || !strings.Contains(line[0], `"trace_id":"`+traceID+`"`) {
			t.Errorf("got %s", line[0])
		}
	}
	w.takeDeadLetters(ordersQueue, 1)
}
