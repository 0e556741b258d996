package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"weir/internal/display"
	"weir/internal/retention"
	"weir/internal/upstream"
)

// obstacles are the reasons for which an enforced limit is not met. Those that
// protect_unacked asks for, that end by themselves or that leave the entries bounded are only warnings.
var obstacles = []struct {
	obstacle retention.Obstacle
	level    level
	because  string
}{
	{retention.Errored, critical, "the trim failed"},
	{retention.IDsNotTime, critical, "IDs that are not times have no age"},
	{retention.AheadOfClock, warning, "IDs that are ahead of the clock outlive the rule"},
	{retention.Unarchived, warning, "the archive fails or is behind"},
	{retention.Unacked, warning, "a group has yet to read or acknowledge the excess"},
	{retention.NoGroups, warning, "protect_unacked keeps everything until there is a group"},
	{retention.Observing, warning, "at the last sweep the rule only observed"},
	{retention.PendingRecords, warning, "pending records outweigh max_bytes; acknowledge them, or raise it"},
	{retention.GroupRecords, warning, "the records of consumers and groups outweigh max_bytes; remove unused ones, or raise it"},
	{retention.ProducerRecords, warning, "the records of idempotent producers outweigh max_bytes; shorten them with XCFGSET, or raise it"},
}

// judgeRetention answers: does retention hold?
func judgeRetention(st *status) verdict {
	const unsure = "Retention is not confirmed"
	var f findings
	archives := slices.ContainsFunc(st.Rules, func(r ruleStatus) bool { return r.enforced && r.Archive })
	if archives && st.ArchiveError != "" {
		f.add(critical, "The archive fails", "The rules that archive trim nothing short of their ceilings: weir %s.", st.ArchiveError)
	}
	var enforced, streams, entries int64
	for i := range st.Rules {
		if r := &st.Rules[i]; r.enforced {
			f.aboutBudget(r, st.OverBudget)
			f.aboutRule(r, st.OverLimit)
			enforced++
			if r.Swept != nil {
				streams, entries = streams+r.Swept.Streams, entries+r.Swept.Entries
			}
		}
	}
	for i := range st.Rules {
		f.aboutRefusals(st, &st.Rules[i])
		f.aboutLiftedCap(st, &st.Rules[i])
	}
	if enforced == 0 {
		f.add(warning, "No rule is enforced", "No rule trims anything: each observes or exempts, or there are none.")
	}
	if st.Config.ReloadFailed {
		f.add(warning, "Old rules are in force", "The last reload was refused. The log says why.")
	}
	f.aboutBlindSpots(st, unsure, "stream sizes")

	var caveat string
	for _, n := range st.Upstream.livePrimaries() {
		switch memory := n.status.Memory; memory.Eviction() {
		case upstream.EvictsAny:
			f.add(warning, "Redis can evict streams", "Redis can evict streams: %s.", memory.EvictionHazard())
		case upstream.EvictionUnknown:
			f.addUntold(unsure, "whether Redis evicts streams", n.status)
		case upstream.EvictsWithTTL:
			caveat = " Under " + memory.Policy.String() + ", Redis can evict a stream that has a TTL."
		case upstream.EvictsNothing:
		}
	}
	if archives {
		caveat += " A small excess may be waiting to be archived."
	}
	return f.verdict("Retention holds", fmt.Sprintf("The last sweep found %s under %s, with %s in all, and none over its limit.%s",
		count(streams, "stream"), count(enforced, "enforced rule"), count(entries, "entry"), caveat))
}

func (f *findings) aboutRule(r *ruleStatus, overLimit []streamRow) {
	if r.Suspended != "" {
		f.add(critical, "A rule is suspended", "Rule %s is suspended: %s", r.Name, r.Suspended)
	} else if r.Skipped > 0 {
		f.add(warning, "Some writes miss their rule", "Rule %s could not safely be applied to %s in the last %s.",
			r.Name, count(r.Skipped, "XADD"), minutes(recently))
	}
	if r.Swept == nil {
		return
	}
	for _, o := range obstacles {
		n := r.Swept.OverLimit[o.obstacle]
		if n == 0 {
			continue
		}
		detail := ": " + o.because
		if i := slices.IndexFunc(overLimit, func(s streamRow) bool { return s.Rule == r.Name && s.Obstacle == o.obstacle }); i >= 0 {
			switch s := overLimit[i]; {
			case s.Obstacle.IsRecords():
				detail = fmt.Sprintf(". %s takes %s: %s", s.Key, humanize.IBytes(uint64(s.Bytes)), s.Why)
			case s.Excess > 0:
				detail = fmt.Sprintf(". %s has %s too many: %s", s.Key, count(s.Excess, "entry"), s.Why)
			}
		}
		f.add(o.level, "A limit is not met", "Rule %s has %s over its limit%s.", r.Name, count(n, "stream"), detail)
	}
}

func (f *findings) aboutBudget(r *ruleStatus, overBudget []budgetRow) {
	for _, b := range overBudget {
		if b.Rule == r.Name {
			f.add(warning, "A budget is not met", "Rule %s has %s.", r.Name, b.Why)
		}
	}
}

// aboutLiftedCap goes by the rule's count, since busier producers can crowd the one at fault out of Overridden.
func (f *findings) aboutLiftedCap(st *status, r *ruleStatus) {
	const named = 3
	if !r.enforced || r.loosened == 0 {
		return
	}
	var producers []string
	for _, p := range st.Overridden {
		switch {
		case p.Rule != r.Name || !p.Loosened || st.Time.Sub(p.LastSeen) > recently:
		case p.Name == "":
			producers = append(producers, "the producer at "+string(p.Address))
		default:
			producers = append(producers, fmt.Sprintf("producer %s at %s", p.Name, p.Address))
		}
	}
	if more := len(producers) - named; more > 0 {
		producers = append(producers[:named], fmt.Sprint(more, " more"))
	}
	f.add(warning, "A producer's cap may be lifted", "Rule %s replaced the cap on %s from %s in the last %s, so more may be kept than was asked for. "+
		"Remove the producer's own clause, or let it stand as the log advises.",
		r.Name, count(r.loosened, "XADD"), cmp.Or(english.OxfordWordSeries(producers, "and"), "a producer that the log names"), minutes(recently))
}

// aboutBlindSpots adds whatever keeps weir from seeing the subject, which only a sweep can.
func (f *findings) aboutBlindSpots(st *status, summary, subject string) {
	if !st.Upstream.Up {
		f.add(unknown, summary, "Redis is unreachable.")
	}
	if st.Upstream.loading() {
		f.add(unknown, summary, "Redis is loading its data.")
	}
	switch st.Sweep.State {
	case sweepOff:
		f.add(unknown, summary, "This weir does not sweep, so it cannot see %s.", subject)
	case sweepPending:
		f.add(unknown, summary, "The first sweep has not finished.")
	case sweepIncomplete:
		f.add(unknown, summary, "The last sweep did not reach every stream.")
	case sweepStale:
		if st.Sweep.whyStale != "" {
			f.add(unknown, summary, "%s", st.Sweep.whyStale)
		}
	case sweepCurrent:
		if st.Sweep.Failed > 0 {
			f.add(unknown, summary, "The last sweep had %s.", count(int64(st.Sweep.Failed), "failure"))
		}
	}
}

var count = display.Count

func minutes(d time.Duration) string { return count(int64(d/time.Minute), "minute") }

func ago(then, now time.Time) string { return humanize.RelTime(then, now, "ago", "from now") }
