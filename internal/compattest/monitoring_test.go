package compattest

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"weir/internal/redistest"
)

// TestMetricsAndStatus puts weirs into the states that bring out each series and each field of the status,
// and watches them until all that was released has appeared on one or another.
func TestMetricsAndStatus(t *testing.T) {
	t.Parallel()
	var weirs []weir
	for _, scenario := range scenarios {
		weirs = append(weirs, scenario(t))
	}
	if *freeze != "" {
		time.Sleep(7 * time.Second) // there is no list to wait for yet, and a graph takes five seconds to get a point
	}

	metrics, status := facts{}, facts{}
	if *freeze == "" {
		excuseOtherServers(t, metrics, status)
	}
	await(func() bool {
		for _, w := range weirs {
			metrics.addMetrics(t, w.ask(t, "GET", "/metrics").body)
			status.addJSON(t, "status", w.ask(t, "GET", "/api/v1/status").body)
		}
		return *freeze != "" || !slices.ContainsFunc(releases(t), func(r release) bool {
			return len(r.missing(t, "metrics.txt", metrics))+len(r.missing(t, "status.txt", status)) > 0
		})
	})
	checkAll(t, "metrics.txt", metrics)
	checkAll(t, "status.txt", status)
}

// excuseOtherServers counts as found what the server in use cannot bring out. To a claim of a deleted entry,
// Redis 6.2 replies with a nil, and later servers do not.
func excuseOtherServers(t *testing.T, metrics, status facts) {
	if redistest.Start(t).Has(t, "spublish") {
		metrics.add(`weir_nil_entries_total{command="xautoclaim"}`)
		metrics.add(`weir_nil_entries_total{command="xclaim"}`)
	} else {
		status.add(`status: some kind is "deleted"`)
	}
}

// addMetrics adds the type and labels of each of weir's metrics, and the label values that weir itself chooses.
func (f facts) addMetrics(t *testing.T, text []byte) {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		t.Fatalf("GET /metrics: %v\n%s", err, text)
	}
	for name, family := range families {
		if !strings.HasPrefix(name, "weir_") {
			continue
		}
		f.add("%s %s", name, strings.ToLower(family.GetType().String()))
		for _, series := range family.GetMetric() {
			for _, pair := range series.GetLabel() {
				label, value := pair.GetName(), pair.GetValue()
				f.add("%s{%s}", name, label)
				if isFixed(name, label, value) {
					f.add("%s{%s=%q}", name, label, value)
				}
			}
			for _, bucket := range series.GetHistogram().GetBucket() {
				f.add(`%s_bucket{le="%g"}`, name, bucket.GetUpperBound())
			}
		}
	}
}

// isFixed tells weir's own words from the names of rules and groups, and from what else the test happens to send.
func isFixed(metric, label, value string) bool {
	switch label {
	case "rule", "group", "hash":
		return value == "" || value == "_other"
	case "command":
		return metric == "weir_nil_entries_total" || value == "xadd" || value == "_other"
	default:
		return true
	}
}
