package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"weir/rules"
)

// A Snapshot is what the status page shows of the metrics at one moment. Its maps are the caller's own.
type Snapshot struct {
	Rules        map[string]RuleCounts // by rule name; "" is the streams that have none
	Backlogs     map[string]Backlog    // the worst of each rule, by rule name
	Clients      int64
	Untracked    int64
	OutOfMemory  int64 // XADDs that Redis refused with OOM
	ReloadFailed bool
}

// RuleCounts are one rule's totals since weir started.
type RuleCounts struct {
	XAdds      int64
	Rewritten  int64 // XADDs that reached Redis as the rule had them rewritten
	Loosened   int64 // those of them that may keep more than their producer asked
	Skipped    int64 // XADDs that an enforced rule could not be applied to
	Refused    int64 // XADDs that found their stream full, also under a rule that observes
	Swept      int64 // entries that the sweeper trimmed
	Unarchived int64 // entries that a ceiling dropped with no copy
}

// A Backlog is how far a group is behind, in reading or in acknowledging, on whichever stream it is furthest.
type Backlog struct {
	Group               string // its label
	Ratio, PendingRatio float64
}

func (b Backlog) worst() float64 { return max(b.Ratio, b.PendingRatio) }

// Snapshot reads the counters that a scrape reads, so nothing is counted twice. It may be called beside any other method.
func (m *Metrics) Snapshot() Snapshot {
	s := Snapshot{
		Rules:        make(map[string]RuleCounts),
		Clients:      int64(read(m.Clients).GetGauge().GetValue()),
		Untracked:    int64(read(m.Untracked).GetCounter().GetValue()),
		ReloadFailed: read(m.ReloadSuccessful).GetGauge().GetValue() == 0,
	}
	eachCount(m.xadds, func(labels prometheus.Labels, n int64) {
		c := s.Rules[labels["rule"]]
		c.XAdds += n
		if labels["action"] == rules.Refused.String() {
			c.Refused += n
		}
		if labels["mode"] == rules.Enforce.String() {
			switch labels["action"] {
			case rules.Added.String(), rules.Replaced.String():
				c.Rewritten += n
			case rules.Loosened.String():
				c.Rewritten, c.Loosened = c.Rewritten+n, c.Loosened+n
			case rules.Skipped.String():
				c.Skipped += n
			}
		}
		s.Rules[labels["rule"]] = c
	})
	eachCount(m.xaddErrors, func(labels prometheus.Labels, n int64) {
		if labels["code"] == "OOM" {
			s.OutOfMemory += n
		}
	})
	if sweep := m.sweep.Load(); sweep != nil {
		eachCount(sweep.Trimmed, func(labels prometheus.Labels, n int64) {
			c := s.Rules[labels["rule"]]
			c.Swept = n
			s.Rules[labels["rule"]] = c
		})
		eachCount(sweep.Unarchived, func(labels prometheus.Labels, n int64) {
			if n == 0 { // every rule that archives has this series, and snapshots are kept
				return
			}
			c := s.Rules[labels["rule"]]
			c.Unarchived = n
			s.Rules[labels["rule"]] = c
		})
		s.Backlogs = worstBacklogs(*sweep.gauges.states.Load())
	}
	return s
}

// worstBacklogs breaks a tie by name, so that the page does not switch between groups.
func worstBacklogs(states []RuleState) map[string]Backlog {
	worst := make(map[string]Backlog)
	for _, state := range states {
		for group, ratio := range state.Backlog {
			b, w := Backlog{group, ratio, state.PendingRatio[group]}, worst[state.Rule]
			if b.worst() > w.worst() || b.worst() == w.worst() && group < w.Group {
				worst[state.Rule] = b
			}
		}
	}
	return worst
}

// eachCount calls f with each of a counter's series. f must not keep the labels.
func eachCount(counter *prometheus.CounterVec, f func(labels prometheus.Labels, n int64)) {
	all := make(chan prometheus.Metric, 1024)
	go func() {
		counter.Collect(all)
		close(all)
	}()
	labels := make(prometheus.Labels)
	for metric := range all {
		series := read(metric)
		for _, pair := range series.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		f(labels, int64(series.GetCounter().GetValue()))
	}
}

func read(metric prometheus.Metric) *dto.Metric {
	var series dto.Metric
	_ = metric.Write(&series) // a counter or a gauge cannot fail
	return &series
}
