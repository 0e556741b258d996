package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"weir/internal/redistest"
	"weir/rules"
)

const (
	lostTotal        = "weir_unread_trimmed_entries_total"
	unaccountedTotal = "weir_unaccounted_entries_total"
	pendingTotal     = "weir_pending_trimmed_entries_total"
	deliveredTotal   = "weir_delivered_entries_total"
	vanishedTotal    = "weir_vanished_streams_total"
	bypassedTotal    = "weir_bypassed_entries_total"

	defaultSweeper = "sweeper {}\n"
	eagerSweeper   = "sweeper { interval = \"50ms\" }\n"

	// countDelay is more than a count may come after the visit that found it.
	countDelay = 1500 * time.Millisecond
)

// together runs subtests at once. t.Parallel would allow only one for each core, and these mostly wait.
func together(t *testing.T, subtests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, subtest := range subtests {
		running.Go(func() { t.Run(name, subtest) })
	}
	running.Wait()
}

// countsEntries reports whether a server has entries-added, which came with 7.0.
func countsEntries(t *testing.T, server *redistest.Server) bool { return server.Has(t, "spublish") }

// lossStatus is the part of /api/v1/status that speaks of loss.
type lossStatus struct {
	Verdicts struct {
		Loss struct {
			Level    string
			Findings []struct{ Level, Text string }
		}
	}
	Sweep struct {
		State    string
		Finished time.Time
		Seconds  float64 `json:"duration_seconds"`
	}
	NearLoss []struct {
		Key, Group   string
		PendingRatio float64 `json:"pending_ratio"`
	} `json:"near_loss"`
	Losses []lossRow
}

type lossRow struct {
	Key, Group, Kind, From, Below, Why string
	Count                              int
}

func (w *weir) lossStatus(t *testing.T) (s lossStatus) {
	t.Helper()
	must(t, json.Unmarshal([]byte(w.status(t)), &s))
	return s
}

// awaitWatch has weir visit the streams, and waits until each of their groups has its series.
func (w *weir) awaitWatch(t *testing.T, streams ...*stream) {
	t.Helper()
	w.sweep(t)
	w.expect(t, func(c *counts) {
		for _, s := range streams {
			for _, g := range s.groups {
				if !slices.ContainsFunc(c.samples, func(sample *model.Sample) bool {
					return sample.Metric.Equal(model.Metric{model.MetricNameLabel: lostTotal, "rule": model.LabelValue(g.key), "group": model.LabelValue(g.name)})
				}) {
					c.faultf(g, "has no series")
				}
			}
		}
	})
}

// sweep has weir make a whole sweep, whatever its interval, by giving it one more rule that matches nothing.
func (w *weir) sweep(t *testing.T) {
	t.Helper()
	asked := time.Now()
	w.rest += rule(fmt.Sprint("unused", asked.UnixNano()), "maxlen = 1")
	must(t, w.reload(t))
	redistest.Eventually(t, "a whole sweep", func() bool {
		s := w.lossStatus(t).Sweep
		return s.State == "current" && s.Finished.Sub(asked).Seconds() > s.Seconds
	})
}

// settle gives weirs every chance to count too much: a visit, the time that its counts may take, and another visit.
func settle(t *testing.T, weirs ...*weir) {
	t.Helper()
	for _, w := range weirs {
		w.sweep(t)
	}
	time.Sleep(countDelay)
	for _, w := range weirs {
		w.sweep(t)
	}
}

// counts are what weir says at one moment, and the faults that a test finds with that.
type counts struct {
	samples redistest.Samples
	status  lossStatus
	log     string
	faults  []string
}

// expect waits until check finds no fault.
func (w *weir) expect(t *testing.T, check func(*counts)) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		samples, err := redistest.Scrape(w.admin)
		must(t, err)
		c := counts{samples: samples, status: w.lossStatus(t), log: w.Log()}
		check(&c)
		if len(c.faults) == 0 {
			return
		}
		if time.Now().After(deadline) {
			slices.Sort(c.faults)
			t.Fatalf("after %s:\n%s", patience, strings.Join(c.faults, "\n"))
		}
	}
}

func (c *counts) of(g *group, name string) int {
	return int(c.samples.Sum(name, "rule", g.key, "group", g.name))
}

func (c *counts) rows(g *group) []lossRow {
	return slices.DeleteFunc(slices.Clone(c.status.Losses), func(r lossRow) bool { return r.Key != g.key || r.Group != g.name })
}

func (c *counts) faultf(g *group, format string, args ...any) {
	c.faults = append(c.faults, fmt.Sprintf("%s/%s: %s; its rows: %+v", g.key, g.name, fmt.Sprintf(format, args...), c.rows(g)))
}

func (c *counts) wantGroup(g *group, name string, want int) {
	if got := c.of(g, name); got != want {
		c.faultf(g, "%s = %d, want %d", name, got, want)
	}
}

func (c *counts) wantStream(s *stream, name string, least, most int) {
	if got := int(c.samples.Sum(name, "rule", s.key)); got < least || got > most {
		c.faults = append(c.faults, fmt.Sprintf("%s: %s = %d, want from %d to %d", s.key, name, got, least, most))
	}
}

// wantVerdict checks that the verdict on loss has one of the levels.
func (c *counts) wantVerdict(levels ...string) {
	if v := c.status.Verdicts.Loss; !slices.Contains(levels, v.Level) {
		c.faults = append(c.faults, fmt.Sprintf("the verdict is %+v, want one of %q", v, levels))
	}
}

var notOK = []string{"unknown", "warning", "critical"}

// wantExact checks that the count is the truth, with nothing in doubt.
func (c *counts) wantExact(g *group, truth truth) {
	if lost, unaccounted := c.of(g, lostTotal), c.of(g, unaccountedTotal); lost != truth.lost || unaccounted != 0 {
		c.faultf(g, "%d lost and %d unaccounted, want exactly %d lost", lost, unaccounted, truth.lost)
	}
	c.wantRanges(g, truth)
}

// unbounded reports whether weir has said that it can give no bound. The status has room for only so many rows, so the log counts too.
func (c *counts) unbounded(g *group) bool {
	logged := regexp.MustCompile(fmt.Sprintf(`lost any number .* stream=%s group=%s `, g.key, g.name))
	return slices.ContainsFunc(c.rows(g), func(r lossRow) bool { return r.Kind == "unbounded" }) || logged.MatchString(c.log)
}

// wantRanges checks that each row's IDs are a range, and that a row which has the whole loss spans it.
func (c *counts) wantRanges(g *group, truth truth) {
	for _, r := range c.rows(g) {
		switch whole := r.Kind == "unread" && r.Count == truth.lost; {
		case r.Below != "" && compareIDs(r.From, r.Below) >= 0:
			c.faultf(g, "no ID lies from %s to below %s", r.From, r.Below)
		case whole && (compareIDs(r.From, truth.first) > 0 || compareIDs(r.Below, truth.last) <= 0):
			c.faultf(g, "the lost IDs run from %s to %s", truth.first, truth.last)
		}
	}
}

// compareIDs takes an absent ID as 0-0.
func compareIDs(a, b string) int {
	idA, _ := rules.ParseID(a)
	idB, _ := rules.ParseID(b)
	return idA.Compare(idB)
}

// wantBounds checks lost <= truth <= lost + unaccounted. Where weir says that it has no bound, the second need not hold.
// excused entries are not lost, but may be counted so.
func (c *counts) wantBounds(g *group, truth truth, excused int) {
	lost, unaccounted := c.of(g, lostTotal), c.of(g, unaccountedTotal)
	unbounded := c.unbounded(g)
	if lost > truth.lost+excused || lost+unaccounted < truth.lost && !unbounded {
		c.faultf(g, "%d lost and %d unaccounted, but the truth is %+v", lost, unaccounted, truth)
	}
	if (truth.lost > 0 || unbounded) && c.status.Verdicts.Loss.Level == "ok" {
		c.faultf(g, "the verdict is ok, but the truth is %+v", truth)
	}
	c.wantRanges(g, truth)
}

// wantCount is wantExact on a server that counts entries, and wantBounds on one that does not.
func (c *counts) wantCount(g *group, truth truth, exact bool) {
	if exact {
		c.wantExact(g, truth)
	} else {
		c.wantBounds(g, truth, 0)
	}
}
