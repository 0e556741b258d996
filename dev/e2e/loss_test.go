package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"weir/internal/redistest"
)

var (
	roughLimit = fmt.Sprintf("maxlen = %d", unevenLimit)
	exactLimit = roughLimit + "\nexact = true"
)

// underEachSweeper runs a test with the default interval, where prompt visits do the work,
// and with one so short that visits keep falling between a read and its reply.
func underEachSweeper(t *testing.T, test func(t *testing.T, sweeper string)) {
	together(t, map[string]func(*testing.T){
		"default interval": func(t *testing.T) { test(t, defaultSweeper) },
		"short interval":   func(t *testing.T) { test(t, eagerSweeper) },
	})
}

// inEachStyle gives the stream a group for each style, with one consumer at each address. The protocols alternate.
func (s *stream) inEachStyle(t *testing.T, c *conn, r *rand.Rand, styles []style, addrs ...string) (readers []actor) {
	t.Helper()
	resp3 := r.IntN(2) == 0
	for _, style := range styles {
		g := s.newGroup(t, c, style.name)
		for i, addr := range addrs {
			resp3 = !resp3
			readers = append(readers, actor{addr: addr, resp3: resp3, step: style.step(g, fmt.Sprint("consumer", i))})
		}
	}
	return readers
}

// wantSomeLoss keeps a test from passing because its readers happened to lose nothing, or to read nothing.
func wantSomeLoss(t *testing.T, direct *conn, streams ...*stream) {
	t.Helper()
	for _, s := range streams {
		var both bool
		for g, truth := range s.truths(t, direct) {
			both = both || truth.lost > 0 && len(g.given) > 0
		}
		if !both {
			t.Errorf("no group of %s both read and lost entries", s.key)
		}
	}
}

func TestLossIsExactWhenEveryReaderUsesWeir(t *testing.T) {
	t.Parallel()
	underEachSweeper(t, func(t *testing.T, sweeper string) {
		random, server := seeded(t), redistest.Start(t)
		kinds := []struct {
			key, limits string
			around      bool // the writer does not use weir
			options     string
			xtrim       bool
			consumers   int
		}{
			{key: "rough", limits: roughLimit, consumers: 1},
			{key: "exact", limits: exactLimit, consumers: 2},
			{key: "aged", limits: `max_age = "1s"`, consumers: 1},
			{key: "sized", limits: "max_bytes = 8000", consumers: 1},
			{key: "ceiling", limits: fmt.Sprintf("maxlen = 50\nprotect_unacked = true\nhard_maxlen = %d", unevenLimit), consumers: 1},
			{key: "foreign", limits: "maxlen = 100000", around: true, options: fmt.Sprint("MAXLEN ", unevenLimit), xtrim: true, consumers: 1},
		}
		rest := sweeper
		for _, k := range kinds {
			rest += rule(k.key, k.limits)
		}
		w := startWeir(t, setup{upstream: address(server.Addr), rest: rest})
		client, direct, exact := dial(t, w.addr), dial(t, server.Addr), countsEntries(t, server)
		all := append(slices.Clone(styles), style{"rereading", (*group).rereading})
		if reply, _ := direct.try("XREADGROUP GROUP g c CLAIM 1 STREAMS missing >"); reply != "-ERR syntax error\r\n" {
			all = append(all, style{"claiming", (*group).claiming})
		}

		var streams []*stream
		var wide []*group
		var actors []actor
		for _, k := range kinds {
			s := newStream(k.key)
			streams, wide = append(streams, s), append(wide, s.newGroup(t, client, "wide"))
			s.newGroup(t, client, "dead")
			actors = append(actors, s.inEachStyle(t, client, random, all, slices.Repeat([]string{w.addr}, k.consumers)...)...)
			writer := writer(w.addr, s.uneven(k.options))
			writer.resp3 = random.IntN(2) == 0
			if k.around {
				writer.addr = server.Addr
			}
			if k.xtrim {
				actors = append(actors, actor{addr: server.Addr, step: s.trimming})
			}
			actors = append(actors, writer)
		}
		half := len(wide) / 2
		actors = append(actors, actor{addr: w.addr, step: across(wide[:half])}, actor{addr: w.addr, resp3: true, step: across(wide[half:])})
		w.awaitWatch(t, streams...)
		act(t, random, actors...)

		settle(t, w)
		wantSomeLoss(t, direct, streams...)
		w.expect(t, func(c *counts) {
			for i, s := range streams {
				for g, truth := range s.truths(t, direct) {
					c.wantCount(g, truth, exact)
					c.wantGroup(g, deliveredTotal, len(g.given))
				}
				switch {
				case !kinds[i].around:
					c.wantStream(s, bypassedTotal, 0, 0)
				case exact:
					c.wantStream(s, bypassedTotal, len(s.added), len(s.added))
				}
			}
			c.wantVerdict("critical")
		})
	})
}

func TestLossIsBoundedWhenWeirCannotSeeEverything(t *testing.T) {
	t.Parallel()
	underEachSweeper(t, func(t *testing.T, sweeper string) {
		random, server := seeded(t), redistest.Start(t)
		shared := setup{upstream: address(server.Addr), rest: sweeper}
		var streams []*stream
		add := func(key, limits string) *stream {
			shared.rest += rule(key, limits)
			streams = append(streams, newStream(key))
			return streams[len(streams)-1]
		}
		around, mixed, split := add("around", roughLimit), add("mixed", exactLimit), add("split", roughLimit)
		holes, moved := add("holes", roughLimit), add("moved", exactLimit)
		w, second := startWeir(t, shared), startWeir(t, shared)
		client, direct := dial(t, w.addr), dial(t, server.Addr)

		hidden := moved.newGroup(t, client, "skips-directly")
		actors := slices.Concat(
			around.inEachStyle(t, client, random, styles, server.Addr),
			mixed.inEachStyle(t, client, random, styles, w.addr, server.Addr),
			split.inEachStyle(t, client, random, styles, w.addr, second.addr),
			holes.inEachStyle(t, client, random, styles, w.addr),
			[]actor{
				{addr: server.Addr, step: holes.newGroup(t, client, "direct").slow("one")},
				{addr: server.Addr, step: holes.deleting},
				{addr: w.addr, step: holes.deleting},
				{addr: w.addr, step: moved.newGroup(t, client, "skips").seeking("one", false)},
				{addr: w.addr, resp3: true, step: moved.newGroup(t, client, "rewinds").seeking("one", true)},
				{addr: server.Addr, step: hidden.seeking("one", false)},
			},
		)
		for _, s := range streams {
			actors = append(actors, writer(w.addr, s.uneven("")))
		}
		weirs := []*weir{w, second}
		for _, w := range weirs {
			w.awaitWatch(t, streams...)
		}
		act(t, random, actors...)

		settle(t, weirs...)
		wantSomeLoss(t, direct, streams...)
		for _, watcher := range weirs {
			watcher.expect(t, func(c *counts) {
				for _, s := range streams {
					for g, truth := range s.truths(t, direct) {
						if g == hidden || s == moved && watcher == second { // SETID went around this weir
							c.wantBounds(g, truth, truth.dropped)
						} else {
							c.wantBounds(g, truth, 0)
						}
					}
				}
			})
		}
	})
}

// Where readers go direct, an XDEL may be a queue's own tidying. It may not hide what someone else trims meanwhile.
func TestLossIsBoundedWhenXDELMeetsOthersTrims(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, limits string, trimmer func(*stream, *redistest.Server, setup) actor) {
		random, server, s := seeded(t), redistest.Start(t), newStream("holes")
		shared := setup{upstream: address(server.Addr), rest: defaultSweeper + rule(s.key, limits)}
		w, direct := startWeir(t, shared), dial(t, server.Addr)
		readers := s.inEachStyle(t, direct, random, styles, server.Addr)
		w.awaitWatch(t, s)
		act(t, random, append(readers, actor{addr: server.Addr, step: s.deleting}, trimmer(s, server, shared))...)

		settle(t, w)
		wantSomeLoss(t, direct, s)
		w.expect(t, func(c *counts) {
			for g, truth := range s.truths(t, direct) {
				c.wantBounds(g, truth, 0)
			}
		})
	}
	together(t, map[string]func(*testing.T){
		"a second weir's sweeper": func(t *testing.T) {
			test(t, "max_bytes = 8000", func(s *stream, _ *redistest.Server, shared setup) actor {
				return writer(startWeir(t, shared).addr, s.uneven(""))
			})
		},
		"a direct producer's clause": func(t *testing.T) {
			test(t, "maxlen = 100000", func(s *stream, server *redistest.Server, _ setup) actor {
				return writer(server.Addr, s.uneven(fmt.Sprint("MAXLEN ", unevenLimit)))
			})
		},
	})
}

func TestConsumerNameThatTwoWeirsShareIsFoundOut(t *testing.T) {
	t.Parallel()
	random, server := seeded(t), redistest.Start(t)
	shared := setup{upstream: address(server.Addr), rest: defaultSweeper + rule("shared", roughLimit)}
	weirs := []*weir{startWeir(t, shared), startWeir(t, shared)}
	clients, direct := []*conn{dial(t, weirs[0].addr), dial(t, weirs[1].addr)}, dial(t, server.Addr)
	s := newStream("shared")
	var actors []actor
	for _, style := range styles {
		g := s.newGroup(t, direct, style.name)
		for i, w := range weirs {
			actors = append(actors, actor{addr: w.addr, resp3: i == 1, step: style.step(g, "worker")})
		}
	}
	for _, w := range weirs {
		w.awaitWatch(t, s)
		actors = append(actors, writer(w.addr, s.uneven("")))
	}

	// Below its limit the stream can lose nothing, so each weir can tell that someone else took the missing entries.
	for range 3 {
		must(t, s.write(clients[0], 40, ""))
		for _, g := range s.groups {
			for _, c := range clients {
				must(t, g.consume(c, g.xreadgroup("worker", 20, "")))
			}
		}
	}
	settle(t, weirs...)
	for _, w := range weirs {
		w.expect(t, func(c *counts) {
			for _, g := range s.groups {
				c.wantExact(g, truth{})
			}
		})
	}

	act(t, random, actors...)
	settle(t, weirs...)
	wantSomeLoss(t, direct, s)
	for _, w := range weirs {
		w.expect(t, func(c *counts) {
			for g, truth := range s.truths(t, direct) {
				c.wantBounds(g, truth, 0)
			}
		})
	}
}

func TestNoFalseAlarm(t *testing.T) {
	t.Parallel()
	underEachSweeper(t, func(t *testing.T, sweeper string) {
		random, server := seeded(t), redistest.Start(t)
		other := startWeir(t, setup{upstream: address(server.Addr)})
		fast, tight, steady := newStream("fast"), newStream("tight"), newStream("steady")
		queue, elsewhere := newStream("queue"), newStream("elsewhere")
		streams := []*stream{fast, tight, steady, queue, elsewhere}
		w := startWeir(t, setup{upstream: address(server.Addr), rest: sweeper +
			rule(fast.key, "maxlen = 1000") + rule(tight.key, "maxlen = 200\nexact = true") + rule(steady.key, "maxlen = 1000\nexact = true") +
			rule(queue.key, "maxlen = 500") + rule(elsewhere.key, "maxlen = 1000")})
		client, direct := dial(t, w.addr), dial(t, server.Addr)

		// A stream turns over dozens of times a second if its readers use weir, and just under once if not.
		actors := []actor{
			writer(w.addr, fast.paced(200, 5*time.Millisecond)),
			writer(w.addr, tight.paced(20, 2*time.Millisecond)),
			writer(w.addr, queue.paced(50, 10*time.Millisecond)),
			writer(w.addr, steady.paced(50, 50*time.Millisecond)),
			writer(w.addr, elsewhere.paced(50, 50*time.Millisecond)),
		}
		eager, worker := (*group).eager, (*group).worker
		actors = slices.Concat(actors,
			fast.inEachStyle(t, client, random, []style{{"alone", eager}}, w.addr),
			tight.inEachStyle(t, client, random, []style{{"pair", eager}}, w.addr, w.addr),
			steady.inEachStyle(t, client, random, []style{{"direct", eager}}, server.Addr),
			steady.inEachStyle(t, client, random, []style{{"other-weir", eager}}, other.addr),
			steady.inEachStyle(t, client, random, []style{{"everywhere", eager}}, w.addr, other.addr, server.Addr),
			queue.inEachStyle(t, client, random, []style{{"workers", worker}}, w.addr, w.addr),
			elsewhere.inEachStyle(t, client, random, []style{{"workers", worker}}, server.Addr, server.Addr),
		)
		w.awaitWatch(t, streams...)
		act(t, random, actors...)

		settle(t, w)
		green := countsEntries(t, server)
		w.expect(t, func(c *counts) {
			for _, s := range streams {
				for g, truth := range s.truths(t, direct) {
					if truth.lost > 0 {
						t.Fatalf("%s/%s did not keep up: %+v", g.key, g.name, truth)
					}
					c.wantExact(g, truth)
				}
				c.wantStream(s, vanishedTotal, 0, 0)
				c.wantStream(s, bypassedTotal, 0, 0)
				c.wantStream(s, pendingTotal, 0, 0)
			}
			if green {
				c.wantVerdict("ok")
			}
		})
	})
}
