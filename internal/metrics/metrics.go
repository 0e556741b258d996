// Package metrics holds weir's Prometheus collectors, and the recent activity
// that is too detailed for them. Key names are never labels, and labels that come
// from clients are capped in number and length.
package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics is one weir's collectors, in a registry of their own.
type Metrics struct {
	Registry *prometheus.Registry
	Activity *Activity
	Commands *Commands

	RequestBytes, ReplyBytes prometheus.Counter
	Clients                  prometheus.Gauge
	Untracked                prometheus.Counter
	Closed                   *prometheus.CounterVec // by reason
	Lanes                    prometheus.Gauge
	LaneCommands             prometheus.Counter

	UpstreamUp       prometheus.Gauge
	MemoryRatio      *prometheus.GaugeVec // with no label; it has no series while there is no ratio
	Evicts           *prometheus.GaugeVec // the same, while that is not known
	RuleActive       *prometheus.GaugeVec // by rule
	ReloadSuccessful prometheus.Gauge
	ConfigInfo       *prometheus.GaugeVec // by hash

	xadds, xaddErrors, xaddBytes                       *prometheus.CounterVec
	claimCalls, claimErrors, claimed, deleted, scanned *prometheus.CounterVec
	nilEntries, delivered                              *prometheus.CounterVec

	groups, errorCodes labelSet
	sweep              atomic.Pointer[Sweep] // nil if this weir does not sweep
}

// New returns collectors that have counted nothing.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	commands := newCommands()
	registry.MustRegister(commands, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	traffic := counter("weir_bytes_total", "Bytes read from clients (in) and passed to them (out).", "direction")

	return &Metrics{
		Registry: registry,
		Activity: new(Activity),
		Commands: commands,

		RequestBytes: traffic.WithLabelValues("in"),
		ReplyBytes:   traffic.WithLabelValues("out"),
		Clients:      gauge("weir_client_connections", "Open client connections.").WithLabelValues(),
		Untracked:    counter("weir_untracked_connections_total", "Connections on which weir stopped pairing replies with requests. Their XADDs still get their rule, but their errors and losses are not counted.").WithLabelValues(),
		Closed:       counter("weir_connections_closed_total", "Client connections closed or refused.", "reason"),
		Lanes:        gauge("weir_lanes", "Open connections to Redis that clients share.").WithLabelValues(),
		LaneCommands: counter("weir_lane_commands_total", "Commands that Redis has answered on a connection that clients share.").WithLabelValues(),

		UpstreamUp:       gauge("weir_upstream_up", "1 if every primary answered its last probe, is not loading, and weir will carry clients to it.").WithLabelValues(),
		MemoryRatio:      gauge("weir_redis_memory_ratio", "The fullest primary's share of maxmemory; absent if none is known to have one."),
		Evicts:           gauge("weir_redis_evicts_streams", "1 if a primary's maxmemory-policy can evict any stream, else 0; absent if that is not known."),
		RuleActive:       gauge("weir_rule_active", "0 while the rule is suspended, else 1.", "rule"),
		ReloadSuccessful: gauge("weir_config_last_reload_successful", "0 if the last reload was refused, else 1.").WithLabelValues(),
		ConfigInfo:       gauge("weir_config_info", "Always 1; the hash identifies the rules in force, whatever the file's layout.", "hash"),

		xadds:      counter("weir_xadd_total", "XADD commands, by what weir did or, when observing, would do.", "rule", "mode", "action"),
		xaddErrors: counter("weir_xadd_errors_total", "Error replies to XADD, by first word, such as OOM.", "rule", "code"),
		xaddBytes:  counter("weir_xadd_bytes_total", "Bytes of XADD requests as producers sent them.", "rule"),

		claimCalls:  counter("weir_xautoclaim_calls_total", "XAUTOCLAIM commands answered, errors included.", "rule", "group"),
		claimErrors: counter("weir_xautoclaim_errors_total", "Error replies to XAUTOCLAIM.", "rule", "group"),
		claimed:     counter("weir_xautoclaim_claimed_total", "Entries claimed by XAUTOCLAIM, without those that have no body.", "rule", "group"),
		deleted:     counter("weir_xautoclaim_deleted_total", "Pending entries that XAUTOCLAIM reported as deleted (Redis 7.0+). A sweeper counts the same entries as trimmed while pending.", "rule", "group"),
		scanned:     counter("weir_xautoclaim_scans_completed_total", "XAUTOCLAIM replies with cursor 0-0.", "rule", "group"),
		nilEntries:  counter("weir_nil_entries_total", "Pending entries that a reply gave with no body. An entry counts each time that it is seen.", "rule", "group", "command"),
		delivered:   counter("weir_delivered_entries_total", "New entries that XREADGROUP delivered through this weir.", "rule", "group"),
	}
}
