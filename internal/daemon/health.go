package daemon

import (
	"log/slog"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/metrics"
	"weir/internal/upstream"
	"weir/rules"
)

const healthInterval = 250 * time.Millisecond

// suspended returns, by name, each rule that the proxy or the sweeper cannot apply, with the cause and the fix.
func (d *daemon) suspended() map[string]string {
	list := d.rules().Rules()
	suspended := Lacks(d.upstream, list)
	add := func(causes map[string]string, concerns func(*rules.Rule) bool) {
		if len(causes) == 0 {
			return
		}
		for _, r := range list { // the causes may be those of earlier rules
			if cause := causes[r.Name]; cause != "" && concerns(r) && suspended[r.Name] == "" {
				suspended[r.Name] = cause
			}
		}
	}
	if d.started.Load() { // the admin port can ask before there is a proxy
		add(d.proxy.Suspended(), (*rules.Rule).Refuses)
	}
	if d.sweeper == nil {
		for name, gap := range Gaps(d.upstream, d.current.Load()) {
			if gap.Total && suspended[name] == "" {
				suspended[name] = gap.Text
			}
		}
		return suspended
	}
	add(d.sweeper.Suspended(), func(*rules.Rule) bool { return true })
	return suspended
}

// A healthReport keeps the gauges of the upstream and the rules current, and logs each change to a rule's.
type healthReport struct {
	metrics *metrics.Metrics
	log     *slog.Logger
	causes  map[string]string // by rule, at the last update; empty for one that was active
	gaps    map[string]Gap

	// What the last update was given.
	set       *rules.Set
	suspended map[string]string
}

// noteGaps logs each new gap that does not suspend its rule.
func (h *healthReport) noteGaps(gaps map[string]Gap) {
	for name, gap := range gaps {
		if !gap.Total && gap != h.gaps[name] {
			h.log.Warn("rule not applied exactly", "rule", name, "fix", gap.Text)
		}
	}
	h.gaps = gaps
}

func (h *healthReport) update(u *upstream.Upstream, set *rules.Set, suspended map[string]string) {
	h.metrics.UpstreamUp.Set(oneIf(u.Usable()))
	ratio, limited := u.MemoryRatio()
	setIfKnown(h.metrics.MemoryRatio, ratio, limited)
	eviction := u.Eviction()
	setIfKnown(h.metrics.Evicts, oneIf(eviction == upstream.EvictsAny), eviction != upstream.EvictionUnknown)

	if set != h.set || !maps.Equal(suspended, h.suspended) {
		h.set, h.suspended = set, suspended
		h.updateRules()
	}
}

func (h *healthReport) updateRules() {
	causes := make(map[string]string, len(h.causes))
	for _, r := range h.set.Rules() {
		cause := h.suspended[r.Name]
		causes[r.Name] = cause
		was, known := h.causes[r.Name]
		if known && cause == was {
			continue
		}
		if cause != "" {
			h.log.Error("rule suspended: its streams can grow without limit", "rule", r.Name, "fix", cause)
		} else if known {
			h.log.Info("rule active again", "rule", r.Name)
		}
		h.metrics.RuleActive.WithLabelValues(r.Name).Set(oneIf(cause == ""))
	}
	for name := range h.causes {
		if _, kept := causes[name]; !kept {
			h.metrics.RuleActive.DeleteLabelValues(name)
		}
	}
	h.causes = causes
}

func setIfKnown(gauge *prometheus.GaugeVec, value float64, known bool) {
	if known {
		gauge.WithLabelValues().Set(value)
	} else {
		gauge.Reset()
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
