package deploytest

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/loss"
	"weir/internal/metrics"
	"weir/internal/retention"
	"weir/rules"
)

const (
	manualFile    = "../../docs/metrics.md"
	appendixFile  = "../../docs/appendix.md"
	alertsFile    = "../../deploy/prometheus/alerts.yml"
	dashboardFile = "../../deploy/grafana/dashboard.json"
)

var (
	metricName = regexp.MustCompile(`\bweir_\w+`)
	fleetWord  = regexp.MustCompile("^.*`(sum|max|each)`")
	withLabels = regexp.MustCompile("`(weir_\\w+)(?:\\{([\\w,]+)\\})?`")
)

// A family is a metric as the manual describes it.
type family struct {
	Counter bool
	Labels  []string // sorted
	fleet   string
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func documented(t *testing.T) map[string]family {
	t.Helper()
	families := make(map[string]family)
	for section := range strings.SplitSeq(readFile(t, manualFile), "\n## ") {
		fleet := fleetWord.FindStringSubmatch(section)
		if fleet == nil {
			continue
		}
		for _, m := range withLabels.FindAllStringSubmatch(section, -1) {
			labels := slices.Sorted(strings.FieldsFuncSeq(m[2], func(r rune) bool { return r == ',' }))
			families[m[1]] = family{Counter: strings.HasSuffix(m[1], "_total"), Labels: labels, fleet: fleet[1]}
		}
	}
	return families
}

// troubledWeir returns the metrics of a weir that has every kind of trouble, and a
// function that moves each of them on.
func troubledWeir() (registry *prometheus.Registry, step func()) {
	m := metrics.New()
	sweeper, xadds := metrics.NewSweep(m), m.XAdds(&rules.Rule{Name: "orders"})
	sweeper.ExpectExpiries("orders")
	return m.Registry, func() {
		xadds.Add(rules.Added, 1, 50)
		xadds.Add(rules.Loosened, 1, 50)
		xadds.Add(rules.Refused, 1, 50)
		xadds.Failed("OOM")
		m.AutoClaimed("orders", "billing", 2, 1, true)
		m.AutoClaimFailed("orders", "billing")
		m.NilEntries("orders", "billing", "xreadgroup", 1)
		m.Commands.Admit("xadd").Observe(1, time.Millisecond)
		m.RequestBytes.Inc()
		m.ReplyBytes.Inc()
		m.Clients.Inc()
		m.Lanes.Set(2)
		m.LaneCommands.Inc()
		m.Untracked.Inc()
		m.Closed.WithLabelValues("client").Inc()
		m.MemoryRatio.WithLabelValues().Set(0.9)
		m.Evicts.WithLabelValues().Set(1)
		m.RuleActive.WithLabelValues("orders").Set(0)
		m.ConfigInfo.WithLabelValues("0123").Set(1)
		sweeper.Errors.WithLabelValues("denied").Inc()
		sweeper.Trimmed.WithLabelValues("orders").Inc()
		m.Delivered("orders", "billing").Inc()
		for _, kind := range []loss.Kind{loss.Unread, loss.Pending, loss.Unaccounted} {
			sweeper.Lost("orders", loss.Finding{Kind: kind, Group: "billing", Entries: loss.Entries{Count: 1}})
		}
		sweeper.Vanished.WithLabelValues("orders").Inc()
		sweeper.Unbounded.WithLabelValues("orders").Inc()
		sweeper.Unwatched.Set(2)
		sweeper.Bypassed.WithLabelValues("orders").Inc()
		sweeper.JournalErrors.Inc()
		sweeper.Archived.WithLabelValues("orders").Inc()
		sweeper.Unarchived.WithLabelValues("orders").Inc()
		sweeper.ArchiveErrors.WithLabelValues("orders").Inc()
		sweeper.Finished(time.Second, true)
		sweeper.Publish([]metrics.RuleState{{
			Rule: "orders", Streams: 2, Entries: 30, Excess: 4, OldestAge: 60, Bytes: 4096, Pending: 3, Consumers: 2,
			OverLimit: map[string]int64{"unacked": 1, "archive": 1}, Backlog: map[string]float64{"billing": 0.9}, PendingRatio: map[string]float64{"billing": 0.9},
		}})
	}
}

func TestManualMatchesTheRegistry(t *testing.T) {
	registry, step := troubledWeir()
	step()
	gathered, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}

	// A metric with no series is not gathered, but it is described.
	registered := make(map[string]family)
	descriptions := make(chan *prometheus.Desc)
	go func() {
		registry.Describe(descriptions)
		close(descriptions)
	}()
	for description := range descriptions {
		if name := metricName.FindString(description.String()); name != "" {
			registered[name] = family{Labels: []string{"give it a series in troubledWeir"}}
		}
	}
	for _, g := range gathered {
		if strings.HasPrefix(g.GetName(), "go_") || strings.HasPrefix(g.GetName(), "process_") {
			continue
		}
		f := family{Counter: g.GetType().String() == "COUNTER"}
		for _, label := range g.GetMetric()[0].GetLabel() {
			f.Labels = append(f.Labels, label.GetName())
		}
		registered[g.GetName()] = f
	}

	if diff := cmp.Diff(registered, documented(t), cmpopts.IgnoreUnexported(family{})); diff != "" {
		t.Errorf("-registry +manual:\n%s", diff)
	}
}

func TestManualExplainsEveryAction(t *testing.T) {
	manual := readFile(t, appendixFile)
	for action := range rules.Refused + 1 {
		if !strings.Contains(manual, "\n| `"+action.String()+"` |") {
			t.Errorf("no row for action %s", action)
		}
	}
}

func TestManualNamesEveryReason(t *testing.T) {
	appendix := readFile(t, appendixFile)
	for _, reason := range retention.Obstacles {
		if !strings.Contains(appendix, "`"+string(reason)+"`") {
			t.Errorf("the appendix lacks %s", reason)
		}
	}
}

func TestOnlyRealMetricsAreMentioned(t *testing.T) {
	families := documented(t)
	for _, path := range append(pages(t), alertsFile, dashboardFile) {
		for _, name := range metricName.FindAllString(readFile(t, path), -1) {
			if _, ok := families[strings.TrimSuffix(name, "_bucket")]; !ok {
				t.Errorf("%s mentions %s, which is no metric", path, name)
			}
		}
	}
}
