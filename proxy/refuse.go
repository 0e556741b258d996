package proxy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/redcon"

	"weir/internal/ceiling"
	"weir/internal/metrics"
	"weir/proxy/internal/pairing"
	"weir/resp"
	"weir/rules"
)

const (
	maxQueuedSize = 1 << 20     // bytes of notes on a transaction's streams; EXEC does not check further ones
	maxStickiness = time.Second // the longest that a refusal extends to the rest of a pipeline
)

// A refuser keeps one client's XADDs out of the streams that are at their ceilings.
//
// Nothing is answered by weir itself. A command that Redis is sure to reject goes in the XADD's place, and
// pairing changes the error's text. So replies keep their order, and a refusal cannot look like a success.
type refuser struct {
	lengths *ceiling.Table
	last    *ceiling.Stream

	refused      map[*ceiling.Stream]bool // in this batch, so that no later entry of a pipeline overtakes a refused one
	refusedSince time.Duration
	discarding   bool // the rest of a refused XADD is arriving

	// The open transaction. Its entries take no room until EXEC, which may come late or never.
	queued     map[metrics.Stream]int64
	queuedSize int
	doomed     bool // one of its XADDs was refused
}

func (r *refuser) refuse(s *ceiling.Stream, now time.Duration) {
	if r.refused == nil {
		r.refused, r.refusedSince = make(map[*ceiling.Stream]bool), now
	}
	r.refused[s] = true
}

// endBatch lets the refused streams be judged afresh, unless more of the same pipeline is on its way.
func (r *refuser) endBatch(midRequest bool, now time.Duration) {
	if r.refused != nil && (!midRequest || now-r.refusedSince > maxStickiness) {
		r.refused = nil
	}
}

func (r *refuser) queue(s *ceiling.Stream) {
	db, key := s.Key()
	stream := metrics.Stream{DB: db, Key: key}
	if r.queued[stream] == 0 {
		r.queuedSize += 64 + len(key)
		if r.queuedSize > maxQueuedSize {
			return
		}
	}
	if r.queued == nil {
		r.queued = make(map[metrics.Stream]int64)
	}
	r.queued[stream]++
}

// checkXAdd holds the XADD r, which has been decided, against its stream's ceiling. If r does not fit,
// its action becomes [rules.Refused]. It may send the batch and wait.
func (f *forwarder) checkXAdd(r *resp.Request, req *request) error {
	d, db := &f.xadds.decision, f.intent.likelyDB(&f.state)
	rule := d.Rule
	if d.Reason == rules.UncertainDB && len(r.Args) > 1 {
		rule = f.xadds.policy.Match(r.Args[1], db)
	}
	if !rule.Refuses() || db == rules.UnknownDB || d.Action == rules.Malformed || d.Reason == rules.Emptying || !f.mayBeWriting() {
		return nil
	}

	ref := &f.refuser
	ref.last = ref.lengths.Stream(f.xadds.node, db, r.Args[1], ref.last)
	verdict, tally, err := ceiling.Refuse, (*ceiling.Tally)(nil), error(nil)
	switch {
	case ref.refused[ref.last]:
	case f.intent.inMulti:
		verdict, _, err = f.take(ref.last, rule, 0)
	default:
		verdict, tally, err = f.take(ref.last, rule, 1)
	}
	switch {
	case verdict == ceiling.Refuse:
		ref.refuse(ref.last, f.xadds.now)
		d.Rule, d.Action = rule, rules.Refused
	case f.intent.inMulti:
		ref.queue(ref.last)
	case tally != nil:
		req.Tag.Entries = tally
	}
	return err
}

// mayBeWriting is false if Redis is sure to answer NOAUTH, and for a slot migration, all of whose entries must arrive.
func (f *forwarder) mayBeWriting() bool {
	anonymous := !f.state.LoggedIn && f.state.Settled >= f.intent.lastLogin && f.state.Tracking == pairing.Tracked && !f.xadds.node.Open()
	return !anonymous && f.state.Settled >= f.intent.lastImport
}

// take asks for room for n entries. If that takes a new XLEN, it sends the batch and waits.
func (f *forwarder) take(s *ceiling.Stream, rule *rules.Rule, n int64) (ceiling.Verdict, *ceiling.Tally, error) {
	verdict, tally := s.Take(rule, n, f.xadds.now)
	if verdict != ceiling.Wait {
		return verdict, tally, nil
	}
	if err := f.flush(); err != nil { // the wait may be for the batch's own entries
		return verdict, nil, err
	}
	verdict, tally = s.Await(f.life.ctx, rule, n)
	return verdict, tally, f.life.ctx.Err()
}

// refuseXAdd puts a stand-in for r in the batch.
//
// That is an XADD with an odd number of fields, which Redis rejects only after it has checked the login,
// the ACL and the slot. So a client that may not write the key, or has come to the wrong node, gets the error that
// r would have got. In a transaction the stand-in is only queued, and a second, too short to be queued, aborts the
// transaction as maxmemory does. Pairing drops one of the two replies; where it could not, only the second goes.
func (f *forwarder) refuseXAdd(r *resp.Request, req *request) {
	stats, b := f.xadds.refuse(r, f.intent.likelyDB(&f.state)), &f.batch
	req.Kind, req.Tag.XAdds, req.Detail = pairing.Refused, stats.XAdds, stats.refusal
	f.refuser.discarding, f.refuser.doomed, b.ownOnly = r.Form == resp.Head, f.intent.inMulti, true

	paired := f.state.Tracking == pairing.Tracked && f.intent.lastSilencer == 0
	if !f.intent.inMulti || paired {
		b.bytes = appendXAdd(b.buffer(), r.Args[1], "*", "refused", "by", "weir")
	}
	if f.intent.inMulti && paired {
		req.Kind = pairing.RefusedInMulti
		f.expect(*req)
		req.Kind = pairing.Abort
	}
	if f.intent.inMulti {
		b.bytes = appendXAdd(b.buffer(), r.Args[1])
	}
}

func appendXAdd(dst, key []byte, rest ...string) []byte {
	dst = redcon.AppendBulk(redcon.AppendBulkString(redcon.AppendArray(dst, 2+len(rest)), "XADD"), key)
	for _, arg := range rest {
		dst = redcon.AppendBulkString(dst, arg)
	}
	return dst
}

// discardRest drops more of a refused XADD. If that is not RESP, Redis gets something that is not either, and closes.
func (f *forwarder) discardRest() {
	if f.guard.Failed() {
		f.life.note(closedProtocol)
		f.batch.addOwn([]byte("*1\r\n?\r\n"))
	}
}

// endTransaction takes the room for the open transaction's entries, if r is an EXEC that can run them.
// If they do not fit it returns the refusal. It may send the batch and wait.
func (f *forwarder) endTransaction(r *resp.Request, req *request) (refusal *pairing.Detail, err error) {
	ref := &f.refuser
	queued, doomed := ref.queued, ref.doomed
	ref.queued, ref.queuedSize, ref.doomed = nil, 0, false
	if len(queued) == 0 || doomed || req.Kind != pairing.Exec || r.Argc != 1 {
		return nil, nil
	}

	// In one order for all clients, so that no two wait for each other's room.
	streams := slices.SortedFunc(maps.Keys(queued), func(a, b metrics.Stream) int {
		return cmp.Or(cmp.Compare(a.DB, b.DB), cmp.Compare(a.Key, b.Key))
	})
	taken := new(transactionEntries)
	for _, stream := range streams {
		key, n := []byte(stream.Key), queued[stream]
		rule := f.xadds.policy.Match(key, stream.DB)
		if !rule.Refuses() {
			continue
		}
		s := ref.lengths.Stream(f.xadds.node, stream.DB, key, ref.last)
		verdict, tally, err := f.take(s, rule, n)
		switch stats := f.xadds.policy.stats[rule]; {
		case err != nil:
			taken.Answered(1)
			return nil, err
		case verdict == ceiling.Pass:
			*taken = append(*taken, streamEntries{tally, int(n)})
		case rule.Enforced():
			stats.Add(rules.Refused, int(n), 0)
			f.xadds.noteRefused(stats, stream.DB, key, n, n)
			ref.refuse(s, f.xadds.now)
			taken.Answered(1)
			return stats.refusal, nil
		default:
			stats.Add(rules.Refused, int(n), 0)
		}
	}
	req.Tag.Entries = taken
	return nil, nil
}

// transactionEntries is the room that one EXEC has taken.
type transactionEntries []streamEntries

type streamEntries struct {
	tally *ceiling.Tally
	count int
}

// Answered takes the reply to the EXEC.
func (t *transactionEntries) Answered(int) {
	for _, e := range *t {
		e.tally.Answered(e.count)
	}
}
