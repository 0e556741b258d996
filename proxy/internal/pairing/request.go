package pairing

import (
	"time"

	"weir/resp"
)

// A Request is what is kept of one command, or of a run of like ones, until its reply.
type Request[T comparable] struct {
	Kind   Kind
	Count  int
	Sent   time.Duration // by the caller's clock
	Tag    T             // the caller's own; it comes back in events
	Detail *Detail
}

// A Detail is what only some requests need.
type Detail struct {
	Name   string   // the command's, if the caller needs it back
	Args   []string // as the kind says
	Read   *Read    // of a read or a claim
	Bounds []int64  // the most that a WAIT or WAITAOF may answer
	frames int      // confirmations still due to a subscription command; 0 for "all"

	refusal *refusal // see NewRefusal
}

// Like reports whether two requests can share one entry.
func (r *Request[T]) Like(other *Request[T]) bool {
	return r.Kind == other.Kind && r.Tag == other.Tag && r.Detail == other.Detail
}

// size estimates the memory that r takes.
func (r *Request[T]) size() int {
	size := 48
	if r.Detail != nil {
		size += 96 + len(r.Detail.Name)
		for _, arg := range r.Detail.Args {
			size += 16 + len(arg)
		}
		size += r.Detail.Read.size()
	}
	return size
}

// A Kind is what a command means to weir.
type Kind uint8

// The kinds. Most commands are Plain, and mean nothing.
const (
	Plain Kind = iota
	Blank      // not a command; it has no reply, but uses up a CLIENT REPLY SKIP
	XAdd
	XAddIdempotent
	Removal // XACK, XDEL or XACKDEL
	XLen
	XAutoClaim
	xclaim
	XReadGroup
	xread
	pop // one that can block, such as BLPOP
	Wait
	ClusterSlots
	ClusterShards
	ClusterNodes
	Quit
	setName          // Args: name
	AskNotifications // CLIENT MAINT_NOTIFICATIONS, other than OFF

	// These stand in for a refused XADD; see NewRefusal.
	Refused
	RefusedInMulti // if it is queued, the client gets the reply to the Abort that follows in the place of its own
	Abort

	// The kinds from here on change the connection's state, so their replies must be seen.
	auth  // Args: the command's
	hello // Args: client name, then AUTH's
	Reset
	Select // Args: number
	Multi
	Exec
	Discard
	Watch
	Unwatch
	asking
	readOnly
	customize // changes the connection in a way that a lane would not share
	monitor

	// The kinds from here on have no reply of their own, or several.
	ReplyOn
	ReplyOff
	ReplySkip
	syncData  // SYNC or PSYNC
	SyncSlots // CLUSTER SYNCSLOTS
	Unpairable
	subscribe
	psubscribe
	ssubscribe
	unsubscribe
	punsubscribe
	sunsubscribe
)

// LogsIn reports whether a command of this kind can change the login.
func (k Kind) LogsIn() bool { return k == auth || k == hello || k == Reset }

// Wrote reports whether t, a token of the reply to a command of this kind, proves that the command has changed data.
func (k Kind) Wrote(t *resp.Token) bool {
	return k == XAdd && t.Kind == resp.Bulk || k == Removal && t.Kind == resp.Integer && len(t.Text) > 0 && t.Text[0] > '0'
}

// neverBlocks reports whether a command of this kind is known to have one reply, and never to block.
func (k Kind) neverBlocks() bool { return k >= XAdd && k <= xclaim || k >= auth && k <= readOnly }

func (k Kind) changesState() bool  { return k >= auth }
func (k Kind) breaksPairing() bool { return k >= ReplyOn }
func (k Kind) reads() bool         { return k >= XAutoClaim && k <= XReadGroup }
func (k Kind) listsNodes() bool    { return k >= ClusterSlots && k <= ClusterNodes }
func (k Kind) isPubSub() bool      { return k >= subscribe }
