package proxy

import (
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"weir/internal/display"
	"weir/internal/metrics"
	"weir/proxy/internal/pairing"
	"weir/resp"
	"weir/rules"
)

// What Redis takes in multibulk form from a client that has not logged in.
const (
	maxAnonymousArgs = 10
	maxAnonymousBulk = 16384
)

// rewriter is the part of a forwarder that deals with XADDs.
type rewriter struct {
	redis     rules.Server // as of this batch
	decision  rules.Decision
	streaming bool // the rest of an XADD is passing

	// A run of XADDs that met the same fate, counted when it ends.
	tally struct {
		policy       *policy
		account      *account
		action       rules.Action
		count, bytes int
	}
	uncovered, overridden sampler
}

func (f *forwarder) handleXAdd(r *resp.Request, req request) error {
	if f.shouldAwaitDB(r) {
		if err := f.awaitDB(); err != nil {
			return err
		}
	}
	d := &f.decision
	argc := r.Argc
	if r.Irregular {
		argc = 0 // makes it malformed
	}
	if f.knowsDB() {
		f.policy.Decide(d, r.Args, argc, f.state.DB, f.redis)
	} else {
		f.policy.DecideAmong(d, r.Args, argc, f.possibleDBs, f.redis)
	}

	// A slot migration sends each entry as an XADD, and all of them must arrive.
	importing := f.state.Settled < f.lastImport
	if !d.Rewrite || importing || !f.stageRewritten(r) {
		if d.Rewrite {
			d.Action = rules.Skipped
		}
		f.staged = append(f.buffer(), r.Raw...)
	}
	if r.Form != resp.Whole || len(r.Raw) > maxRiderSize || d.Action == rules.Malformed {
		f.ownOnly = true
	}
	if d.Idempotent {
		req.Kind = pairing.XAddIdempotent
	}
	req.Tag.XAdds = f.count(r).XAdds
	f.expect(req)
	f.streaming = r.Form == resp.Head
	clear(d.Options) // they point into the input buffer
	return nil
}

// stageRewritten stages r with the decision's options, if Redis will take it as
// it would have taken r.
func (f *forwarder) stageRewritten(r *resp.Request) (ok bool) {
	const afterKey = 2
	d := &f.decision
	loggedIn := f.state.LoggedIn && f.state.Settled >= f.lastReset
	if !loggedIn && !f.node.Open() && passesAnonymousLimit(r, d) {
		// Those limits do not apply to inline commands. So the client gets the reply
		// that it would have got, be that an ID or NOAUTH.
		f.staged, ok = r.AppendSplicedInline(f.buffer(), afterKey, d.IDAt, d.Options)
		f.ownOnly = true
		return ok
	}
	f.staged = r.AppendSpliced(f.buffer(), afterKey, d.IDAt, d.Options)
	return true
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

// count records the decision about r, and returns its rule's account.
func (f *forwarder) count(r *resp.Request) *account {
	d, t := &f.decision, &f.tally
	if t.policy != f.policy || t.account.rule != d.Rule || t.action != d.Action {
		f.flushTally()
		t.policy, t.account, t.action = f.policy, f.policy.accounts[d.Rule], d.Action
	}
	t.count++
	t.bytes += len(r.Raw)

	if d.Reason == rules.UnsafeMinID && d.Rule.References == rules.ProducerRefs && t.count == 1 && t.account.mayWarn(f.now) {
		f.warnOfProducer("a producer's ACKED leaves its stream to the sweeper: an exact MINID is not safe on this server", r,
			"have a weir sweep, with sweeper {}; or remove ACKED from the producer's XADD")
	}
	activity := f.server.metrics.Activity
	switch d.Action {
	case rules.Unmatched:
		if n := f.uncovered.take(f.now); n > 0 {
			activity.RecordUncovered(f.db(), r.Args[1], n, time.Now())
		}
	case rules.Loosened:
		if t.count == 1 && t.account.mayWarn(f.now) {
			f.warnOfProducer("a rule keeps more than a producer's own trim clause would", r, adviseOnLoosened(*d.Rule, r, f.redis))
		}
		fallthrough
	case rules.Replaced:
		if n := f.overridden.take(f.now); n > 0 {
			activity.RecordOverridden(metrics.Producer{
				Address: host(f.conn.RemoteAddr()), Name: display.Clip(f.state.Name, maxLoggedName), Rule: d.Rule.Name, Loosened: d.Action == rules.Loosened,
			}, n, time.Now())
		}
	default:
	}
	return t.account
}

func (f *forwarder) countRest(bytes int) {
	if f.streaming {
		f.tally.bytes += bytes // the tally is still that of the head
	}
}

func (f *forwarder) flushTally() {
	if t := &f.tally; t.bytes > 0 {
		t.account.Add(t.action, t.count, t.bytes)
		t.count, t.bytes = 0, 0
	}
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
	if s.unreported++; s.unreported <= s.gap && now-s.last < time.Second {
		return 0
	}
	weight = s.unreported
	s.unreported, s.last, s.gap = 0, now, rand.N(min(s.seen/16+1, maxGap))
	return weight
}
