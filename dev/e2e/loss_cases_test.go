package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/redistest"
)

// A scene is one stream with one group, under `maxlen = 1000`, and a weir that has nothing else to watch.
type scene struct {
	*group
	server         *redistest.Server
	weir           *weir
	client, direct *conn
}

// newScene does not wait for a visit: XGROUP CREATE through weir is enough for the group to be watched.
func newScene(t *testing.T, sweeper string) scene {
	t.Helper()
	server := redistest.Start(t)
	w := startWeir(t, setup{upstream: address(server.Addr), rest: sweeper + rule("orders", "maxlen = 1000")})
	redistest.Eventually(t, "the first sweep", func() bool { return w.lossStatus(t).Sweep.State == "current" })
	client := dial(t, w.addr)
	return scene{newStream("orders").newGroup(t, client, "billing"), server, w, client, dial(t, server.Addr)}
}

func (s scene) add(t *testing.T, n int) {
	t.Helper()
	must(t, s.write(s.client, n, ""))
}

func (s scene) take(t *testing.T, n int) {
	t.Helper()
	must(t, s.consume(s.client, s.xreadgroup("one", n, "")))
}

func (s scene) truth(t *testing.T) truth { return s.truths(t, s.direct)[s.group] }

func TestLossIsCountedWithoutWaitingForASweep(t *testing.T) {
	t.Parallel()
	const all = 10_000
	subtests := map[string]func(*testing.T){}
	for name, story := range map[string]struct {
		about int
		play  func(*testing.T, scene)
	}{
		"slow and alive": {20_000, func(t *testing.T, s scene) {
			for range 350 {
				s.add(t, 100)
				s.take(t, 40)
			}
			s.take(t, all)
		}},
		"drained after each burst": {12_000, func(t *testing.T, s scene) {
			for range 6 {
				s.add(t, 3000)
				s.take(t, all)
			}
		}},
		"never read": {2000, func(t *testing.T, s scene) { s.add(t, 3000) }},
	} {
		subtests[name] = func(t *testing.T) {
			s := newScene(t, defaultSweeper)
			story.play(t, s)
			truth, exact := s.truth(t), countsEntries(t, s.server)
			if truth.lost < story.about*9/10 || truth.lost > story.about*11/10 {
				t.Fatalf("the truth is %+v, want about %d lost", truth, story.about)
			}
			check := func(c *counts) {
				c.wantCount(s.group, truth, exact)
				if exact {
					c.wantVerdict("warning", "critical") // by whether the group has caught up
				}
			}
			s.expectBeforeSweep(t, check)
			settle(t, s.weir)
			s.weir.expect(t, check)
		}
	}
	together(t, subtests)
}

// expectBeforeSweep is expect, for what weir must say without the help of another sweep.
func (s scene) expectBeforeSweep(t *testing.T, check func(*counts)) {
	t.Helper()
	last := s.weir.lossStatus(t).Sweep.Finished
	s.weir.expect(t, check)
	if now := s.weir.lossStatus(t).Sweep.Finished; !now.Equal(last) {
		t.Errorf("weir found out only with its next sweep, %s after the last", now.Sub(last).Round(time.Second))
	}
}

func TestEntriesTrimmedWhilePendingAreCountedOnce(t *testing.T) {
	t.Parallel()
	// Each way returns the commands that go over the first 1,000 entries.
	autoclaim := func(s scene) []string {
		return []string{fmt.Sprintf("XAUTOCLAIM %s %s two 0 0 COUNT 1000", s.key, s.name)}
	}
	claim := func(s scene) (commands []string) {
		for ids := range slices.Chunk(s.added[:1000], 100) {
			commands = append(commands, fmt.Sprintf("XCLAIM %s %s two 0 %s", s.key, s.name, strings.Join(ids, " ")))
		}
		return commands
	}
	history := func(s scene) (commands []string) {
		after := "0"
		for ids := range slices.Chunk(s.added[:1000], 100) {
			commands = append(commands, fmt.Sprintf("XREADGROUP GROUP %s one COUNT 100 STREAMS %s %s", s.name, s.key, after))
			after = ids[len(ids)-1]
		}
		return commands
	}
	subtests := map[string]func(*testing.T){}
	for name, reclaim := range map[string]func(scene) []string{
		"XAUTOCLAIM":              autoclaim,
		"XCLAIM":                  claim,
		"history and XACK":        func(s scene) []string { return append(history(s), s.xack(s.added[:1000])) },
		"history then XAUTOCLAIM": func(s scene) []string { return append(history(s), autoclaim(s)...) },
	} {
		subtests[name+" before a visit"] = func(t *testing.T) { testPending(t, reclaim, true) }
		subtests[name+" after a visit"] = func(t *testing.T) { testPending(t, reclaim, false) }
	}
	together(t, subtests)
}

// testPending has a group read 2,000 entries and acknowledge none. If early, it reclaims in the same write as the last XADDs.
func testPending(t *testing.T, reclaim func(scene) []string, early bool) {
	s := newScene(t, defaultSweeper)
	play := func(hundreds int, then ...string) {
		t.Helper()
		hundred := append(s.xadds(100, ""), s.xreadgroup("one", 100, ""))
		replies, err := s.client.pipeline(append(slices.Repeat(hundred, hundreds), then...)...)
		must(t, err)
		s.noteAdded(replies)
		s.noteGiven(replies)
	}

	play(9)
	s.weir.expect(t, func(c *counts) { c.wantVerdict("warning") })
	s.weir.sweep(t) // the gauge is as of the last sweep
	s.weir.expect(t, func(c *counts) {
		c.wantGroup(s.group, pendingTotal, 0)
		if ratio := c.samples.Sum("weir_group_pending_ratio", "group", s.name); ratio < 0.8 || ratio >= 1 {
			c.faultf(s.group, "weir_group_pending_ratio = %v, want about 0.9", ratio)
		}
		if rows := c.status.NearLoss; len(rows) != 1 || rows[0].PendingRatio < 0.8 || rows[0].PendingRatio >= 1 {
			c.faultf(s.group, "near_loss = %+v, want a pending_ratio of about 0.9", rows)
		}
	})
	play(1)
	if early {
		play(10, reclaim(s)...)
	} else {
		play(10)
	}
	truth := s.truth(t)
	if truth.lost > 0 || truth.read < 900 || truth.read > 1000 {
		t.Fatalf("the truth is %+v, want about 1,000 read and trimmed", truth)
	}
	check := func(c *counts) {
		c.wantGroup(s.group, pendingTotal, truth.read)
		c.wantGroup(s.group, lostTotal, 0)
		c.wantVerdict("critical")
	}
	s.expectBeforeSweep(t, check)

	play(0, reclaim(s)...)
	play(0, reclaim(s)...)
	settle(t, s.weir)
	s.weir.expect(t, check)
}

func TestStreamsAndGroupsThatVanish(t *testing.T) {
	t.Parallel()
	const unread, pending = 300, 200
	command := func(command string) func(*testing.T, scene) {
		return func(t *testing.T, s scene) { s.direct.want(t, command, integer(1)) }
	}
	subtests := map[string]func(*testing.T){}
	for name, story := range map[string]struct {
		vanish   func(*testing.T, scene)
		finished bool
	}{
		"DEL":                       {vanish: command("DEL orders")},
		"TTL":                       {vanish: command("PEXPIRE orders 1")},
		"XGROUP DESTROY":            {vanish: command("XGROUP DESTROY orders billing")},
		"restart with no data":      {vanish: func(t *testing.T, s scene) { must(t, s.server.Restart()) }},
		"DEL of finished work":      {vanish: command("DEL orders"), finished: true},
		"DESTROY of a finished one": {vanish: command("XGROUP DESTROY orders billing"), finished: true},
	} {
		subtests[name] = func(t *testing.T) {
			s := newScene(t, "sweeper { interval = \"500ms\" }\n")
			s.add(t, unread+pending)
			ids, err := s.read(s.client, s.xreadgroup("one", pending, ""))
			must(t, err)
			if story.finished {
				must(t, s.ack(s.client, ids))
				s.take(t, unread)
			}
			s.weir.sweep(t)
			story.vanish(t, s)

			settle(t, s.weir)
			s.weir.expect(t, func(c *counts) {
				c.wantGroup(s.group, lostTotal, 0)
				if story.finished {
					c.wantStream(s.stream, vanishedTotal, 0, 0)
					return
				}
				c.wantStream(s.stream, vanishedTotal, 1, 1)
				c.wantVerdict(notOK...)
				if !slices.ContainsFunc(c.status.Losses, func(r lossRow) bool {
					return r.Key == s.key && r.Kind == "vanished" && r.Count == unread+pending
				}) {
					c.faultf(s.group, "no row in %+v says that %d entries vanished", c.status.Losses, unread+pending)
				}
			})
		}
	}
	together(t, subtests)
}

func TestEntriesAddedAroundWeirAreCounted(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"beside XADDs that succeed": func(t *testing.T) { testBypassed(t, 0, func(scene) {}) },
		"beside XADDs that add nothing": func(t *testing.T) {
			testBypassed(t, 21, func(s scene) {
				_, err := s.client.pipeline(slices.Concat([]string{"MULTI"}, s.xadds(20, ""), []string{"DISCARD"})...)
				must(t, err)
				s.client.want(t, "XADD "+s.key+" 1-1 f v", "-ERR")
			})
		},
	})
}

// Each of so many XADDs that add nothing may hide one entry.
func testBypassed(t *testing.T, failed int, also func(scene)) {
	const direct, scripted = 120, 7
	s := newScene(t, defaultSweeper)
	s.weir.awaitWatch(t, s.stream)
	s.add(t, 300)
	also(s)
	must(t, s.write(s.direct, direct, ""))
	script := "EVAL return(redis.call('XADD',KEYS[1],'*','f','v')) 1 " + s.key
	_, err := s.client.pipeline(slices.Concat(slices.Repeat([]string{script}, scripted), []string{"MULTI"}, s.xadds(30, ""), []string{"EXEC"})...)
	must(t, err)

	settle(t, s.weir)
	least := 0
	if countsEntries(t, s.server) {
		least = direct + scripted - failed
	}
	s.weir.expect(t, func(c *counts) { c.wantStream(s.stream, bypassedTotal, least, direct+scripted) })
}
