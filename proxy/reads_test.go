package proxy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/loss"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/rules"
)

// takeReads returns what a look at group g of a stream would be told.
func (r *rig) takeReads(db int, key string) loss.Reads {
	w := r.traffic.Open(traffic.Key{DB: db, Name: key})
	defer w.Close()
	w.Looked(time.Now())
	redistest.Eventually(r.t, "the replies", func() bool { return w.Ready(time.Now()) })
	var iv loss.Interval
	w.Take(nil, &loss.Look{Groups: []loss.Group{{Group: retention.Group{Name: "g", Delivered: retention.AfterLastTime}}}}, &iv)
	return iv.Reads["g"]
}

func TestDeliveriesAreNoted(t *testing.T) {
	const read = "XREADGROUP GROUP g c COUNT %d STREAMS s >"
	r := newTrafficRig(t, capped)
	cases := map[string]struct {
		commands    []string
		first, last uint64
	}{
		"one":         {[]string{fmt.Sprintf(read, 1)}, 3, 3},
		"two, twice":  {[]string{fmt.Sprintf(read, 2), fmt.Sprintf(read, 2)}, 3, 6},
		"all":         {[]string{"xreadgroup noack group g c block 1 streams s >", fmt.Sprintf(read, 1)}, 3, 9},
		"history":     {[]string{"XREADGROUP GROUP g c STREAMS s 0"}, 0, 0},
		"mixed":       {[]string{"XREADGROUP GROUP g c COUNT 3 STREAMS other s other 0 > >"}, 3, 5},
		"transaction": {[]string{"MULTI", fmt.Sprintf(read, 3), "XRANGE s - +", fmt.Sprintf(read, 1), "EXEC"}, 3, 6},
		"discarded":   {[]string{"MULTI", fmt.Sprintf(read, 3), "DISCARD"}, 0, 0},
		"claims":      {[]string{"XAUTOCLAIM s g c 0 0", "XCLAIM s g c 0 1 2"}, 0, 0},
	}
	if !strings.Contains(r.direct().do("XREADGROUP GROUP g c CLAIM 0 STREAMS s >"), "syntax error") {
		c := cases["one"]
		c.commands, c.last = []string{"XREADGROUP GROUP g c COUNT 5 CLAIM 0 STREAMS s >"}, 5
		cases["with CLAIM"] = c
	}
	inBothProtocols(t, func(t *testing.T, hello string) {
		w, direct := r.dial(), r.direct()
		w.do(hello, "SELECT 1")
		for name, c := range cases {
			direct.do("SELECT 1", "FLUSHALL", "XGROUP CREATE other g $ MKSTREAM")
			for i := range 9 {
				direct.do(fmt.Sprintf("XADD s %d-0 f %s", i+1, strings.Repeat("v", 1+i*i*i*200)))
			}
			direct.do("XGROUP CREATE s g 0", fmt.Sprintf(read, 2))
			before := r.metric("weir_delivered_entries_total", "rule", "r", "group", "g")
			w.do(c.commands...)

			got, want := r.takeReads(1, "s"), int64(c.last-c.first+min(1, c.last))
			if got.Count != want || got.First.Ms != c.first || got.Last.Ms != c.last || !got.Consumers["c"] || got.Blind {
				t.Errorf("%s: got %+v, want %d to %d", name, got, c.first, c.last)
			}
			r.wantMetric(before+int(want), "weir_delivered_entries_total", "rule", "r", "group", "g")
		}
	})
}

func TestRepliesShowWhichPendingEntriesAreGone(t *testing.T) {
	for _, command := range []string{"XREADGROUP GROUP g dead STREAMS s 0", "XCLAIM s g c 0 1-0 2-0", "XAUTOCLAIM s g c 0 0"} {
		r := newTrafficRig(t, capped)
		w := r.dial()
		oneDeleted(w, "s")
		w.do(command, "XCLAIM s g late 60000 2-0")
		want := []rules.ID{{Ms: 1}}
		if strings.HasPrefix(command, "XAUTOCLAIM") && !r.redis.Has(t, "spublish") {
			want = nil // there, a nil has no ID
		}
		got := r.takeReads(0, "s").Bodiless
		if !strings.HasPrefix(command, "XCLAIM") { // else weir has seen that the second is alive
			want = append(want, rules.ID{Ms: 2})
		}
		if slices.SortFunc(got, rules.ID.Compare); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", command, got, want)
		}
	}
}

func TestReadsWhoseRepliesAreNotSeen(t *testing.T) {
	for name, c := range map[string]struct {
		commands []string
		leave    bool
		blind    bool
	}{
		"still blocked": {[]string{"XREADGROUP GROUP g c BLOCK 0 STREAMS s >"}, false, false},
		"left blocked":  {[]string{"XREADGROUP GROUP g c BLOCK 0 STREAMS s >"}, true, true},
		"silenced":      {[]string{"CLIENT REPLY OFF", "XREADGROUP GROUP g c BLOCK 0 STREAMS s >"}, false, true},
	} {
		r := newTrafficRig(t, capped)
		w, direct := r.dial(), r.direct()
		direct.do("XGROUP CREATE s g $ MKSTREAM")
		w.send(c.commands...)
		direct.await("INFO clients", "blocked_clients:1")
		if c.leave {
			w.Close()
			r.awaitMetric(0, "weir_client_connections")
		}
		if got := r.takeReads(0, "s"); got.Blind != c.blind {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
