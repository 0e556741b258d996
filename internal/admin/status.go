package admin

import (
	"slices"
	"time"

	"weir/internal/display"
	"weir/internal/metrics"
	"weir/internal/retention"
	"weir/internal/sweep"
	"weir/rules"
)

// status is the body of /api/v1/status, and all that the page shows. Its fields
// are described in docs/appendix.md.
type status struct {
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	Version string    `json:"version"`
	Ready   bool      `json:"ready"`
	Clients int64     `json:"clients"`

	Verdicts verdicts       `json:"verdicts"`
	Config   configStatus   `json:"config"`
	Upstream upstreamStatus `json:"upstream"`
	Sweep    sweepStatus    `json:"sweep"`

	Rules     []ruleStatus `json:"rules"`
	GraphStep float64      `json:"graph_step_seconds"`

	// These four are nil unless a sweep has seen Redis as it is: unknown, as against empty.
	Largest    []streamRow  `json:"largest"`
	OverLimit  []streamRow  `json:"over_limit"`
	NearLoss   []backlogRow `json:"near_loss"`
	OverBudget []budgetRow  `json:"over_budget"`

	// Package metrics bounds and ranks these, as package sweep does the four above.
	Losses     []lossRow      `json:"losses"`
	Refused    []refusedRow   `json:"refused"`
	Groups     []groupRow     `json:"groups"`
	Uncovered  []uncoveredRow `json:"uncovered"`
	Overridden []producerRow  `json:"overridden"`

	Untracked    int64  `json:"recently_untracked_connections"`
	OutOfMemory  int64  `json:"recently_oom_xadds"`
	JournalError string `json:"journal_error,omitempty"`
	ArchiveError string `json:"archive_error,omitempty"`
}

type configStatus struct {
	Hash         string `json:"hash"`
	ReloadFailed bool   `json:"reload_failed"`
}

type sweepStatus struct {
	State     sweepState   `json:"state"`
	Finished  time.Time    `json:"finished,omitzero"`
	Duration  float64      `json:"duration_seconds,omitempty"`
	Failed    int          `json:"failed"`
	Unwatched int          `json:"unwatched,omitempty"`
	Failures  []failureRow `json:"failures,omitempty"`

	whyStale string // a sentence; empty if the state of Redis says it all
}

// A sweepState says how far the last sweep can be trusted.
type sweepState string

const (
	sweepOff        sweepState = "off"
	sweepPending    sweepState = "pending"
	sweepIncomplete sweepState = "incomplete"
	sweepStale      sweepState = "stale"
	sweepCurrent    sweepState = "current"
)

type ruleStatus struct {
	settings
	Suspended  string      `json:"suspended,omitempty"`
	Skipped    int64       `json:"recently_skipped_xadds"`
	Refused    int64       `json:"recently_refused_xadds"`
	Unarchived int64       `json:"recently_unarchived_entries"`
	Swept      *ruleTotals `json:"last_sweep"` // nil: unknown
	Graph      graph       `json:"graph"`

	enforced bool
	loosened int64 // recent XADDs
	worst    metrics.Backlog
}

type ruleTotals struct {
	Streams   int64                        `json:"streams"`
	Entries   int64                        `json:"entries"`
	Unopened  bool                         `json:"entries_unknown,omitempty"`
	Excess    int64                        `json:"excess"`
	OverLimit map[retention.Obstacle]int64 `json:"over_limit,omitempty"`
}

func (s *Server) status(now time.Time) *status {
	set, samples, activity := s.opts.Rules(), s.history.recent(), s.opts.Metrics.Activity
	oldest, latest := samples[0], s.opts.Metrics.Snapshot()
	st := &status{
		Time:        now,
		Started:     s.started,
		Version:     s.opts.Version,
		Ready:       s.opts.Ready(),
		Clients:     latest.Clients,
		Config:      configStatus{Hash: set.Hash(), ReloadFailed: latest.ReloadFailed},
		Upstream:    describeUpstream(s.opts.Upstream),
		Sweep:       sweepStatus{State: sweepOff},
		GraphStep:   sampleEvery.Seconds(),
		Losses:      []lossRow{},
		Groups:      convert(s.opts.Metrics.Groups(), newGroupRow),
		Uncovered:   convert(stillUncovered(activity.Uncovered(), set), newUncoveredRow),
		Overridden:  convert(activity.Overridden(), newProducerRow),
		Refused:     convert(activity.Refused(), newRefusedRow),
		Untracked:   latest.Untracked - oldest.Untracked,
		OutOfMemory: latest.OutOfMemory - oldest.OutOfMemory,
	}
	var losses []lossRow // whole, for the verdict
	for _, l := range activity.Losses() {
		state := stateOf(l, now, s.opts.SweepInterval)
		losses = append(losses, newLossRow(l, state))
		for _, part := range l.ByView() {
			st.Losses = append(st.Losses, newLossRow(part, state))
		}
	}
	suspended := s.opts.Suspended()
	st.Rules = convert(set.Rules(), func(r *rules.Rule) ruleStatus {
		graphed := samples
		if _, counted := latest.Rules[r.Name]; !counted && metrics.ManyRules(set) {
			graphed = nil // its zeros would be most of the reply
		}
		return ruleStatus{
			settings:   settingsOf(r),
			Suspended:  suspended[r.Name],
			Skipped:    latest.Rules[r.Name].Skipped - oldest.Rules[r.Name].Skipped,
			Refused:    latest.Rules[r.Name].Refused - oldest.Rules[r.Name].Refused,
			Unarchived: latest.Rules[r.Name].Unarchived - oldest.Rules[r.Name].Unarchived,
			Graph:      graphOf(graphed, r.Name),
			enforced:   r.Enforced(),
			loosened:   latest.Rules[r.Name].Loosened - oldest.Rules[r.Name].Loosened,
			worst:      latest.Backlogs[r.Name],
		}
	})
	if s.opts.LastSweep != nil {
		report := s.opts.LastSweep()
		st.addSweep(report, s.opts.SweepInterval, s.opts.RulesSince())
		if st.NearLoss != nil && s.opts.Backlogs != nil {
			st.NearLoss = convert(s.opts.Backlogs(report), newBacklogRow)
		}
	}
	st.JournalError, st.ArchiveError = textOf(s.opts.JournalError), textOf(s.opts.ArchiveError)
	st.Verdicts = verdicts{Retention: judgeRetention(st), Loss: judgeLoss(st, losses, activity.DroppedLosses(now.Add(-recently))), Redis: judgeRedis(st, s.opts.NodePorts)}
	st.NearLoss = slices.DeleteFunc(st.NearLoss, func(b backlogRow) bool { return b.Ratio+b.PendingRatio == 0 }) // they only told the verdict that the sweep's figure is out of date
	return st
}

// textOf returns the error that a source, which may be nil, has now.
func textOf(source func() error) string {
	if source != nil {
		if err := source(); err != nil {
			return display.Printable(err.Error())
		}
	}
	return ""
}

func (st *status) addSweep(report *sweep.Report, interval time.Duration, rulesSince time.Time) {
	if report == nil {
		st.Sweep.State = sweepPending
		return
	}
	took := report.Finished.Sub(report.Started)
	st.Sweep = sweepStatus{
		State:     sweepCurrent,
		Finished:  report.Finished,
		Duration:  took.Seconds(),
		Failed:    report.Failed,
		Unwatched: report.Unwatched,
		Failures:  convert(report.Failures[:min(report.Failed, len(report.Failures))], newFailureRow),
	}
	renewed := st.Upstream.renewedAfter(report.Started)
	away := !st.Upstream.Up || st.Upstream.loading()
	outdated := renewed || away && !report.Partial // it tells of a Redis that is no longer there
	switch {
	case renewed:
		st.Sweep.State, st.Sweep.whyStale = sweepStale, "Redis has restarted, come back or failed over since the last sweep began."
	case outdated:
		st.Sweep.State = sweepStale
	case report.Started.Before(rulesSince):
		st.Sweep.State, st.Sweep.whyStale = sweepStale, "The rules have changed since the last sweep."
	case st.Time.Sub(report.Finished) > 2*(interval+took)+time.Minute:
		st.Sweep.State, st.Sweep.whyStale = sweepStale, "The last sweep ended "+ago(report.Finished, st.Time)+"; the next is overdue."
	case !report.Complete:
		st.Sweep.State = sweepIncomplete
	}

	// What a partial sweep found is true, but what it did not find may be there.
	if !outdated && (!report.Partial || len(report.Largest) > 0) {
		st.Largest = convert(report.Largest, newStreamRow)
		st.OverLimit = convert(report.OverLimit, newStreamRow)
		st.OverBudget = convert(report.OverBudget, newBudgetRow)
		st.NearLoss = convert(report.NearLoss, newBacklogRow)
	}
	if outdated || report.Partial {
		for i := range st.Rules {
			st.Rules[i].worst = metrics.Backlog{}
		}
		return
	}

	totals := make(map[string]*ruleTotals, len(report.Rules))
	for _, t := range report.Rules {
		totals[t.Rule] = &ruleTotals{Streams: t.Streams, Entries: t.Entries, Unopened: t.Unopened, Excess: t.Excess, OverLimit: t.OverLimit}
	}
	for i := range st.Rules {
		st.Rules[i].Swept = totals[st.Rules[i].Name]
	}
}

func (st *status) enforces(rule string) bool {
	return slices.ContainsFunc(st.Rules, func(r ruleStatus) bool { return r.Name == rule && r.enforced })
}

func (st *status) archives(rule string) bool {
	return slices.ContainsFunc(st.Rules, func(r ruleStatus) bool { return r.Name == rule && r.enforced && r.Archive })
}

// convert maps a list. The result is never nil, so that JSON has [] for an empty one.
func convert[From, To any](list []From, f func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = f(item)
	}
	return converted
}
