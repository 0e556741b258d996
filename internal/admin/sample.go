package admin

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"weir/rules"
)

// A sample is what the status page takes from the metrics at one moment. Reading
// the registry keeps the page's cost off the data path.
type sample struct {
	time         time.Time
	rules        map[string]counts  // by rule name; "" is the streams that have none
	backlogs     map[string]backlog // the worst of each rule, by rule name
	clients      float64
	untracked    float64
	outOfMemory  float64 // XADDs that Redis refused with OOM
	reloadFailed bool
}

// counts are one rule's totals since weir started.
type counts struct {
	xadds     float64
	rewritten float64 // XADDs that reached Redis as the rule had them rewritten
	skipped   float64 // XADDs that an enforced rule could not be applied to
	swept     float64 // entries that the sweeper trimmed
}

// A backlog is how far a group is behind, on whichever stream it is furthest.
type backlog struct {
	group string // its label
	ratio float64
}

func takeSample(registry prometheus.Gatherer, now time.Time) sample {
	// Only the process collector can fail, and Gather returns the other families all the same.
	families, _ := registry.Gather()
	s := sample{time: now, rules: make(map[string]counts), backlogs: make(map[string]backlog)}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			switch family.GetName() {
			case "weir_xadd_total":
				s.addXAdds(labelsOf(m.GetLabel()), m.GetCounter().GetValue())
			case "weir_sweep_trimmed_entries_total":
				s.addSwept(labelsOf(m.GetLabel()), m.GetCounter().GetValue())
			case "weir_xadd_errors_total":
				if labelsOf(m.GetLabel())["code"] == "OOM" {
					s.outOfMemory += m.GetCounter().GetValue()
				}
			case "weir_group_backlog_ratio":
				s.addBacklog(labelsOf(m.GetLabel()), m.GetGauge().GetValue())
			case "weir_client_connections":
				s.clients = m.GetGauge().GetValue()
			case "weir_untracked_connections_total":
				s.untracked = m.GetCounter().GetValue()
			case "weir_config_last_reload_successful":
				s.reloadFailed = m.GetGauge().GetValue() == 0
			}
		}
	}
	return s
}

func (s *sample) addXAdds(labels prometheus.Labels, n float64) {
	c := s.rules[labels["rule"]]
	c.xadds += n
	if labels["mode"] == rules.Enforce.String() {
		switch labels["action"] {
		case rules.Added.String(), rules.Replaced.String(), rules.Loosened.String():
			c.rewritten += n
		case rules.Skipped.String():
			c.skipped += n
		}
	}
	s.rules[labels["rule"]] = c
}

func (s *sample) addSwept(labels prometheus.Labels, n float64) {
	c := s.rules[labels["rule"]]
	c.swept += n
	s.rules[labels["rule"]] = c
}

func (s *sample) addBacklog(labels prometheus.Labels, ratio float64) {
	if ratio > s.backlogs[labels["rule"]].ratio {
		s.backlogs[labels["rule"]] = backlog{labels["group"], ratio}
	}
}

func labelsOf(pairs []*dto.LabelPair) prometheus.Labels {
	labels := make(prometheus.Labels, len(pairs))
	for _, pair := range pairs {
		labels[pair.GetName()] = pair.GetValue()
	}
	return labels
}
