package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
)

// stillRefusing is how long after its last refusal a stream is taken to be full.
const stillRefusing = time.Minute

// aboutRefusals goes by the rule's count, since busier streams can crowd its own out of Refused.
func (f *findings) aboutRefusals(st *status, r *ruleStatus) {
	const named = 3
	if !r.enforced || r.Refused == 0 {
		return
	}
	rows := slices.DeleteFunc(slices.Clone(st.Refused), func(s refusedRow) bool { return s.Rule != r.Name || st.Time.Sub(s.LastSeen) > recently })
	slices.SortStableFunc(rows, func(a, b refusedRow) int { return b.LastSeen.Compare(a.LastSeen) })
	level, summary := critical, "Writes are refused"
	if len(rows) > 0 && st.Time.Sub(rows[0].LastSeen) > stillRefusing {
		level, summary = warning, "Writes were refused"
	}
	keys := convert(rows[:min(named, len(rows))], func(s refusedRow) string { return string(s.Key) })
	if len(rows) > named {
		keys = append(keys, count(int64(len(rows)-named), "more stream"))
	}
	f.add(level, summary, "Rule %s refused %s in the last %s, with %s at its hard_maxlen. Open the stream to see what holds it, or raise hard_maxlen.",
		r.Name, count(r.Refused, "XADD"), minutes(recently), cmp.Or(english.OxfordWordSeries(keys, "and"), "a stream"))
}
