package proxy

import (
	"errors"
	"io"
	"os"
	"time"

	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
	"weir/resp"
)

const clauseRoom = 256 // more than a rewrite adds

var errRetired = errors.New("the session is retiring")

// A forwarder sends one client's requests upstream. It works in batches, one for
// each read, and never waits for the client to read a reply.
type forwarder struct {
	*session
	guard  resp.Guard
	names  nameCache
	keeper keeper
	rewriter
	rider
	selection

	// What is read once for each batch.
	now    time.Duration // uptime
	policy *policy
	state  pairing.State
	events pairing.Events[counters]

	// The batch.
	staged   []byte
	requests []request
	ownOnly  bool // it has something that may not ride a lane

	// The number of requests sent on the own connection, and what it was at the
	// last of each kind whose outcome matters to an XADD.
	sequence                         uint64
	lastReset, lastImport, lastMulti uint64
	lastSilencer                     uint64 // CLIENT REPLY OFF or SKIP

	// What the client has asked for, whether or not Redis agreed.
	inMulti, watching, repliesOff, skipsReplies bool
}

func newForwarder(s *session) *forwarder { return &forwarder{session: s, keeper: keeper{session: s}} }

func (f *forwarder) run(done chan<- struct{}) {
	defer close(done)
	defer f.leaveLane()
	err := f.forwardAll()
	f.awaitLane()
	retired := errors.Is(err, errRetired)
	if retired && f.tracker.Seal() {
		sock.Bare(f.own.Conn).Close()
	}
	f.dropRest(!retired)
	f.note(closedByClient)
	sock.CloseWrite(f.own.Conn)
}

// dropRest reads until the client leaves, which keeps one that writes before it reads
// from getting stuck. From its first lost command on, it has only a moment more.
func (f *forwarder) dropRest(lostOne bool) {
	for !lostOne {
		if f.read() != nil {
			return
		}
		lostOne = len(f.client.Input()) > 0
	}
	defer time.AfterFunc(linger, f.giveUp).Stop()
	for more := true; more; more = f.read() == nil {
		f.client.Drop(len(f.client.Input()))
	}
}

// forwardAll returns when there is no more to forward, or nowhere to send it.
func (f *forwarder) forwardAll() error {
	for {
		if f.mayStop() {
			return errRetired
		}
		if err := f.read(); err != nil {
			// Redis may have an error for the start of a request.
			f.stageOpaque(f.client.Input())
			_ = f.flush()
			return err
		}
		if err := f.forwardBatch(); err != nil {
			return err
		}
		if f.rides >= steadyRides {
			if err := f.forwardRides(); err != nil {
				return err
			}
		}
	}
}

// forwardRides is the loop above for a steady rider, with one system call less for
// each batch. Such a client has nothing blocked in Redis, so it does no harm if
// its leaving is noticed late.
func (f *forwarder) forwardRides() (err error) {
	f.client.Follow(lateClose, func(n int) bool {
		f.server.metrics.RequestBytes.Add(float64(n))
		err = f.forwardBatch()
		return err == nil && f.rides > 0 && !f.retiring.Load()
	})
	f.rides = 0
	return err
}

// read waits for input, or for the session to be told to retire.
func (f *forwarder) read() error {
	before := len(f.client.Input())
	err := f.client.Fill()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return f.conn.SetReadDeadline(time.Time{})
	}
	f.server.metrics.RequestBytes.Add(float64(len(f.client.Input()) - before))
	return err
}

// mayStop reports whether the session is retiring and has reached a place to do
// so. One whose replies cannot be paired never does: they might be cut off.
func (f *forwarder) mayStop() bool {
	return f.retiring.Load() && !f.inMulti && !f.watching && !f.guard.Streaming() && f.tracker.State().Tracking == pairing.Tracked
}

// refresh reads what a batch goes by.
func (f *forwarder) refresh() {
	f.now, f.policy, f.state = uptime(), f.server.policy.Load(), f.tracker.State()
	f.redis = f.node.Server(started.Add(f.now))
}

func (f *forwarder) forwardBatch() error {
	f.refresh()
	if f.state.Tracking == pairing.Piped {
		f.stageOpaque(f.client.Input())
		f.client.Drop(len(f.client.Input()))
		return f.flush()
	}
	defer f.guard.Release()
	for !f.mayStop() {
		r := f.guard.Next(f.client.Input())
		if r == nil {
			break
		}
		f.client.Drop(len(r.Raw))
		if len(f.staged)+len(r.Raw)+clauseRoom > sock.BufferSize {
			if err := f.flush(); err != nil {
				return err
			}
		}
		if err := f.handle(r); err != nil {
			return err
		}
	}
	return f.flush()
}

func (f *forwarder) handle(r *resp.Request) error {
	if r.Form == resp.Rest {
		f.countRest(len(r.Raw))
		f.stageOpaque(r.Raw)
		return nil
	}
	f.streaming = false
	if len(r.Args) == 0 {
		f.handleNameless(r)
		return nil
	}

	name := f.names.lookup(r.Args[0], f.server.metrics.Commands)
	req := request{Kind: name.kind, Tag: counters{Command: name.command}, Detail: name.detail}
	switch {
	case name.kind == pairing.Plain:
	case name.kind == pairing.XAdd && !name.erratic:
		return f.handleXAdd(r, req)
	case name.kind == pairing.Wait:
		return f.handleWait(r, req)
	default:
		req.Kind, req.Detail = pairing.Classify(name.kind, r)
		f.anticipate(r, name.kind, req.Kind)
		if req.Kind == pairing.AskNotifications && !name.erratic {
			f.stageNotificationsOff(r)
			f.expect(req)
			return nil
		}
		if name.erratic && req.Kind != pairing.Plain {
			req.Kind = pairing.Unpairable
		}
	}
	f.stageOpaque(r.Raw)
	f.expect(req)
	return nil
}

func (f *forwarder) handleNameless(r *resp.Request) {
	f.stageOpaque(r.Raw)
	switch {
	case r.Form == resp.Invalid:
		f.note(closedProtocol)
		fallthrough
	case r.Form == resp.Head:
		f.expect(request{Tag: counters{Command: f.server.metrics.Commands.Other()}})
	case f.skipsReplies:
		f.expect(request{Kind: pairing.Blank})
	}
}

// anticipate notes what a command is about to change, ahead of its reply.
func (f *forwarder) anticipate(r *resp.Request, byName, k pairing.Kind) {
	next := f.sequence + 1
	switch {
	case byName == pairing.Select:
		f.anticipateSelect(selectedDB(r))
	case k == pairing.Reset:
		f.anticipateSelect(0)
		f.lastReset = next
		f.inMulti, f.watching, f.repliesOff = false, false, false
	case k == pairing.SyncSlots:
		f.lastImport = next
	case k == pairing.Multi && !f.inMulti:
		f.inMulti, f.lastMulti = true, next
	case (k == pairing.Exec || k == pairing.Discard) && f.inMulti:
		f.inMulti, f.watching = false, false
	case (k == pairing.Watch || k == pairing.Unwatch) && !f.inMulti:
		f.watching = k == pairing.Watch
	case k == pairing.ReplySkip:
		f.skipsReplies, f.lastSilencer = true, next
	case k == pairing.ReplyOff:
		f.repliesOff, f.lastSilencer = true, next
	case k == pairing.ReplyOn:
		f.repliesOff = false
	case k == pairing.Quit:
		f.note(closedByClient)
	}
}

// buffer returns the staged bytes, to append to.
func (f *forwarder) buffer() []byte {
	if f.staged == nil {
		f.staged = sock.GetBuffer()
	}
	return f.staged
}

// stageOpaque adds bytes that must take the client's own connection.
func (f *forwarder) stageOpaque(p []byte) {
	if len(p) > 0 {
		f.staged, f.ownOnly = append(f.buffer(), p...), true
	}
}

// expect adds the request that the bytes just staged begin.
func (f *forwarder) expect(r request) {
	f.sequence++
	if n := len(f.requests); n > 0 && f.requests[n-1].Like(&r) {
		f.requests[n-1].Count++
		return
	}
	r.Count, r.Sent = 1, f.now
	f.requests = append(f.requests, r)
}

// flush sends the batch, on a lane if all of it may ride.
func (f *forwarder) flush() (err error) {
	f.flushTally()
	if len(f.staged) == 0 {
		return nil
	}
	switch {
	case f.hungUp.Load():
		err = io.ErrClosedPipe
	case !f.ownOnly && f.ride():
		err = f.keeper.away()
	default:
		err = f.sendOwn()
	}
	sock.PutBuffer(f.staged)
	clear(f.requests)
	f.staged, f.requests, f.ownOnly = nil, sock.Recycle(f.requests), false
	return err
}

func (f *forwarder) sendOwn() error {
	if !f.awaitLane() {
		return f.ctx.Err()
	}
	f.leaveLaneIfDone()
	ok := f.tracker.Add(f.requests, &f.events)
	countUnseen(f.server.metrics, &f.events)
	f.events.Reset()
	if !ok {
		f.abort(closedUntracked)
		return f.ctx.Err()
	}
	f.state.Shareable, f.rides = false, 0
	return f.keeper.write(f.staged)
}
