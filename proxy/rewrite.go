package proxy

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"weir/internal/display"
	"weir/internal/metrics"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/proxy/internal/pairing"
	"weir/resp"
	"weir/rules"
)

// What Redis takes in multibulk form from a client that has not logged in.
const (
	maxAnonymousArgs = 10
	maxAnonymousBulk = 16384
)

// A rewriter gives one client's XADDs their rules' clauses, and counts what became of them.
type rewriter struct {
	policies *atomic.Pointer[policy]
	node     *upstream.Node
	metrics  *metrics.Metrics
	log      *slog.Logger
	client   net.Addr
	traffic  *traffic.Table // nil if nothing is noted
	writes   traffic.Batch

	// What is read once for each batch.
	now    time.Duration // uptime
	policy *policy
	redis  rules.Server

	decision  rules.Decision
	streaming bool // the rest of an XADD is passing

	// A run of XADDs that met the same fate, counted when it ends.
	run struct {
		policy       *policy
		stats        *ruleStats
		action       rules.Action
		count, bytes int
	}
	uncovered, overridden, refused sampler
}

func (w *rewriter) refresh() {
	w.now, w.policy = uptime(), w.policies.Load()
	w.redis = w.node.Server(started.Add(w.now))
}

// decide makes the decision about the XADD r.
func (w *rewriter) decide(r *resp.Request, state *pairing.State, asked *intent) {
	d, argc, db := &w.decision, r.Argc, asked.db(state)
	if r.Irregular {
		argc = 0 // makes it malformed
	}
	if db != rules.UnknownDB {
		w.policy.Decide(d, r.Args, argc, db, w.redis)
	} else {
		w.policy.DecideAmong(d, r.Args, argc, asked.possibleDBs, w.redis)
	}
}

// add puts the XADD r in the batch as was decided. It returns its kind and its rule's counters.
func (w *rewriter) add(b *batch, r *resp.Request, state *pairing.State, asked *intent) (pairing.Kind, *metrics.XAdds) {
	const afterKey = 2
	d, db := &w.decision, asked.db(state)
	importing := state.Settled < asked.lastImport // a slot migration sends each entry as an XADD, and all must arrive
	loggedIn := state.LoggedIn && state.Settled >= asked.lastReset
	rewritten := d.Rewrite && !importing
	switch {
	case !rewritten:
	case !loggedIn && !w.node.Open() && passesAnonymousLimit(r, d):
		// Those limits do not apply to inline commands. So the client gets the reply
		// that it would have got, be that an ID or NOAUTH.
		b.bytes, rewritten = r.AppendSplicedInline(b.buffer(), afterKey, d.IDAt, d.Options)
		b.ownOnly = true
	default:
		b.bytes = r.AppendSpliced(b.buffer(), afterKey, d.IDAt, d.Options)
	}
	if !rewritten {
		if d.Rewrite {
			d.Action = rules.Skipped
		}
		b.bytes = append(b.buffer(), r.Raw...)
	}
	b.ownOnly = b.ownOnly || !fitsLane(r) || d.Action == rules.Malformed
	w.count(r, db, state.Name)
	w.streaming = r.Form == resp.Head
	clear(d.Options) // they point into the input buffer
	if d.Idempotent {
		return pairing.XAddIdempotent, w.run.stats.XAdds
	}
	return pairing.XAdd, w.run.stats.XAdds
}

// refuse counts the XADD r, which will not be sent, and returns its rule's counters.
func (w *rewriter) refuse(r *resp.Request, db int) *ruleStats {
	w.count(r, db, "")
	w.streaming = r.Form == resp.Head
	clear(w.decision.Options)
	w.noteRefused(w.run.stats, db, r.Args[1], 1, w.refused.take(w.now))
	return w.run.stats
}

// noteRefused tells the sweeper of n refused XADDs, the status page of a sample, and the log of one a minute for each rule.
func (w *rewriter) noteRefused(stats *ruleStats, db int, key []byte, n, sampled int64) {
	if w.traffic != nil {
		w.writes.Refused(db, key, n)
	}
	if sampled > 0 {
		w.metrics.Activity.RecordRefused(stats.rule.Name, db, key, sampled, time.Now())
	}
	if stats.refusalWarning.take(w.now) {
		w.log.Warn("a stream is at its hard_maxlen, and writes are refused", "rule", stats.rule.Name, "db", db,
			"stream", display.Clip(string(key), maxLoggedName), "fix", "see what holds it with weir inspect, or raise hard_maxlen")
	}
}

// passesAnonymousLimit reports whether the rewrite, in multibulk form, could be
// a protocol error before login where r itself is none.
func passesAnonymousLimit(r *resp.Request, d *rules.Decision) bool {
	tooMany := r.Argc-(d.IDAt-2)+len(d.Options) > maxAnonymousArgs
	if r.Form == resp.Inline {
		return tooMany || slices.ContainsFunc(r.Args, func(arg []byte) bool { return len(arg) > maxAnonymousBulk })
	}
	return tooMany && r.Argc <= maxAnonymousArgs
}

// count records the decision about r, which a client of this name has sent.
func (w *rewriter) count(r *resp.Request, db int, name string) {
	d, run := &w.decision, &w.run
	if run.policy != w.policy || run.stats.rule != d.Rule || run.action != d.Action {
		w.flushCounts()
		run.policy, run.stats, run.action = w.policy, w.policy.stats[d.Rule], d.Action
	}
	run.count++
	run.bytes += len(r.Raw)

	unsafeAcked := d.Reason == rules.UnsafeMinID && d.Rule.References == rules.ProducerRefs
	if run.count == 1 && (unsafeAcked || d.Action == rules.Loosened) {
		w.warn(r, name, unsafeAcked)
	}
	switch d.Action {
	case rules.Unmatched:
		if n := w.uncovered.take(w.now); n > 0 {
			w.metrics.Activity.RecordUncovered(db, r.Args[1], n, time.Now())
		}
	case rules.Loosened, rules.Replaced:
		if n := w.overridden.take(w.now); n > 0 {
			w.metrics.Activity.RecordOverridden(metrics.Producer{
				Address: host(w.client), Name: name, Rule: d.Rule.Name, Loosened: d.Action == rules.Loosened,
			}, n, time.Now())
		}
	default:
	}
}

func (w *rewriter) countRest(bytes int) {
	if w.streaming {
		w.run.bytes += bytes // the run is still that of the head
	}
}

func (w *rewriter) flushCounts() {
	if run := &w.run; run.bytes > 0 {
		run.stats.Add(run.action, run.count, run.bytes)
		run.count, run.bytes = 0, 0
	}
}

// reportWrites passes on what has been noted, before its batch is sent: the sweeper must not find an entry that it has not been told of.
func (w *rewriter) reportWrites() {
	if w.traffic != nil {
		w.traffic.Add(w.node, &w.writes)
	}
}

// noteXAdd notes the XADD r, which has just been added. next is the input that follows it.
func (w *rewriter) noteXAdd(r *resp.Request, db int, next []byte) {
	if w.traffic == nil || db == rules.UnknownDB || w.decision.Rule == nil || w.decision.Rule.Exempt || w.decision.Action == rules.Malformed {
		return
	}
	var large int64
	if r.Form == resp.Head { // next starts with the header of the argument that made it too large
		header, _, _ := bytes.Cut(bytes.TrimPrefix(next, []byte("$")), []byte("\r"))
		large, _ = strconv.ParseInt(string(header), 10, 32) // clamps, so that no sum overflows
	}
	w.writes.XAdd(db, r.Args[1], int64(len(r.Raw))+large)
}

// noteGroup notes the XGROUP r, if it creates a group.
func (w *rewriter) noteGroup(r *resp.Request, db int) {
	if w.traffic != nil && db != rules.UnknownDB && len(r.Args) > 2 && pairing.IsWord(r.Args[1], "create") {
		w.writes.NewGroup(db, r.Args[2])
	}
}

// warn logs that the producer's own clause in r does not stand, at most once a minute for each rule.
func (w *rewriter) warn(r *resp.Request, name string, unsafeAcked bool) {
	if due := w.run.stats.clauseWarning.take(w.now); !due {
		return
	}
	rule := w.decision.Rule
	message := "a producer's ACKED leaves its stream to the sweeper: an exact MINID is not safe on this server"
	fix := "have a weir sweep, with sweeper {}; or remove ACKED from the producer's XADD"
	if !unsafeAcked {
		message, fix = "a rule keeps more than a producer's own trim clause would", adviseOnLoosened(*rule, r, w.redis)
	}
	w.log.Warn(message, "rule", rule.Name, "mode", rule.Mode.String(), "stream", display.Clip(string(r.Args[1]), maxLoggedName),
		"client", w.client.String(), "client_name", display.Clip(name, maxLoggedName), "fix", fix)
}

// adviseOnLoosened says how to let the trim clause of the XADD r stand, which rule has loosened.
func adviseOnLoosened(rule rules.Rule, r *resp.Request, server rules.Server) string {
	if rule.HasHold() { // it allows no other producer_trim
		lost := "entries that have no copy"
		if rule.ProtectUnacked {
			lost = "unacknowledged entries"
		}
		return "remove the producer's clause, which would delete " + lost + "; " +
			"or, to let it, put a rule with exempt = true for this stream ahead of this one"
	}
	// Whether "stricter" helps depends on both clauses and on the server, so it is tried.
	rule.ProducerTrim, rule.Databases = rules.Stricter, nil
	var d rules.Decision
	rules.NewSet([]rules.Rule{rule}).Decide(&d, r.Args, r.Argc, 0, server)
	if d.Action == rules.Kept {
		return `set producer_trim = "stricter"`
	}
	return `set producer_trim = "keep"; a sweeper still trims to the rule's limits`
}

func host(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.IP.String()
	}
	return addr.Network()
}

// A sampler picks the events that stand for the others: all of the first and of
// slow ones, and then ever fewer. The gaps are random, so that a client that
// writes to its streams in turn does not always show the same one.
type sampler struct {
	seen, unreported, gap int64
	last                  time.Duration
}

// take returns how many events this one stands for; 0 if it is not picked.
func (s *sampler) take(now time.Duration) (weight int64) {
	const maxGap = 2048
	s.seen++
	s.unreported++
	if s.unreported <= s.gap && now-s.last < time.Second {
		return 0
	}
	weight = s.unreported
	s.unreported, s.last, s.gap = 0, now, rand.N(min(s.seen/16+1, maxGap))
	return weight
}
