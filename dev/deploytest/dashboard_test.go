//go:build monitoring

package deploytest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/model"

	"weir/internal/metrics"
	"weir/internal/redistest"
)

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Title, Type string
		Targets     []struct{ Expr, LegendFormat string }
	}
}

type panelQuery struct{ panel, expr, legend string }

func readDashboard(t *testing.T) (d dashboard, queries []panelQuery) {
	t.Helper()
	if err := json.Unmarshal([]byte(readFile(t, dashboardFile)), &d); err != nil {
		t.Fatal(err)
	}
	for _, panel := range d.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, panelQuery{panel.Title, target.Expr, target.LegendFormat})
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return d, queries
}

// forJob fills in the variables as Grafana would.
func (q panelQuery) forJob(job string) string {
	return strings.NewReplacer("$job", job, "$__rate_interval", "1m").Replace(q.expr)
}

func TestDashboardShowsTheDemo(t *testing.T) {
	t.Parallel()
	d, queries := readDashboard(t)
	p := startPrometheus(t, startDemo(t))
	await := func(what, expr string) {
		redistest.Eventually(t, what+": "+expr, func() bool { return len(p.query(t, expr, model.Now())) > 0 })
	}

	for _, variable := range d.Templating.List {
		if variable.Type == "query" {
			call := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`)
			await("variable "+variable.Name, call.ReplaceAllString(variable.Query, `$1{$2="demo"}`))
		}
	}
	mayBeEmpty := map[string]bool{
		"Entries trimmed unread": !redistest.Start(t).Has(t, "spublish"), // Redis 6.2 does not reveal them
	}
	for _, lacking := range []string{ // the demo has no maxmemory, and none of these troubles
		"Sweep errors", "Redis memory", "Memory against maxmemory", "XADDs refused", "Caps that may be lifted",
		"Entries unaccounted", "Streams vanished", "Entries added around weir", "Journal errors",
	} {
		mayBeEmpty[lacking] = true
	}
	for _, q := range queries {
		if mayBeEmpty[q.panel] {
			p.query(t, q.forJob("demo"), model.Now())
		} else {
			await(q.panel, q.forJob("demo"))
		}
		if other := p.query(t, q.forJob("another"), model.Now()); len(other) > 0 {
			t.Errorf("%s: shows %v for a job with no weirs", q.panel, other)
		}
	}
	await("the alert for the demo's lost orders", `ALERTS{alertname="WeirMessagesLost", alertstate="firing", rule="orders", group="billing"}`)
}

// startDemo keeps the demo running for the test, and returns its admin address.
func startDemo(t *testing.T) string {
	t.Helper()
	binary := t.TempDir() + "/demo"
	if out, err := exec.Command("go", "build", "-o", binary, "weir/dev/demo").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	demo := background(t, binary, "-keep")
	stdout, err := demo.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	start(t, demo)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if addr, ok := strings.CutPrefix(lines.Text(), "status: http://"); ok {
			return strings.TrimSuffix(addr, "/")
		}
	}
	t.Fatal("the demo ended without naming its status page")
	return ""
}

// TestDashboardWithSeveralWeirs compares one weir with three that each report the same.
// A query must triple if the manual says to sum its metrics, and otherwise stay as it is.
func TestDashboardWithSeveralWeirs(t *testing.T) {
	t.Parallel()
	exceptions := map[string]float64{
		"XADD latency":   1, // a quantile of the sums
		"Weirs cut off":  3, // these two count weirs
		"Failed reloads": 3,
	}
	needSweep := map[string]bool{
		"Groups losing messages": true, "Groups in doubt": true, "Worst backlog": true, "Worst pending entry": true, "Streams over limit": true, "Last sweep": true,
	}
	families := documented(t)
	_, queries := readDashboard(t)
	p := startPrometheus(t, serveFleets(t))
	// No later scrape can change the answers for the time of one that is complete.
	at := model.Time(math.Round(1000 * float64(p.query(t, "timestamp(up)", model.Now())[0].Value)))

	for _, q := range queries {
		factor := 3.0
		for _, name := range metricName.FindAllString(q.expr, -1) {
			if families[strings.TrimSuffix(name, "_bucket")].fleet != "sum" {
				factor = 1
			}
		}
		factor = cmp.Or(exceptions[q.panel], factor)

		one, three := p.query(t, q.forJob("one"), at), p.query(t, q.forJob("three"), at)
		sort.Sort(one)
		sort.Sort(three)
		if !slices.ContainsFunc(one, func(s *model.Sample) bool { return s.Value != 0 }) {
			t.Errorf("%s: %s gives nothing to compare: %v", q.panel, q.expr, one)
		}
		if !slices.EqualFunc(one, three, func(a, b *model.Sample) bool {
			return a.Metric.Equal(b.Metric) && math.Abs(factor*float64(a.Value)-float64(b.Value)) < 1e-6
		}) {
			t.Errorf("%s: %s gives\n%v for one weir and\n%v for three; want %v times as much", q.panel, q.expr, one, three, factor)
		}
		if blind := p.query(t, q.forJob("blind"), at); needSweep[q.panel] && len(blind) > 0 {
			t.Errorf("%s: shows %v though no sweep has got through", q.panel, blind)
		}
		if cutOff := p.query(t, q.forJob("cut-off"), at); needSweep[q.panel] && q.panel != "Last sweep" && len(cutOff) > 0 {
			t.Errorf("%s: shows %v though Redis is down", q.panel, cutOff)
		}
		for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(q.legend, -1) {
			if !slices.ContainsFunc(one, func(s *model.Sample) bool { return s.Metric[model.LabelName(label[1])] != "" }) {
				t.Errorf("%s: the legend has %s, but the result is %v", q.panel, label[0], one)
			}
		}
	}
}

// serveFleets exposes one weir's metrics once as the job "one" and thrice as "three",
// all in one scrape so that their timestamps agree. The job "blind" has a sweeper that Redis turns away,
// and "cut-off" one that found all well before Redis went down.
func serveFleets(t *testing.T) string {
	weir, step := troubledWeir()
	fleets := prometheus.NewRegistry()
	for instance, job := range map[string]string{"a": "one", "b": "three", "c": "three", "d": "three"} {
		prometheus.WrapRegistererWith(prometheus.Labels{"job": job, "instance": instance}, fleets).MustRegister(weir)
	}
	blind := metrics.New()
	blind.UpstreamUp.Set(1)
	metrics.NewSweep(blind).Publish([]metrics.RuleState{{Rule: "orders", OverLimit: map[string]int64{"unacked": 0}}})
	prometheus.WrapRegistererWith(prometheus.Labels{"job": "blind", "instance": "e"}, fleets).MustRegister(blind.Registry)
	cutOff := metrics.New()
	sweeper := metrics.NewSweep(cutOff)
	sweeper.Publish([]metrics.RuleState{{Rule: "orders", OverLimit: map[string]int64{"unacked": 0}, Backlog: map[string]float64{"billing": 0.1}}})
	sweeper.Finished(time.Second, true)
	prometheus.WrapRegistererWith(prometheus.Labels{"job": "cut-off", "instance": "f"}, fleets).MustRegister(cutOff.Registry)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		step()
		promhttp.HandlerFor(fleets, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
