package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/loss"
)

// Delivered returns the counter of the new entries that a group has been given.
func (m *Metrics) Delivered(rule, group string) prometheus.Counter {
	return m.delivered.WithLabelValues(rule, m.GroupLabel(rule, group, LiveGroup))
}

// Watch gives a group its loss counters, at zero if they are new, so that a first loss shows as a rise.
func (s *Sweep) Watch(rule, group string) {
	label := s.metrics.GroupLabel(rule, group, QuietGroup)
	for _, counter := range s.lost {
		counter.WithLabelValues(rule, label)
	}
	s.Unbounded.WithLabelValues(rule)
}

// Lost counts a finding of one of the kinds that have a counter for each group.
func (s *Sweep) Lost(rule string, f loss.Finding) {
	standing := QuietGroup
	if f.Live {
		standing = LiveGroup
	}
	s.lost[f.Kind].WithLabelValues(rule, s.metrics.GroupLabel(rule, f.Group, standing)).Add(float64(f.Count))
}

// GroupTotals are the counts of all groups of one name under one rule, since weir started.
type GroupTotals struct {
	Rule, Group                           string // labels
	Delivered, Lost, Unaccounted, Pending int64
}

// Groups returns the totals of every group that has a label, the greatest loss first.
func (m *Metrics) Groups() []GroupTotals {
	var list []GroupTotals
	places := make(map[[2]string]int)
	collect := func(counter *prometheus.CounterVec, set func(*GroupTotals, int64)) {
		eachCount(counter, func(labels prometheus.Labels, n int64) {
			key := [2]string{labels["rule"], labels["group"]}
			if _, known := places[key]; !known {
				places[key] = len(list)
				list = append(list, GroupTotals{Rule: key[0], Group: key[1]})
			}
			set(&list[places[key]], n)
		})
	}
	collect(m.delivered, func(t *GroupTotals, n int64) { t.Delivered = n })
	if s := m.sweep.Load(); s != nil {
		collect(s.lost[loss.Unread], func(t *GroupTotals, n int64) { t.Lost = n })
		collect(s.lost[loss.Pending], func(t *GroupTotals, n int64) { t.Pending = n })
		collect(s.lost[loss.Unaccounted], func(t *GroupTotals, n int64) { t.Unaccounted = n })
	}
	slices.SortFunc(list, func(a, b GroupTotals) int {
		return cmp.Or(cmp.Compare(b.Lost+b.Pending, a.Lost+a.Pending), cmp.Compare(b.Unaccounted, a.Unaccounted),
			cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Group, b.Group))
	})
	return list
}
