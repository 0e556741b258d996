package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/loss"
)

// Sweep is the sweeper's collectors. A weir that does not sweep has none.
type Sweep struct {
	Errors  *prometheus.CounterVec // by reason
	Trimmed *prometheus.CounterVec // by rule

	Vanished, Unbounded, Bypassed       *prometheus.CounterVec // by rule
	Archived, Unarchived, ArchiveErrors *prometheus.CounterVec // by rule
	Unwatched                           prometheus.Gauge
	JournalErrors                       prometheus.Counter

	metrics     *Metrics
	expired     *prometheus.CounterVec
	lost        [loss.Unaccounted + 1]*prometheus.CounterVec
	lastSuccess prometheus.Gauge
	duration    prometheus.Gauge
	gauges      sweepGauges
}

// A RuleState is the streams of one rule, as a sweep left them.
type RuleState struct {
	Rule                      string
	Streams, Entries, Excess  int64
	Bytes, Pending, Consumers int64
	Unsized                   bool               // Bytes is not known
	OldestAge                 float64            // in seconds
	Unopened                  bool               // Entries, Pending, Consumers and OldestAge are not known
	OverLimit                 map[string]int64   // streams, by reason
	Backlog                   map[string]float64 // the worst ratio, by [Metrics.GroupLabel]
	PendingRatio              map[string]float64 // the same for the oldest pending entry
}

// NewSweep adds the sweeper's collectors to m.
func NewSweep(m *Metrics) *Sweep {
	auto := promauto.With(m.Registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	byRule := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, append([]string{"rule"}, labels...), nil)
	}
	s := &Sweep{
		Errors:  counter("weir_sweep_errors_total", "Streams, databases and servers that a sweep passed over. The reasons deleted, retyped and moved are ordinary races, and the others faults.", "reason"),
		Trimmed: counter("weir_sweep_trimmed_entries_total", "Entries removed by the sweeper, in prompt visits too. What XADD trims is not counted.", "rule"),

		Vanished:      counter("weir_vanished_streams_total", "Streams that went, or lost a group, with unfinished entries.", "rule"),
		Unbounded:     counter("weir_unbounded_findings_total", "Times that a group may have lost any number of entries, as on Redis 6.2 or after a failover.", "rule"),
		Unwatched:     auto.NewGauge(prometheus.GaugeOpts{Name: "weir_unwatched_streams", Help: "Streams whose loss is not counted, as of the last sweep."}),
		Bypassed:      counter("weir_bypassed_entries_total", "Entries added by something other than an XADD through this weir: scripts, direct clients, and other weirs' clients.", "rule"),
		JournalErrors: counter("weir_journal_errors_total", "Lines that could not be written to the journal.").WithLabelValues(),

		Archived:      counter("weir_archived_entries_total", "Entries written to the archive. One that is copied twice counts twice.", "rule"),
		Unarchived:    counter("weir_unarchived_entries_total", "Entries that a ceiling dropped with no copy, under a rule that archives.", "rule"),
		ArchiveErrors: counter("weir_archive_errors_total", "Times that entries were due, and could not be written to the archive.", "rule"),

		metrics: m,
		expired: counter("weir_expired_total", "Streams, groups and consumers removed by expire_idle, expire_groups and expire_consumers.", "rule", "kind"),
		lost: [...]*prometheus.CounterVec{
			loss.Unread:      counter("weir_unread_trimmed_entries_total", "Entries that are proven to have been trimmed before a group read them.", "rule", "group"),
			loss.Pending:     counter("weir_pending_trimmed_entries_total", "Entries trimmed after a group read them, and before it acknowledged them. Each counts once.", "rule", "group"),
			loss.Unaccounted: counter("weir_unaccounted_entries_total", "The most entries that a group may have lost, beside those that are proven.", "rule", "group"),
		},
		lastSuccess: auto.NewGauge(prometheus.GaugeOpts{
			Name: "weir_sweep_last_success_timestamp_seconds", Help: "When a sweep last got through every database, even if single streams failed; 0 before the first.",
		}),
		duration: auto.NewGauge(prometheus.GaugeOpts{Name: "weir_sweep_duration_seconds", Help: "How long the last sweep took."}),
		gauges: sweepGauges{
			streams:      byRule("weir_streams", "Streams, as of the last sweep."),
			entries:      byRule("weir_stream_entries", "Entries in all streams, as of the last sweep."),
			excess:       byRule("weir_excess_entries", "Entries that the last sweep left over their limit, under rules that observe too."),
			bytes:        byRule("weir_stream_bytes", "Memory that the streams take with their groups' records, as of the last sweep. An estimate, except under max_bytes."),
			pending:      byRule("weir_pending_entries", "Entries delivered and not acknowledged, as of the last sweep."),
			consumers:    byRule("weir_consumers", "Consumers in all groups, as of the last sweep."),
			oldestAge:    byRule("weir_oldest_entry_age_seconds", "Age of the oldest entry by its ID, as of the last sweep."),
			overLimit:    byRule("weir_streams_over_limit", "Streams that the last sweep left over their limit, or that were kept from expiring.", "reason"),
			backlog:      byRule("weir_group_backlog_ratio", "Worst unread backlog as a share of what the rule retains, as of the last sweep; loss starts at 1.", "group"),
			pendingRatio: byRule("weir_group_pending_ratio", "How near a group's oldest pending entry is to being trimmed; loss starts at 1.", "group"),
		},
	}
	s.gauges.states.Store(new([]RuleState))
	m.Registry.MustRegister(&s.gauges)
	m.sweep.Store(s)
	return s
}

// An ExpiredKind is what has expired.
type ExpiredKind string

// The kinds, as weir_expired_total spells them.
const (
	ExpiredStream   ExpiredKind = "stream"
	ExpiredGroup    ExpiredKind = "group"
	ExpiredConsumer ExpiredKind = "consumer"
)

// Expired counts what has expired under a rule.
func (s *Sweep) Expired(rule string, kind ExpiredKind, n int64) {
	s.expired.WithLabelValues(rule, string(kind)).Add(float64(n))
}

// ExpectExpiries starts a rule's counts at 0, so that the first expiry shows as a rise.
func (s *Sweep) ExpectExpiries(rule string) {
	for _, kind := range []ExpiredKind{ExpiredStream, ExpiredGroup, ExpiredConsumer} {
		s.Expired(rule, kind, 0)
	}
}

// ExpectArchiving starts a rule's counts at 0 in the same way.
func (s *Sweep) ExpectArchiving(rule string) {
	for _, counter := range []*prometheus.CounterVec{s.Archived, s.Unarchived, s.ArchiveErrors} {
		counter.WithLabelValues(rule)
	}
}

// Finished records the end of a sweep, and whether it got through every database.
func (s *Sweep) Finished(took time.Duration, complete bool) {
	s.duration.Set(took.Seconds())
	if complete {
		s.lastSuccess.SetToCurrentTime()
	}
}

// Publish replaces the gauges by rule. The states must not change afterwards.
func (s *Sweep) Publish(states []RuleState) { s.gauges.states.Store(&states) }

// sweepGauges change all at once, so that no scrape sees half of a sweep, or a rule that is gone.
type sweepGauges struct {
	states                                                  atomic.Pointer[[]RuleState]
	streams, entries, excess, oldestAge, overLimit, backlog *prometheus.Desc

	bytes, pending, consumers, pendingRatio *prometheus.Desc
}

// Describe implements [prometheus.Collector].
func (g *sweepGauges) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{g.streams, g.entries, g.excess, g.oldestAge, g.overLimit, g.backlog, g.bytes, g.pending, g.consumers, g.pendingRatio} {
		ch <- desc
	}
}

// Collect implements [prometheus.Collector].
func (g *sweepGauges) Collect(ch chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for _, state := range *g.states.Load() {
		gauge(g.streams, float64(state.Streams), state.Rule)
		gauge(g.excess, float64(state.Excess), state.Rule)
		if !state.Unopened {
			gauge(g.entries, float64(state.Entries), state.Rule)
			gauge(g.oldestAge, state.OldestAge, state.Rule)
			gauge(g.pending, float64(state.Pending), state.Rule)
			gauge(g.consumers, float64(state.Consumers), state.Rule)
		}
		if !state.Unsized {
			gauge(g.bytes, float64(state.Bytes), state.Rule)
		}
		for reason, n := range state.OverLimit {
			gauge(g.overLimit, float64(n), state.Rule, reason)
		}
		for group, ratio := range state.Backlog {
			gauge(g.backlog, ratio, state.Rule, group)
		}
		for group, ratio := range state.PendingRatio {
			gauge(g.pendingRatio, ratio, state.Rule, group)
		}
	}
}
