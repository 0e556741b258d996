package sweep

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

// Between the sweepers' commands, streams grow, lose entries, and trade or lose their keys.
// Many have the same IDs and counters, so that only their contents tell them apart.
func TestPropertyShuffledStreamsKeepWhatTheRuleKeeps(t *testing.T) {
	eachSeed(t, 40, func(f *fixture, random *rand.Rand) {
		f.connect(upstream.Config{Address: f.server.Addr}) // a hook cannot be taken off again
		w := newWorld(f, random)
		var turn sync.Mutex
		moves, done := 150, make(chan struct{})
		f.beforeEach(func(string) {
			turn.Lock()
			defer turn.Unlock()
			if moves > 0 && random.IntN(2) == 0 {
				w.move()
				if moves--; moves == 0 {
					close(done)
				}
			}
		})
		race(f, rand.New(rand.NewPCG(0, 0)), w.rule, func(*rand.Rand) { <-done })

		for key, m := range w.models {
			left := f.ids(key)
			for _, e := range m.entries {
				if !e.forfeit && !slices.Contains(left, e.id.String()) {
					f.Fatalf("%s, with values of %d bytes, lost %s and has %s, under %+v", key, m.size, e.id, left, w.rule)
				}
			}
			if held := w.rule.ProtectUnacked || w.rule.References == rules.Acked; w.rule.MaxLen > 0 && !held && slices.Contains(ruledKeys, key) {
				within(f, "length of "+key, int64(len(left)), 0, w.rule.MaxLen+6)
			}
		}
	})
}

var ruledKeys = []string{"ruled:a", "ruled:b"}

// A world is some streams in Redis, and the truth about each.
type world struct {
	*fixture
	random   *rand.Rand
	rule     rules.Rule
	set      *rules.Set
	models   map[string]*model // by key; a stream that is replaced moves to a key with no rule
	old, now uint64
	counters bool
}

// A model is one stream as it would be if nothing trimmed it.
type model struct {
	entries   []*modelEntry
	last      rules.ID
	added     int
	size      int // of each value
	grouped   bool
	delivered rules.ID
	pending   map[rules.ID]bool
}

type modelEntry struct {
	id      rules.ID
	number  int  // from 1, in the order of adding
	forfeit bool // at some moment the rule did not keep it
}

func newWorld(f *fixture, random *rand.Rand) *world {
	w := &world{fixture: f, random: random, models: map[string]*model{}, old: uint64(ago(2 * day)), now: uint64(ago(time.Hour)), counters: f.hasCounters()}
	r := []rules.Rule{
		{MaxBytes: 30_000}, {MaxBytes: 30_000}, {MaxBytes: 30_000, MaxLen: 50}, {MaxLen: 20}, {MaxAge: day}, {MaxAge: day, MaxLen: 30},
		{MinID: rules.ID{Ms: w.now}}, {MinID: rules.ID{Ms: 20}, ExpireIdle: day},
	}[random.IntN(8)]
	r.Match, r.Exact = []string{"ruled:*"}, random.IntN(3) > 0
	switch random.IntN(5) {
	case 0:
		r.ProtectUnacked, r.HardMaxLen = true, 55*random.Int64N(2)
	case 1, 2:
		if f.hasReferences() {
			r.References = []rules.References{rules.DelRef, rules.Acked}[random.IntN(2)]
		}
	}
	w.rule, w.set = r, setOf(r)
	for _, key := range ruledKeys {
		w.replace(key)
	}
	return w
}

func (w *world) send(args ...any) *redis.Cmd {
	cmd := w.redis.Do(w.Context(), args...)
	if err := cmd.Err(); err != nil && !strings.Contains(err.Error(), "no such key") { // expire_idle may have taken it
		w.check(err)
	}
	return cmd
}

func (w *world) move() {
	key := ruledKeys[w.random.IntN(len(ruledKeys))]
	m := w.models[key]
	switch w.random.IntN(8) {
	case 0:
		w.replace(key)
	case 1, 2, 3:
		w.swap(ruledKeys[0], ruledKeys[1])
	case 4:
		w.add(key, m, w.nextID(m), true)
	case 5:
		w.deleteAny(key, m)
	case 6:
		w.read(key, m, 1+w.random.IntN(30))
	default:
		for _, id := range slices.SortedFunc(maps.Keys(m.pending), rules.ID.Compare) {
			if w.random.IntN(2) == 0 {
				w.send("XACK", key, "g", id.String())
				delete(m.pending, id)
			}
		}
	}
	w.judge(w.models[key])
}

func (w *world) swap(a, b string) {
	const script = `
		for _, move in ipairs({{1, 3}, {2, 1}, {3, 2}}) do redis.pcall('RENAME', KEYS[move[1]], KEYS[move[2]]) end
		return 0`
	w.send("EVAL", script, 3, a, b, "in transit")
	w.models[a], w.models[b] = w.models[b], w.models[a]
}

// replace builds a new stream and gives it the key. Its first XADD there comes at once, and finds work to do.
func (w *world) replace(key string) {
	spare := fmt.Sprint("spare:", len(w.models))
	m := &model{size: []int{1, 1000}[w.random.IntN(2)], pending: map[rules.ID]bool{}}
	starts := [][]rules.ID{
		{{Ms: 1}}, {{Ms: 1}}, {{Ms: w.old}, {Ms: w.now}}, {{Ms: w.old}, {Ms: w.now}}, {{Ms: w.old}}, {{Ms: 1}, {Ms: w.old}},
		{{Ms: w.old}, {Ms: w.now + uint64(3*day.Milliseconds())}}, {{Ms: 1<<53 - 20}}, {{Seq: math.MaxUint64 - 20}},
		{{Ms: math.MaxUint64, Seq: math.MaxUint64 - 500}},
	}[w.random.IntN(10)]
	for _, id := range starts {
		for range 60 / len(starts) {
			w.add(spare, m, id, false)
			id = w.nextID(m)
		}
	}
	if m.grouped = w.random.IntN(4) > 0; m.grouped {
		w.send("XGROUP", "CREATE", spare, "g", "0")
		w.send("XGROUP", "CREATECONSUMER", spare, "g", strings.Repeat("c", 40_000*w.random.IntN(2)+1))
		w.read(spare, m, []int{1, 30, 60, 60}[w.random.IntN(4)])
	}
	if w.random.IntN(2) == 0 { // from a rule's floor to the end of its node, which an exact MINID then empties
		floor := slices.IndexFunc(m.entries, func(e *modelEntry) bool { return e.id.Ms == 20 || e.id.Ms == w.now })
		for i := 0; i < 7 && floor >= 0; i++ {
			w.delete(spare, m, floor)
		}
	}
	for range w.random.IntN(2) * w.random.IntN(40) {
		w.deleteAny(spare, m)
	}
	if w.counters && w.random.IntN(4) == 0 {
		w.send("XSETID", spare, m.last.String(), "ENTRIESADDED", []int64{1 << 53, 1<<53 - 2, math.MaxInt64 - 1000}[w.random.IntN(3)])
	}
	w.models[spare] = m
	w.swap(spare, key)
	if w.models[spare] == nil {
		delete(w.models, spare)
	}
	w.judge(m)
	if w.random.IntN(2) == 0 {
		w.add(key, m, w.nextID(m), true)
		w.judge(m)
	}
}

func (w *world) nextID(m *model) rules.ID {
	if m.last.Seq > 0 {
		return retention.After(m.last)
	}
	return rules.ID{Ms: m.last.Ms + 1}
}

// add sends the XADD as the proxy would, if the key has the rule.
func (w *world) add(key string, m *model, id rules.ID, ruled bool) {
	args := [][]byte{[]byte("XADD"), []byte(key), []byte(id.String()), []byte("f"), []byte(strings.Repeat("x", m.size))}
	if ruled {
		args = slices.Insert(args, 2, []byte("NOMKSTREAM"))
		var d rules.Decision
		w.set.Decide(&d, args, len(args), 0, w.Upstream.Primaries()[0].Server(time.Now()))
		if d.Rewrite {
			args = slices.Concat(args[:2], d.Options, args[d.IDAt:])
		}
		for _, e := range m.entries { // an XADD's age cannot tell that the older IDs are counters
			e.forfeit = e.forfeit || w.rule.MaxAge > 0 && e.id.Ms < retention.FirstTime.Ms && slices.ContainsFunc(d.Options, isMinID)
		}
	}
	var words []any
	for _, arg := range args {
		words = append(words, arg)
	}
	if err := w.send(words...).Err(); ruled && err == nil {
		w.restorable(key) // before a sweep can mend it
	}
	m.added++
	m.entries, m.last = append(m.entries, &modelEntry{id: id, number: m.added}), id
}

func isMinID(word []byte) bool { return string(word) == "MINID" }

func (w *world) deleteAny(key string, m *model) {
	if n := len(m.entries); n > 0 {
		w.delete(key, m, []int{0, n - 1, w.random.IntN(n), w.random.IntN(n)}[w.random.IntN(4)])
	}
}

func (w *world) delete(key string, m *model, i int) {
	w.send("XDEL", key, m.entries[i].id.String())
	m.entries = slices.Delete(m.entries, i, i+1)
}

func (w *world) read(key string, m *model, count int) {
	if !m.grouped {
		return
	}
	streams, err := w.redis.XReadGroup(w.Context(), &redis.XReadGroupArgs{
		Group: "g", Consumer: "c", Streams: []string{key, ">"}, Count: int64(count), Block: -1,
	}).Result()
	w.check(err)
	for _, s := range streams {
		for _, entry := range s.Messages {
			m.delivered, _ = rules.ParseID(entry.ID)
			m.pending[m.delivered] = true
		}
	}
}

// judge marks the entries that the rule does not keep, as the stream stands now.
func (w *world) judge(m *model) {
	r := &w.rule
	isOld := func(id rules.ID) bool { return id.Ms >= retention.FirstTime.Ms && id.Ms < w.now }
	for i, e := range m.entries {
		newer := int64(len(m.entries) - 1 - i)
		over := r.MaxLen > 0 && newer >= r.MaxLen ||
			r.MaxLen > 0 && r.References == rules.Acked && int64(len(m.entries)) > r.MaxLen || // it may go in a pending entry's place
			r.MaxAge > 0 && isOld(e.id) || e.id.Compare(r.MinID) < 0 ||
			r.MaxBytes > 0 && m.size > 1 && m.added-e.number >= 12 // two nodes under the limit; deleted entries take room too
		unfinished := m.grouped && (m.pending[e.id] || e.id.Compare(m.delivered) > 0)
		held := r.ProtectUnacked && (unfinished || !m.grouped) || r.References == rules.Acked && unfinished
		e.forfeit = e.forfeit || over && !held || r.HardMaxLen > 0 && newer >= r.HardMaxLen ||
			r.ExpireIdle > 0 && !m.grouped && isOld(m.last)
	}
}
