package plan

import (
	"testing"

	"weir/rules"
)

func TestPlanTotals(t *testing.T) {
	f := start(t)
	f.repeat(20_000, `r("XADD", "s" .. i % 2, i, "f", string.rep("v", 200))`)
	f.repeat(30, `r("XADD", "other" .. i, 1, "f", "v")`)
	f.do("XGROUP CREATE s0 behind 0")
	f.do("XGROUP CREATE s0 further 0")
	f.do("XGROUP CREATE s0 done $")
	f.do("XREADGROUP GROUP behind c NOACK COUNT 4000 STREAMS s0 >")
	f.do("XREADGROUP GROUP further c NOACK COUNT 6000 STREAMS s0 >")
	f.do("XGROUP CREATE s1 slow 0")
	f.do("XREADGROUP GROUP slow c COUNT 3000 STREAMS s1 >")
	f.setPolicy("noeviction")
	preview := func(all bool) *Plan {
		p, err := Preview(t.Context(), f.upstream, setOf(rules.Rule{MaxLen: 1000, Exact: true}), Options{CommandsPerSecond: 1_000_000, AllUncovered: all})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	p := preview(false)
	rule, none, server := p.Rules[0], p.Rules[1], p.Servers[0]
	f.equal("the rule", []int64{rule.Streams, rule.Entries, rule.Remove, rule.Unfinished}, []int64{2, 20_000, 18_000, 5000 + 9000})
	f.equal("no rule", []any{none.Rule, none.Streams, none.BytesAfter}, []any{"", int64(30), none.Bytes})
	f.equal("listed", []int{len(p.Uncovered), len(preview(true).Uncovered)}, []int{maxUncovered, 30})
	f.equal("fits", *server.Fits, true)

	f.do("XTRIM s0 MAXLEN 1000")
	f.do("XTRIM s1 MAXLEN 1000")
	f.near("the bytes freed", float64(rule.Bytes-rule.BytesAfter), float64(rule.Bytes-preview(false).Rules[0].Bytes), 0.1)
	f.equal("the server's", server.Used-server.UsedAfter, rule.Bytes-rule.BytesAfter)
}
