package plan

import (
	"strconv"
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
}

func TestPlanForecastsTheServersMemory(t *testing.T) {
	const small, large = `r("XADD", "s", "*", "f", "twenty-bytes-of-text")`, `r("XADD", "s", "*", "f", string.rep("v", 1000))`
	const mixed = `r("XADD", "s", "*", "f", string.rep("v", i % 50 == 1 and 30000 or 100))`
	sized := func(lua string) string { return `r("XADD", "s", "*", "f", string.rep("v", ` + lua + `))` }
	for name, c := range map[string]struct {
		older, newer string
		keep         int64
		fits         bool
		percentOver  int64 // of the memory, that the forecast may promise beyond what is freed
	}{
		"alike":           {large, large, 1000, true, 4},
		"payloads grew":   {small, large, 9000, false, 4},
		"well after that": {small, large, 1000, true, 4},
		"a few are huge":  {mixed, mixed, 12000, false, 4},
		"first is huge":   {sized("i == 1 and 1100000 or 1000"), large, 9000, false, 4},
		"it begins large": {sized("i <= 40 and 100000 or 1000"), large, 9000, false, 6}, // the allocator's slack counts towards the odd end
		"last is huge":    {large, sized("i == 8000 and 1100000 or 1000"), 100, true, 4},
		"huge, and grew":  {sized("i == 1 and 700000 or 20"), sized("3000"), 8000, false, 6},
		"a run, and grew": {sized("i <= 40 and 30000 or 20"), large, 8000, false, 10},
		"payloads shrank": {large, small, 9000, true, 4}, // large ones stay, where no sample sees them
		"shrank of late":  {large, sized("i > 7000 and 20 or 1000"), 9000, false, 4},
		"halved slowly":   {sized("2000 - i / 16"), sized("1500 - i / 16"), 8000, false, 4},
		"dwindled away":   {sized("2000 - i / 8"), sized("1010 - i / 8"), 8000, true, 18}, // from its ends it looks like one step
		"shrank long ago": {sized("i <= 7000 and 1000 or 20"), small, 4000, true, 4},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.repeat(8000, c.older)
			f.repeat(8000, c.newer)
			f.do("CONFIG SET maxmemory 7mb")
			forecast := func() ServerForecast {
				p, err := Preview(t.Context(), connect(t, readOnly(f.server)), setOf(rules.Rule{MaxLen: c.keep, Exact: true}), Options{CommandsPerSecond: 1_000_000})
				if err != nil {
					t.Fatal(err)
				}
				return p.Servers[0]
			}
			before := forecast()
			f.do("XTRIM s MAXLEN %d", c.keep)
			f.equal("full, and fits", []bool{before.Used > before.Max, *before.Fits}, []bool{true, c.fits})
			// To promise too much is worse. The keys' own memory leaves out that of the connections, but for some buffers.
			const buffers = 200 << 10
			freed, truth := before.Used-before.UsedAfter, before.dataset-forecast().dataset
			if freed > truth+before.dataset*c.percentOver/100+buffers || freed < truth-before.dataset/10-buffers {
				t.Errorf("of %d bytes, the forecast frees %d, and the trim %d", before.dataset, freed, truth)
			}
		})
	}
}

func TestPlanReadsLittleOfLargeEntries(t *testing.T) {
	f := start(t)
	f.fill(20_000)
	f.repeat(75, `r("XADD", "s", "*", "f", string.rep("v", 200000))`)
	f.repeat(16, `r("XADD", "s", "*", "f", "v")`)
	sent := func() int {
		n, _ := strconv.Atoi(f.redis.InfoMap(t.Context(), "stats").Item("Stats", "total_net_output_bytes"))
		return n
	}
	before := sent()
	_, err := Preview(t.Context(), f.upstream, setOf(rules.Rule{MaxLen: 5000}), Options{CommandsPerSecond: 1_000_000})
	if read := sent() - before; err != nil || read <= 0 || read > 6<<20 {
		t.Errorf("of 15 MB, it read %d bytes: %v", read, err)
	}
}

func TestPlanSamplesEntriesThatAreLargerThanAPage(t *testing.T) {
	f := start(t)
	f.fill(10)
	f.repeat(20, `r("XADD", "s", "*", "f", string.rep("v", 1200000))`)
	p, err := Preview(t.Context(), f.upstream, setOf(rules.Rule{MaxLen: 20, Exact: true}), Options{CommandsPerSecond: 1_000_000})
	if err != nil {
		t.Fatal(err)
	}
	f.near("the bytes that stay", float64(p.Rules[0].BytesAfter), float64(p.Rules[0].Bytes), 0.1)
}
