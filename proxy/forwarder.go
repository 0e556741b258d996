package proxy

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"weir/internal/metrics"
	"weir/proxy/internal/lane"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
	"weir/resp"
	"weir/rules"
)

const (
	clauseRoom  = 256                    // more than a rewrite adds
	selectPoll  = time.Second            // between looks at whether a wait for SELECT may go on
	lastReplies = 100 * time.Millisecond // see awaitLastReplies

	// turnCommands is how much of a long pipeline goes at a time, with other clients in between.
	turnCommands = 64

	// See forwardSteadily.
	steadyBatches = 8
	lateClose     = 400 * time.Millisecond
)

var errRetired = errors.New("the session is retiring")

// A forwarder sends one client's requests upstream. It works in batches, one for
// each read, and never holds one back on a timer. Nor does it wait for the client to read
// a reply: unread replies pile up in Redis, under Redis's own limits.
type forwarder struct {
	life    *lifetime
	client  *sock.Conn
	own     net.Conn // only to close it: writes go through sender
	sender  *lane.Client
	out     interface{ inUse() bool }
	tracker *pairing.Tracker[lane.Counters]
	paired  <-chan struct{} // signalled when the relay has paired more replies, and when it ends
	metrics *metrics.Metrics
	xadds   rewriter
	groups  groupReporter
	refuser refuser

	guard       resp.Guard
	names       nameCache
	reads       readCache
	intent      intent
	state       pairing.State // as of this batch
	batch       batch
	events      pairing.Events[lane.Counters]
	laneBatches int // how many in a row have taken a lane
}

// run forwards until the client leaves or the session ends, and then ends the own connection.
func (f *forwarder) run(done chan<- struct{}) {
	defer close(done)
	defer f.sender.Leave()
	growStack()
	retired := errors.Is(f.forwardAll(), errRetired)
	cutShort := len(f.client.Input()) > 0
	f.life.sending.start(uptime())
	_ = f.sender.Await(&f.state) // an aborted session ends in the same way
	if retired {
		if done := f.tracker.Seal(); done {
			sock.Reset(f.own)
		}
		f.life.sealed.Store(true)
	}
	if !f.life.inputEnded.Load() {
		f.dropRest(!retired)
	}
	f.life.note(closedByClient)
	answered := false
	if !cutShort {
		answered = f.awaitLastReplies()
	}
	if answered {
		sock.Reset(f.own)
	} else {
		sock.CloseWrite(f.own) // Redis ends what is blocked, and answers the rest
	}
}

// awaitLastReplies reports whether every request has its reply. It gives those that cannot block a moment for that.
func (f *forwarder) awaitLastReplies() bool {
	var overdue <-chan time.Time
	for !f.tracker.State().Idle {
		if f.life.hungUp.Load() || !f.tracker.NothingBlocks() {
			return false
		}
		if overdue == nil {
			overdue = time.After(lastReplies)
		}
		select {
		case <-f.paired:
		case <-overdue:
			return false
		}
	}
	return true
}

// dropRest reads until the client leaves, which keeps one that writes before it reads
// from getting stuck. From its first lost command on, it has only a moment more.
func (f *forwarder) dropRest(lostOne bool) {
	for !lostOne {
		if err := f.read(); err != nil {
			return
		}
		lostOne = len(f.client.Input()) > 0
	}
	f.life.dropping.Store(true)
	defer time.AfterFunc(linger, f.life.giveUp).Stop()
	for err := error(nil); err == nil; err = f.read() {
		f.client.Drop(len(f.client.Input()))
	}
}

// forwardAll returns when there is no more to forward, or nowhere to send it.
func (f *forwarder) forwardAll() error {
	for !f.mayStop() {
		if err := f.read(); err != nil {
			if !f.refuser.discarding || !f.guard.Streaming() {
				f.batch.addOwn(f.client.Input()) // Redis may have an error for the start of a request
			}
			f.life.inputEnded.Store(true)
			_ = f.flush()
			return err
		}
		err := f.forwardBatch()
		if err == nil && f.laneBatches >= steadyBatches {
			err = f.forwardSteadily()
		}
		if err != nil {
			return err
		}
	}
	return errRetired
}

// forwardSteadily is forwardAll's loop for a client that has used a lane for steadyBatches in a row,
// with one system call less for each batch. The price is that the client's leaving may be noticed up
// to lateClose late, which does no harm: such a client has nothing blocked in Redis.
func (f *forwarder) forwardSteadily() (err error) {
	f.laneBatches = 1 // a client that slows down has to earn this again
	f.client.Follow(lateClose, func(n int) bool {
		f.metrics.RequestBytes.Add(float64(n))
		err = f.forwardBatch()
		return err == nil && f.laneBatches > 0 && !f.life.retiring.Load()
	})
	return err
}

// read waits for input, or for the session to be told to retire.
func (f *forwarder) read() error {
	before := len(f.client.Input())
	err := f.client.Fill()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return f.client.SetReadDeadline(time.Time{})
	}
	f.metrics.RequestBytes.Add(float64(len(f.client.Input()) - before))
	return err
}

// mayStop reports whether the session is retiring and has reached a place to do
// so. One whose replies cannot be paired never does: some might be lost.
func (f *forwarder) mayStop() bool {
	return f.life.retiring.Load() && !f.intent.inMulti && !f.intent.watching && !f.guard.Streaming() &&
		f.tracker.State().Tracking == pairing.Tracked
}

// refresh reads the time, the rules and the connection's state, once for a whole batch.
func (f *forwarder) refresh() {
	f.xadds.refresh()
	f.state = f.tracker.State()
}

// forwardBatch sends every whole request in the input, and what there is of one that is streamed.
func (f *forwarder) forwardBatch() error {
	f.refresh()
	if f.state.Tracking == pairing.Piped {
		f.batch.addOwn(f.client.Input())
		f.client.Drop(len(f.client.Input()))
		return f.flush()
	}
	defer f.guard.Release()
	for handled := 0; !f.mayStop(); handled++ {
		r := f.guard.Next(f.client.Input())
		if r == nil {
			break
		}
		f.client.Drop(len(r.Raw))
		turnOver := handled > 0 && handled%turnCommands == 0
		f.batch.ownOnly = f.batch.ownOnly || turnOver // on a lane, a flood would be ahead of everyone
		if turnOver || len(f.batch.bytes)+len(r.Raw)+clauseRoom > sock.BufferSize {
			if err := f.flush(); err != nil {
				return err
			}
		}
		if turnOver {
			f.client.Yield()
		}
		if err := f.handle(r); err != nil {
			return err
		}
	}
	f.refuser.endBatch(len(f.client.Input()) > 0 || f.guard.Streaming(), f.xadds.now)
	return f.flush()
}

func (f *forwarder) handle(r *resp.Request) error {
	if r.Form == resp.Rest {
		f.xadds.countRest(len(r.Raw))
		if f.refuser.discarding {
			f.discardRest()
		} else {
			f.batch.addOwn(r.Raw)
		}
		return nil
	}
	f.xadds.streaming, f.refuser.discarding = false, false
	if len(r.Args) == 0 {
		f.handleNameless(r)
		return nil
	}

	name := f.names.lookup(r.Args[0], f.metrics.Commands)
	req := request{Kind: name.kind, Tag: lane.Counters{Command: name.command}, Detail: name.detail}
	var err error
	switch {
	case name.kind == pairing.Plain:
		f.batch.addOwn(r.Raw)
		if name.xgroup {
			db := f.intent.likelyDB(&f.state)
			f.xadds.noteGroup(r, db)
			f.xadds.reportWrites() // a new group starts behind the XADDs before it
			f.groups.noteGroup(r, db, f.xadds.now)
		}
	case name.kind == pairing.XAdd && !name.erratic:
		err = f.handleXAdd(r, &req)
	case (name.kind == pairing.Removal || name.kind == pairing.XLen) && !name.erratic:
		f.batch.bytes = append(f.batch.buffer(), r.Raw...)
		f.batch.ownOnly = f.batch.ownOnly || !fitsLane(r) || name.kind == pairing.XLen && f.state.ReadOnly
		if name.xack {
			f.groups.noteAck(r, f.intent.likelyDB(&f.state))
		}
	case name.kind == pairing.Wait:
		err = f.handleWait(r, &req)
	case f.intent.inMulti && (name.kind == pairing.Exec || name.kind == pairing.Discard || name.kind == pairing.Reset):
		err = f.handleTransactionEnd(r, &req, name)
	default:
		f.handleSpecial(r, &req, name)
	}
	if err == nil {
		f.expect(req)
	}
	return err
}

func (f *forwarder) handleNameless(r *resp.Request) {
	f.batch.addOwn(r.Raw)
	switch {
	case r.Form == resp.Invalid:
		f.life.note(closedProtocol)
		fallthrough
	case r.Form == resp.Head:
		f.expect(request{Tag: lane.Counters{Command: f.metrics.Commands.Other()}})
	case f.intent.skipsReplies:
		f.expect(request{Kind: pairing.Blank})
	}
}

// handleSpecial adds a command whose arguments or reply weir has to follow. It takes the own connection.
func (f *forwarder) handleSpecial(r *resp.Request, req *request, name *commandName) {
	if name.kind == pairing.XReadGroup {
		req.Kind, req.Detail = f.reads.classify(r)
	} else {
		req.Kind, req.Detail = pairing.Classify(name.kind, r)
	}
	if req.Detail != nil && req.Detail.Read != nil {
		if f.intent.lastSilencer > 0 {
			f.groups.reader.Blind()
		}
		f.groups.noteRead(req.Detail.Read, f.intent.likelyDB(&f.state), f.intent.sent+1, f.xadds.now)
	}
	f.intent.note(&f.state, r, name.kind, req.Kind)
	if req.Kind == pairing.Quit {
		f.life.note(closedByClient)
	}
	if name.erratic && req.Kind != pairing.Plain {
		req.Kind = pairing.Unpairable
	}
	// Redis Cloud and Redis Software tell a client that has sent CLIENT MAINT_NOTIFICATIONS ON to
	// reconnect to another address, which would take it around weir. So weir asks for OFF in its
	// place, and the relay turns the server's consent into an error. A server that lacks the
	// subcommand gives the error that it would have given. If the request cannot be encoded
	// afresh, it goes as it is, and the relay drops the pushes.
	if req.Kind == pairing.AskNotifications && !r.Irregular && r.Form != resp.Head {
		f.batch.addOwnWith(r, 2, "OFF")
	} else {
		f.batch.addOwn(r.Raw)
	}
}

// handleTransactionEnd gives an EXEC an argument if its entries do not fit. Redis then discards the transaction.
func (f *forwarder) handleTransactionEnd(r *resp.Request, req *request, name *commandName) error {
	refusal, err := f.endTransaction(r, req)
	switch {
	case err != nil:
	case refusal == nil:
		f.handleSpecial(r, req, name)
	default:
		f.intent.note(&f.state, r, name.kind, name.kind)
		f.batch.addOwn([]byte("*2\r\n$4\r\nEXEC\r\n$7\r\nrefused\r\n"))
		req.Detail = refusal
	}
	return err
}

func (f *forwarder) handleXAdd(r *resp.Request, req *request) error {
	if f.intent.mayAwaitDB(&f.state) && len(r.Args) > 1 && f.xadds.policy.needsDB(r.Args[1], f.intent.possibleDBs) {
		if err := f.awaitDB(); err != nil {
			return err
		}
	}
	f.xadds.decide(r, &f.state, &f.intent)
	if f.xadds.policy.refuses {
		if err := f.checkXAdd(r, req); err != nil {
			return err
		}
		if d := &f.xadds.decision; d.Action == rules.Refused && d.Rule.Enforced() {
			f.refuseXAdd(r, req)
			return nil
		}
	}
	req.Kind, req.Tag.XAdds = f.xadds.add(&f.batch, r, &f.state, &f.intent)
	f.xadds.noteXAdd(r, f.intent.likelyDB(&f.state), f.client.Input())
	return nil
}

// awaitDB sends the batch, and waits until the database is known or it is no use waiting.
func (f *forwarder) awaitDB() error {
	if err := f.flush(); err != nil {
		return err
	}
	poll := time.NewTicker(selectPoll)
	defer poll.Stop()
	for stuck := false; ; {
		f.refresh()
		switch {
		case f.life.hungUp.Load():
			return io.ErrClosedPipe
		case f.intent.db(&f.state) != rules.UnknownDB:
			return nil
		case stuck || f.state.Idle || f.state.Tracking != pairing.Tracked:
			f.intent.unawaited = f.intent.lastSelect
			return nil
		}
		select {
		case <-f.paired:
		case <-poll.C:
			// Waiting must not hold up what Redis would not. Nothing is read meanwhile, so a client
			// that has sent more may be unable to finish writing, or may have left. The reply may
			// also be behind others that the client is not reading, or be one that Redis leaves out.
			stuck = f.client.Readable() || f.out.inUse() || f.intent.lastSilencer > 0 || f.tracker.State().UnsureLogin
		case <-f.life.ctx.Done():
			return f.life.ctx.Err()
		}
	}
}

// handleWait asks the lane first if that carried the client's latest write. The lane's
// answer then bounds the one from the client's own connection.
func (f *forwarder) handleWait(r *resp.Request, req *request) error {
	call, ask := f.sender.NoteWait(&f.state, r)
	if !ask {
		f.batch.addOwn(r.Raw)
		return nil
	}
	if err := f.flush(); err != nil { // what came before WAIT must not wait for it
		return err
	}
	if f.intent.inMulti {
		call = call.AtOnce() // there, WAIT does not block
	}
	began := time.Now()
	bounds, err := f.sender.Wait(call, !f.intent.skipsReplies) // a blank line would use up a CLIENT REPLY SKIP
	if err != nil {
		return err
	}
	req.Detail = &pairing.Detail{Bounds: bounds}
	if call.Timeout > 0 && !r.Irregular {
		f.batch.addOwnWith(r, r.Argc-1, lane.FormatTimeout(call.Timeout-time.Since(began)))
	} else {
		f.batch.addOwn(r.Raw)
	}
	return nil
}

// expect adds the request that the bytes just added to the batch begin.
func (f *forwarder) expect(r request) {
	f.intent.sent++
	if list := f.batch.requests; len(list) > 0 && list[len(list)-1].Like(&r) {
		list[len(list)-1].Count++
		return
	}
	r.Count, r.Sent = 1, f.xadds.now
	f.batch.requests = append(f.batch.requests, r)
}

// flush sends the batch, and starts the next.
func (f *forwarder) flush() error {
	f.xadds.flushCounts()
	b := &f.batch
	if len(b.bytes) == 0 {
		return nil
	}
	f.xadds.reportWrites()
	f.groups.flush(f.xadds.now)
	err := f.send(b)
	sock.PutBuffer(b.bytes)
	clear(b.requests)
	*b = batch{requests: sock.Recycle(b.requests)}
	return err
}

// send uses a lane if all of the batch may take one.
func (f *forwarder) send(b *batch) error {
	if f.life.hungUp.Load() {
		return io.ErrClosedPipe
	}
	if !b.ownOnly {
		if n, err := f.sender.Send(&f.state, b.bytes, b.requests); n > 0 {
			f.intent.sent -= uint64(n) // it numbers only the requests on the own connection
			f.laneBatches++
			return err
		}
	}
	f.life.sending.start(f.xadds.now)
	defer f.life.sending.stop()
	if err := f.sender.Await(&f.state); err != nil {
		return err
	}
	ok := f.tracker.Add(b.requests, &f.events)
	countUnseen(f.metrics, &f.events)
	f.events.Reset()
	if !ok {
		f.life.abort(closedUntracked)
		return f.life.ctx.Err()
	}
	f.state.Shareable, f.laneBatches = false, 0
	return f.sender.SendOwn(b.bytes)
}
