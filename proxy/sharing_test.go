package proxy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"weir/internal/redistest"
)

// stat returns a number from INFO.
func (w *wire) stat(name string) int {
	w.t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + `:(\d+)`).FindStringSubmatch(w.do("INFO"))
	n, _ := strconv.Atoi(match[1])
	return n
}

func TestSmallStreamCommandsRide(t *testing.T) {
	r := newRig(t, roomy)
	direct := r.direct()
	direct.do("XADD q 1-0 f v", "XADD q 2-0 f v", "XADD q 3-0 f v", "XGROUP CREATE q g 0")

	// These two never send an XADD.
	a, b := r.client(), r.client()
	redistest.Eventually(t, "a lane", func() bool { return b.do("XACK q g 9-0") == ":0" && a.rides("XLEN q", ":3") })
	before := r.metric("weir_lane_commands_total")
	rode := 0
	for _, tt := range []struct {
		command, reply string
		rides          bool
	}{
		{"XREADGROUP GROUP g c STREAMS q >", "[[q [[1-0", false},
		{"XACK q g 1-0", ":1", true},
		{"xdel q 1-0", ":1", true},
		{"XACK q g nonsense", "-ERR", true},
		{"XACKDEL q g IDS 2 2-0 9-0", map[bool]string{true: "[:1 :-1]", false: "-ERR unknown"}[r.redis.Has(t, "xackdel")], true},
		{"XACK q g" + strings.Repeat(" 9-0", 2000), ":0", false},
		{"XRANGE q 3 3", "[[3-0", false},
		{"XTRIM q MAXLEN 9", ":0", false},
	} {
		if tt.rides {
			rode++
		}
		a.want(tt.command, tt.reply)
		if got := r.metric("weir_lane_commands_total") - before; got != rode {
			t.Fatalf("after %.40s, %d commands have taken a lane, want %d", tt.command, got, rode)
		}
	}
	r.wantMetric(1, "weir_lanes")
	r.wantMetric(0, "weir_xadd_errors_total")
}

func TestLongPipelinesKeepOffACrowdedLane(t *testing.T) {
	r := newRig(t, capped)
	w := r.onLane("")
	rode := func(commands, size int) int {
		before := r.metric("weir_lane_commands_total")
		w.do(slices.Repeat([]string{"XADD s * f " + strings.Repeat("v", size)}, commands)...)
		w.do("PING") // so the lane has counted them
		return r.metric("weir_lane_commands_total") - before
	}
	long, flood := rode(32, 1000), rode(200, 1)
	for range 20 {
		r.onLane("")
	}
	if crowded, short := rode(32, 1000), rode(10, 3000); long != 32 || flood > 64 || crowded != 0 || short != 10 {
		t.Errorf("so many commands rode: %d of a long pipeline, %d of a flood, and in a crowd %d of a long and %d of a short one", long, flood, crowded, short)
	}
}

func TestReplicaAnswersXLenAfterReadOnly(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1)
	replica := cluster.AddReplica(t, cluster.Nodes[0])
	r := newRigWith(t, replica, nil, capped)
	a, b := r.client("READONLY"), r.client("READONLY")
	a.await("XLEN s", ":0")
	for range 100 {
		a.want("XLEN s", ":0")
		b.want("XLEN s", ":0")
	}
}

func TestNoLaneOpensForOneClientAtATime(t *testing.T) {
	r := newRig(t, capped)
	for range 3 {
		w := r.dial() // and it stays
		for range 100 {
			w.want("XADD s * f v", "1")
		}
	}
	r.wantMetric(0, "weir_lanes")
	r.wantMetric(0, "weir_lane_commands_total")
}

func TestShortConnectionsOpenNoLanes(t *testing.T) {
	const workers, each = 4, 50
	r := newRig(t, capped)
	direct := r.direct()
	before := direct.stat("total_connections_received")
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for range each {
				w := r.dial()
				w.want("XADD s * f v", "1")
				w.want("XADD s * f v", "1")
				w.Close()
			}
		})
	}
	running.Wait()
	const probes = 10
	if opened := direct.stat("total_connections_received") - before; opened > workers*each+probes {
		t.Errorf("%d clients took %d connections to Redis", workers*each, opened)
	}
}

func TestWaitUsesUpNoLanes(t *testing.T) {
	const clients = 300
	r, replica := newReplicatedRig(t)
	a, b := r.onLane(""), r.onLane("")
	var idle []*wire
	for range clients {
		w := r.dial()
		w.observer = a.observer
		for !w.usesLane() {
			a.want("XADD s * f v", "1")
			b.want("XADD s * f v", "1")
		}
		w.want("WAIT 0 1", ":")
		idle = append(idle, w)
	}
	r.awaitMetric(1, "weir_lanes") // one answers for all that were sealed

	// That one is still asked: the own connections' writes have all been acknowledged, and its last has not.
	r.joinLane(a)
	r.joinLane(b)
	idle[0].want("WAIT 1 0", ":1")
	last := r.onLane("")
	a.observer.do("SET k v")
	a.observer.want("WAIT 1 0", ":1")
	replica.Freeze()
	defer replica.Thaw()
	last.want("XADD s * f v", "1")
	last.want("WAIT 1 50", ":0")
	r.onLane("").want("WAIT 0 1", ":") // takes over from the lane that last used
	r.awaitMetric(1, "weir_lanes")
	last.want("WAIT 1 50", ":0")

	for _, w := range append(idle, a, b, last) {
		w.Close()
	}
	for _, s := range r.allSessions() {
		s.abort(closedByClient)
	}
	r.awaitMetric(0, "weir_lanes")
}

// A lane that has changed nothing says nothing of the writes before it.
func TestWaitIsNotAnsweredByALaneThatOnlyRead(t *testing.T) {
	r, replica := newReplicatedRig(t)
	direct, consumer := r.direct(), r.onLane("")
	direct.do("XADD q 1-0 f v", "XGROUP CREATE q g 0", "XREADGROUP GROUP g c STREAMS q >")
	direct.want("WAIT 1 0", ":1")
	replica.Freeze()
	defer replica.Thaw()
	if !consumer.rides("XACK q g 1-0", ":1") {
		t.Fatal("the XACK took no lane")
	}
	consumer.want("WAIT 1 50", ":0")

	a, b := r.client(), r.client()
	redistest.Eventually(t, "a lane", func() bool { return b.do("XLEN q") == ":1" && a.rides("XACK q g 1-0", ":0") })
	a.want("WAIT 0 1", ":")
	consumer.want("WAIT 1 50", ":0")
	if r.redis.Has(t, "waitaof") { // both came with 7.2: there, a lane that has not written has nothing to answer for
		r.awaitMetric(1, "weir_lanes")
	}
}

// Before Redis 7.2, WAIT covers whatever others had written by the connection's last command.
func TestWaitAfterARepeatedAckIsNoHigherThanDirectly(t *testing.T) {
	r, replica := newReplicatedRig(t)
	direct, earlier := r.direct(), r.onLane("")
	direct.do("XADD q 1-0 f v", "XGROUP CREATE q g 0", "XREADGROUP GROUP g c STREAMS q >")
	earlier.want("WAIT 1 0", ":1")
	a, b, control := r.client(), r.client(), r.direct()
	redistest.Eventually(t, "a lane", func() bool { return b.do("XLEN q") == ":1" && a.rides("XLEN q", ":1") })
	direct.do("SET k v")
	direct.want("WAIT 1 0", ":1")
	replica.Freeze()
	defer replica.Thaw()
	direct.want("XACK q g 1-0", ":1")
	for _, w := range []*wire{a, b, control} {
		w.want("XACK q g 1-0", ":0")
	}
	most := control.do("WAIT 1 50")
	for _, w := range []*wire{a, b} {
		if got := w.do("WAIT 1 50"); got > most {
			t.Errorf("WAIT answered %s, and %s directly", got, most)
		}
	}
}

func TestConsumerReturnsToLanesAfterAnothersWait(t *testing.T) {
	r := newRig(t, roomy)
	removals := []string{"XACK q g %d-0", "XDEL q %d-0"}
	if r.redis.Has(t, "xackdel") {
		removals = append(removals, "XACKDEL q g IDS 1 %d-0")
	}
	direct, id := r.direct(), 0
	direct.do("XGROUP CREATE q g 0 MKSTREAM")
	for _, removal := range removals {
		consumer := r.onLane("")
		r.onLane("").want("WAIT 0 1", ":0")
		r.onLane("")
		for _, wantLane := range []bool{false, true} { // the first takes the own connection, and proves a write there
			id++
			direct.do(fmt.Sprintf("XADD q %d-0 f v", id), "XREADGROUP GROUP g c STREAMS q >")
			if got := consumer.rides(fmt.Sprintf(removal, id), ""); got != wantLane {
				t.Errorf("%s took a lane: %t", fmt.Sprintf(removal, id), got)
			}
		}
	}
}
