package sweep

import (
	"strings"
	"testing"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/rules"
)

func TestRecordsThatOutweighMaxBytesAreReported(t *testing.T) {
	rule, f := rules.Rule{MaxBytes: 100_000}, start(t)
	for name, c := range map[string]struct {
		fill    func()
		want    retention.Obstacle
		blocker keyspace.Name
	}{
		"pending records": {func() { f.fill("s", 1, 10_000, 100); f.group("s", "a", 10, 0); f.group("s", "b", 10_000, 0) }, retention.PendingRecords, "b"},
		"consumers":       {func() { f.fill("s", 1, 10, 1); f.group("s", "a", 10, 0); f.consumers("s", 4000, 40) }, retention.GroupRecords, "idle"},
		"huge names":      {func() { f.fill("s", 1, 500, 100); f.consumers("s", 5, 100_000) }, retention.GroupRecords, "idle"},
		"idempotent IDs":  {func() { f.fill("s", 1, 500, 100); f.idempotentIDs("s", 5, 100_000) }, retention.ProducerRecords, ""},
		"a working group": {func() { f.fill("s", 1, 5000, 100); f.group("s", "g", 5000, 4985) }, "", ""},
		"a large entry":   {func() { f.fill("s", 1, 2, 500_000); f.group("s", "g", 2, 0) }, "", ""},
	} {
		if c.want == retention.ProducerRecords && !f.server.Has(t, "xcfgset") {
			continue
		}
		f.do("DEL s")
		c.fill()
		logged := f.logged("or raise max_bytes")
		for range 2 { // the first sweep trims, and the second finds nothing to do
			over := f.sweep(rule).OverLimit
			if c.want == "" {
				equal(t, name+": over the limit", len(over), 0)
				continue
			}
			if len(over) != 1 {
				t.Fatalf("%s: over the limit with %d bytes: %+v", name, f.memory("s"), over)
			}
			equal(t, name, []any{over[0].Obstacle, over[0].Blocker, over[0].Bytes}, []any{c.want, c.blocker, f.memory("s")})
			equal(t, name+": the gauge", f.overLimit(c.want), 1)
		}
		if c.want == retention.PendingRecords {
			equal(t, "remedies logged", f.logged("or raise max_bytes")-logged, 1)
			f.do("XGROUP DESTROY s b")
			equal(t, "over the limit without the group", len(f.sweep(rule).OverLimit), 0)
		}
	}
}

func TestSizeAndGroupGauges(t *testing.T) {
	f, rule := start(t), rules.Rule{MaxLen: 1000}
	for _, key := range []string{"a", "b"} {
		f.fill(key, 1, 50, 100)
		f.group(key, "g", 30, 10)
	}
	f.consumers("a", 3, 10)
	f.sweep(rule)
	equal(t, "pending and consumers", []float64{f.metric("weir_pending_entries", "r"), f.metric("weir_consumers", "r")}, []float64{40, 5})
	equal(t, "bytes", f.metric("weir_stream_bytes", "r"), float64(f.memory("a")+f.memory("b")))

	f.login(strings.Replace(strings.Join(documentedACL(f, "weir"), " "), "+memory|usage", "", 1))
	f.sweep(rule)
	equal(t, "bytes without MEMORY USAGE", f.metric("weir_stream_bytes", "r"), -1)
}

func TestASweepOfNoServerIsPartial(t *testing.T) {
	f := start(t)
	equal(t, "of an empty server", f.sweep(keepOne).Partial, false)
	f.server.Kill()
	equal(t, "of a dead one", f.try(keepOne).Partial, true)
}
