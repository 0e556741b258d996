package sweep

import (
	"fmt"
	"testing"

	"weir/rules"
)

// In each case the entries fit max_bytes, and only the groups' records do not.
func TestMaxBytesKeepsEntriesThatFit(t *testing.T) {
	for name, c := range map[string]struct {
		entries func(*fixture)
		groups  func(*fixture)
	}{
		"pending IDs that share little of a radix tree": {
			func(f *fixture) {
				f.must(f.redis.Eval(f.Context(), `for i = 1, 20000 do redis.call('XADD', 's', i * 128, 'f', 'v') end return 0`, nil).Err())
			},
			func(f *fixture) { f.group("s", "g", 20_000, 0) },
		},
		"many consumers with long names": {
			func(f *fixture) { f.fill("s", 1, 5000, 1) },
			func(f *fixture) {
				f.group("s", "g", 0, 0)
				const script = `for i = 1, 10000 do redis.call('XGROUP', 'CREATECONSUMER', 's', 'g', string.rep('c', 195) .. i) end return 0`
				f.must(f.redis.Eval(f.Context(), script, nil).Err())
			},
		},
		"a large entry near each end": {
			func(f *fixture) {
				f.fill("s", 1, 50, 1)
				f.fill("s", 100, 1, 100_000)
				f.fill("s", 200, 20_000, 1)
				f.fill("s", 30_000, 1, 100_000)
			},
			func(f *fixture) { f.group("s", "g", 20_052, 0) },
		},
		"larger entries at both ends": {
			func(f *fixture) {
				f.fill("s", 1, 100, 1000)
				f.fill("s", 200, 20_000, 1)
				f.fill("s", 30_000, 100, 1000)
			},
			func(f *fixture) { f.group("s", "g", 20_200, 0) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			c.entries(f)
			rule, length := rules.Rule{MaxBytes: f.memory("s") * 11 / 10}, f.length("s")
			c.groups(f)
			equal(t, "planned", f.plan(rule).Streams[0].Remove, 0)
			f.sweep(rule)
			equal(t, "length", f.length("s"), length)
		})
	}
}

func TestMaxBytesKeepsTheNewestNode(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 200, 10)
	f.do("XTRIM s MAXLEN 101")
	f.sweep(rules.Rule{MaxBytes: 1024})
	equal(t, "length", f.length("s"), 100)
}

// The stream's average says that a page of 700 entries is small.
func TestStepsReadLittleOfAHeavyHead(t *testing.T) {
	for most, rule := range map[int64]rules.Rule{16: {MaxBytes: 3 << 20}, 3 * 16: {MaxLen: 100_000, References: rules.DelRef}} {
		f := start(t)
		if rule.References == rules.DelRef && !f.hasReferences() {
			continue
		}
		f.fill("s", 1, 100, 500_000)
		f.fill("s", 1000, 100_000, 1)
		before := f.length("s")
		p := f.newPass(setOf(rule), Scope{}, nil)
		p.pacer.check = func() error {
			length := f.length("s")
			within(t, fmt.Sprint("large entries taken in the step to ", length), before-max(length, 100_000), 0, most)
			before = max(length, 100_000)
			return nil
		}
		f.must(p.run(t.Context()))
		within(t, "length", f.length("s"), 99_800, 100_005)
	}
}

func TestPlanOfAHeavyTail(t *testing.T) {
	f := start(t)
	f.fill("s", 1, 20_000, 1)
	f.fill("s", 30_000, 5, 100_000)
	rule := rules.Rule{MaxBytes: 350_000}
	planned := f.plan(rule).Streams[0].Remove
	within(t, "planned, less what went", planned-f.sweep(rule).Rules[0].Trimmed, -100, 100)
}
