package pairing

import (
	"fmt"
	"strconv"

	"weir/resp"
)

const (
	maxEvents = 16 // Scan returns early with this many, so that they take little memory

	// The largest replies that are held back for an edit.
	maxAnnotated = 1 << 20  // a larger one passes without its annotation
	maxHeld      = 16 << 20 // past this, pairing is given up
)

// A Reader pairs a connection's replies with its [Tracker]. One goroutine uses it.
type Reader[T comparable] struct {
	tracker   *Tracker[T]
	annotates func(key string, db int) bool
	scanner   resp.Scanner
	token     resp.Token
	complete  uint64 // see [Progress.Answered]

	owesRefusal bool // a RefusedInMulti has been queued, and its reply dropped

	// Offsets in the input.
	scanned int
	passed  int // what lies before has been passed on, and cannot be edited
	held    int // where the reply that is held back for an edit starts; NoEdit if there is none

	// What the scanner is inside of; see pair.
	inExec bool
	reply  openReply[T]
	claims claimsReader // if the reply is to a read or a claim
	push   openPush
}

// An openReply is the progress through a reply of more than one token.
type openReply[T comparable] struct {
	open     bool
	request  Request[T]
	depth    int // of the reply itself: 1 inside EXEC
	elements int // its own elements so far
}

// An openPush is the progress through a push, or an array that stands for one in RESP2.
// Its first element tells whether it answers a request, and whether it must be dropped.
type openPush struct {
	open     bool
	elements int
	confirms Kind // Plain if it confirms no subscription command
}

// Progress says what the caller of [Reader.Scan] does after it has acted on the events.
type Progress struct {
	More     bool // scan the same input again; no other field counts yet
	Pass     int  // pass the input on up to here
	Drop     int  // then drop this much of it
	MidReply bool // what has come ends inside a reply, so nothing else may be written to the client
	Done     bool // no reply is left to wait for
	Broken   bool // that is because replies need edits, and can no longer be paired
	Blind    bool // no further reply will be paired

	Answered uint64 // so many requests have had their whole replies; one that is queued has its reply with EXEC
}

// NewReader returns t's one Reader. annotates says whether a RESP3 reply to XAUTOCLAIM on a
// key is to be held back for an annotation. It runs under t's lock, and must not wait.
func NewReader[T comparable](t *Tracker[T], annotates func(key string, db int) bool) *Reader[T] {
	return &Reader[T]{tracker: t, annotates: annotates, held: NoEdit}
}

// Scan pairs what is new in input, of which the caller has passed on so many bytes.
// With findGap it stops at the first point between two replies, and reports a [Gap].
func (r *Reader[T]) Scan(input []byte, passed int, findGap bool, events *Events[T]) Progress {
	t := r.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events, r.passed = events, passed

	safe := r.scanned // what lies before needs no further edit
	for t.Tracking == Tracked {
		if r.startsSync(input[r.scanned:]) {
			t.stop(Piped)
			break
		}
		between := r.scanner.Between()
		if between && !t.inMulti {
			r.complete = t.answered
		}
		atGap := findGap && between && passed <= r.scanned
		if atGap {
			r.emit(Event[T]{Type: Gap, From: r.scanned})
		}
		if atGap || max(len(events.Replies), len(events.Deliveries)) >= maxEvents {
			t.midReply = true
			return Progress{More: true}
		}
		safe = r.scanned
		n, err := r.scanner.Next(&r.token, input[r.scanned:])
		r.scanned += n
		if err != nil {
			t.lose()
		}
		if r.token.Kind == resp.None {
			break
		}
		r.pair(&r.token)
	}
	return r.finish(len(input), safe)
}

// finish decides how much of the input may be passed on, and moves the offsets past what is dropped.
func (r *Reader[T]) finish(size, safe int) Progress {
	t := r.tracker
	switch {
	case r.held == NoEdit:
	case r.reply.request.Kind == XAutoClaim && size-r.held > maxAnnotated:
		r.held = NoEdit // it goes without its annotation
	case size-r.held > maxHeld:
		t.lose()
	}
	t.midReply = t.Tracking == Tracked && (!r.scanner.Between() || r.scanned < size)

	p := Progress{Pass: size, MidReply: t.midReply, Done: t.broken() || t.sealed && t.idle(), Broken: t.broken()}
	p.Blind, p.Answered = t.Tracking != Tracked, r.complete
	switch {
	case t.Tracking != Tracked && !p.Broken:
		r.scanned, r.held = size, NoEdit
	case r.held != NoEdit:
		p.Pass = r.held
	case p.Broken:
		p.Pass = safe
	case t.editable:
		p.Pass = r.scanned
	}
	p.Pass = max(p.Pass, r.passed)
	p.Drop = min(p.Pass, r.scanned)
	r.scanned -= p.Drop
	if r.held != NoEdit {
		r.held -= p.Drop
	}
	return p
}

// startsSync reports whether input begins Redis's consent to replicate. What follows is not RESP.
func (r *Reader[T]) startsSync(input []byte) bool {
	t := r.tracker
	return (t.nextIs(syncData) || t.nextIs(SyncSlots)) && !t.inMulti && !t.subscribed() &&
		r.scanner.Between() && len(input) > 0 && input[0] != '-' && input[0] != '>'
}

// emit reports an event that ends where the scanner is.
func (r *Reader[T]) emit(e Event[T]) {
	e.To, e.DB = r.scanned, r.tracker.DB
	r.tracker.events.Replies = append(r.tracker.events.Replies, e)
}

// tokenStart returns the offset of the token just scanned; NoEdit if a part of it has been passed on.
func (r *Reader[T]) tokenStart() int {
	if start := r.scanned - r.token.Size; start >= r.passed {
		return start
	}
	return NoEdit
}

// emitToken reports an event about the token just scanned, which can be edited if it is all there.
func (r *Reader[T]) emitToken(e Event[T]) {
	e.From = r.tokenStart()
	if r.token.Open {
		e.From = NoEdit
	}
	r.emit(e)
}

// pair takes the next token.
func (r *Reader[T]) pair(token *resp.Token) {
	switch t := r.tracker; {
	case r.reply.open:
		r.continueReply(token)
	case r.push.open:
		r.continuePush(token)
	case r.inExec && token.Kind == resp.End:
		r.inExec = false
		t.endTransaction()
	case r.inExec && t.queued.len() == 0: // a wrongly paired reply has ended the transaction
		t.lose()
	case r.inExec:
		r.beginReply(t.take(&t.queued), token)
	case token.Kind == resp.Push:
		r.push, r.held = openPush{open: true}, r.tokenStart() // until its first element shows that it may pass
	case token.Kind == resp.Array && t.Protocol == 2 && t.subscribed():
		r.push = openPush{open: true}
	case t.monitoring && token.Kind == resp.Status && len(token.Text) > 0 && token.Text[0]-'0' <= 9:
		r.beginReply(Request[T]{}, token) // a monitored command, which starts with its time
	default:
		r.beginAnswer(token)
	}
}

// beginAnswer takes the first token of a reply that some request has asked for.
func (r *Reader[T]) beginAnswer(token *resp.Token) {
	t := r.tracker
	if t.released && !token.Open && (isStatus(token, "OK") || token.Kind == resp.Error && ErrorCode(token.Text) == "UNBLOCKED") {
		r.emitToken(Event[T]{Type: Replace})
		return
	}
	switch due := t.due(token); {
	case due == nil && token.Kind == resp.Error && t.Tracking == Tracked:
		r.beginReply(Request[T]{}, token) // Redis may speak first, to turn a client away
		return
	case due == nil:
		t.lose()
		return
	case due.Kind.isPubSub() && token.Kind == resp.Array:
		r.push = openPush{open: true}
		return
	}

	req := t.answer(token.Kind != resp.Error)
	t.checkStep(&req, token)
	switch {
	case t.Tracking != Tracked:
	case t.inMulti && isStatus(token, "QUEUED"):
		if req.Kind == RefusedInMulti {
			r.owesRefusal = true
			r.emitToken(Event[T]{Type: Replace})
		}
		t.push(&t.queued, &req)
		t.changeQueued = t.changeQueued || req.Kind.changesState()
		if req.Kind.breaksPairing() || t.size > maxSize {
			t.lose()
		}
		t.settle()
	case req.Kind == Exec && t.inMulti && token.Kind == resp.Array:
		var queued int64
		for _, q := range t.queued.all() {
			queued += int64(q.Count)
		}
		r.inExec = true
		if token.Len != queued {
			t.lose()
		}
	default:
		r.beginReply(req, token)
	}
}

// beginReply takes the first token of the reply to req, which is zero if there is no request.
func (r *Reader[T]) beginReply(req Request[T], token *resp.Token) {
	t := r.tracker
	if token.Kind == resp.Error {
		edited := false
		if req.standsIn() {
			edited = r.editRefusal(&req, token)
		}
		if !edited {
			r.emitToken(Event[T]{Type: Failed, Request: req, Text: token.Text})
		}
		t.dirty = t.inMulti
		t.applyFailure(req.Kind, req.Detail)
		if req.Kind == Exec && t.inMulti {
			t.endTransaction()
		}
	} else if req.Count > 0 {
		r.succeeded(&req, token)
	}
	t.settle()
	if !token.Open {
		return
	}

	r.reply = openReply[T]{open: true, request: req, depth: token.Depth}
	switch {
	case token.Kind == resp.Error:
	case req.Kind.reads():
		r.claims.begin(req.Kind, req.Detail.Read, token)
		if req.Kind == XAutoClaim && t.Protocol == 3 && !r.inExec && r.annotates(r.claims.Key, t.DB) {
			r.held = r.tokenStart()
		}
		return
	case req.Kind == Removal, req.Kind == Wait && req.Detail != nil:
		return
	case req.Kind.listsNodes() && t.cluster:
		r.held = r.tokenStart()
	}
	r.scanner.Skip()
}

func (r *Reader[T]) succeeded(req *Request[T], token *resp.Token) {
	t := r.tracker
	switch k := req.Kind; {
	case k.Wrote(token):
		r.noteWrite()
	case k == Wait && req.Detail != nil:
		r.lowerWait(req.Detail.Bounds, 0, token)
	case k == AskNotifications:
		r.emitToken(Event[T]{Type: NotificationsOff})
	case k.listsNodes() && t.cluster && !token.Open:
		r.emitToken(Event[T]{Type: NodeList, Request: *req})
	case k == Exec, k == Discard, k == Reset:
		t.endTransaction()
	}
	if known := t.apply(req.Kind, req.Detail, token); !known {
		t.lose()
	}
}

func (r *Reader[T]) noteWrite() {
	r.tracker.Writes++
	if r.tracker.Writes == 1 {
		r.emit(Event[T]{Type: FirstWrite})
	}
}

func (r *Reader[T]) continueReply(token *resp.Token) {
	reply := &r.reply
	if token.Kind == resp.End && token.Depth == reply.depth {
		r.endReply()
		return
	}
	if token.Kind != resp.End && token.Depth == reply.depth+1 {
		reply.elements++
	}
	switch k := reply.request.Kind; {
	case k == XReadGroup && token.Kind == resp.End && token.Depth == r.claims.entryDepth-1:
		r.endClaims(NoEdit)
	case k.reads():
		r.claims.take(&r.scanner, reply.elements, token)
	case k.Wrote(token):
		r.noteWrite()
	case k == Wait && token.Kind != resp.End:
		r.lowerWait(reply.request.Detail.Bounds, reply.elements-1, token)
	}
}

func (r *Reader[T]) endReply() {
	switch req := r.reply.request; {
	case req.Kind.reads() && r.claims.open:
		if r.scanned-r.held > maxAnnotated {
			r.held = NoEdit
		}
		r.endClaims(r.held)
	case r.held != NoEdit:
		r.emit(Event[T]{Type: NodeList, Request: req, From: r.held})
	}
	r.reply, r.claims, r.held = openReply[T]{}, claimsReader{}, NoEdit
}

// endClaims reports on the stream whose entries have ended. An annotation goes in at from.
func (r *Reader[T]) endClaims(from int) {
	c, events := &r.claims, r.tracker.events
	events.Deliveries = append(events.Deliveries, c.end(r.tracker.DB))
	if c.kind == XAutoClaim || c.Nils > 0 {
		r.emit(Event[T]{Type: Claimed, Request: r.reply.request, Claims: new(c.Claims), From: from})
	}
}

// lowerWait bounds the i'th number of a reply to WAIT or WAITAOF.
func (r *Reader[T]) lowerWait(bounds []int64, i int, token *resp.Token) {
	if n, err := strconv.ParseInt(string(token.Text), 10, 64); err == nil && token.Kind == resp.Integer && i < len(bounds) && n > bounds[i] {
		r.emitToken(Event[T]{Type: Replace, Text: fmt.Appendf(nil, ":%d\r\n", bounds[i])})
	}
}

func (r *Reader[T]) continuePush(token *resp.Token) {
	p, t := &r.push, r.tracker
	if token.Kind == resp.End {
		p.open = token.Depth > 0
		if !p.open && r.held != NoEdit {
			if p.elements > 0 {
				r.emit(Event[T]{Type: Replace, From: r.held})
			}
			r.held = NoEdit
		}
		return
	}
	// These two maintenance notifications name an address, which would take the client around weir.
	if p.elements == 0 && !IsWord(token.Text, "moving", "smigrated") {
		r.held = NoEdit
	}
	if token.Open {
		r.scanner.Skip()
	}
	p.elements++
	switch {
	case p.elements == 1 && string(token.Text) == "pong" && t.Protocol == 2:
		if due := t.due(token); due == nil {
			t.lose()
		} else {
			t.answer(true)
		}
	case p.elements == 1 && KindOf(token.Text).isPubSub():
		p.confirms = KindOf(token.Text)
	case p.elements == 3 && p.confirms != Plain:
		r.confirmed(p.confirms, token)
	}
}

// confirmed pairs the confirmation of a subscription command with its request. token is its count.
func (r *Reader[T]) confirmed(k Kind, token *resp.Token) {
	t := r.tracker
	count, _ := strconv.ParseInt(string(token.Text), 10, 64)
	left := t.confirm(k, count)
	if k == sunsubscribe && !t.nextIs(k) {
		return // Redis sends one unasked when a slot moves
	}
	switch due := t.due(token); {
	case due == nil || due.Kind != k:
		t.lose()
	case due.Detail.frames == 1 || due.Detail.frames == 0 && left == 0:
		t.answer(true)
		t.settle()
	case due.Detail.frames > 1:
		due.Detail.frames--
	}
}
