package proxy

import (
	"time"

	"weir/internal/metrics"
)

// A request is what the ledger keeps of one command, or of a run of like ones.
type request struct {
	kind    kind
	count   int
	sent    time.Duration    // uptime
	command *metrics.Command // nil until Redis has accepted a command of this name
	account *account         // of an XADD
	detail  *detail
}

// A detail is what only some requests need.
type detail struct {
	name   string   // if command is nil; empty if it cannot become a label
	args   []string // as the kind says
	frames int      // confirmations still due to a subscription command; 0 for "all"
	bounds []int64  // the most that a WAIT or WAITAOF may answer
}

func (r *request) like(other *request) bool {
	return r.kind == other.kind && r.command == other.command && r.account == other.account && r.detail == other.detail
}

// size estimates the memory that r takes.
func (r *request) size() int {
	size := 48
	if r.detail != nil {
		size += 96 + len(r.detail.name)
		for _, arg := range r.detail.args {
			size += 16 + len(arg)
		}
	}
	return size
}

// A kind is what a command means to weir. Most commands mean nothing.
type kind uint8

const (
	plain kind = iota
	blank      // not a command; it has no reply, but uses up a CLIENT REPLY SKIP
	xadd
	xaddIdempotent
	xautoclaim // args: group, consumer, key
	xclaim     // the same
	xreadgroup // args: group, consumer, keys
	wait
	clusterSlots
	clusterShards
	clusterNodes
	quit
	setName          // args: name
	askNotifications // CLIENT MAINT_NOTIFICATIONS, other than OFF

	// The kinds from here on change the connection's state, so their replies must be seen.
	auth  // args: the command's
	hello // args: client name, then AUTH's
	reset
	selectDB // args: number
	multi
	exec
	discard
	watch
	unwatch
	asking
	customize // changes the connection in a way that a lane would not share
	monitor

	// The kinds from here on have no reply of their own, or several.
	replyOn
	replyOff
	replySkip
	syncData  // SYNC or PSYNC
	syncSlots // CLUSTER SYNCSLOTS
	unpairable
	subscribe
	psubscribe
	ssubscribe
	unsubscribe
	punsubscribe
	sunsubscribe
)

func (k kind) changesState() bool  { return k >= auth }
func (k kind) breaksPairing() bool { return k >= replyOn }
func (k kind) listsNodes() bool    { return k >= clusterSlots && k <= clusterNodes }
func (k kind) isPubSub() bool      { return k >= subscribe }
