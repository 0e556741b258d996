package proxy

import (
	"time"

	"weir/proxy/internal/pairing"
)

const (
	maxRiderSize = 16 << 10 // a larger XADD gains little from a lane, and holds up others

	// A client goes back to its own connection when it has more than this on a lane.
	maxRiding  = 1024     // commands
	maxWaiting = 64 << 10 // bytes of replies that it has not read

	// See forwardRides.
	steadyRides = 8
	lateClose   = 400 * time.Millisecond
)

// rider is the part of a forwarder that puts XADDs on a lane.
//
// A client changes path only with nothing outstanding on the other, which keeps
// its commands and its replies in order. It stays with a lane for as long as that
// carried its latest write, since only there can WAIT learn that write's fate.
type rider struct {
	lane         *lane
	boardedAs    *pairing.Identity
	rode         bool
	rides        int    // batches in a row
	writesAtRide uint64 // the own connection's, at the last ride
	barred       bool   // it has used WAIT
}

// ride puts the batch on a lane, if the client may use one and one is open.
func (f *forwarder) ride() bool {
	if f.server.lanes == nil || !f.state.Shareable || f.barred ||
		f.riding.Load() > maxRiding || f.out.Unwritten() > maxWaiting {
		return false
	}
	if f.lane != nil && (f.boardedAs != f.state.Identity || f.lane.hasEnded()) {
		// Another try with a stale password would only fill the ACL log.
		if f.laneHasLatestWrite() || f.lane.refused.Load() && f.boardedAs == f.state.Identity {
			return false
		}
		f.leaveLane()
	}
	if f.lane == nil {
		if f.lane, f.boardedAs = f.server.lanes.join(f.session, f.state.Identity), f.state.Identity; f.lane == nil {
			return false
		}
	}
	n := f.lane.submit(f.session, f.staged, f.requests)
	if n == 0 {
		return false
	}
	f.sequence -= uint64(n)
	f.rode, f.rides, f.writesAtRide = true, f.rides+1, f.state.Writes
	return true
}

func (f *forwarder) laneHasLatestWrite() bool { return f.rode && f.state.Writes == f.writesAtRide }

// awaitLane waits until the lane has delivered all of the client's replies, which
// takes Redis alone. It returns false if the session was aborted.
func (f *forwarder) awaitLane() bool {
	for f.riding.Load() > 0 {
		select {
		case <-f.landed:
		case <-f.ctx.Done():
			return false
		}
	}
	return f.ctx.Err() == nil
}

// leaveLaneIfDone lets go of a lane that the client will not ride again.
func (f *forwarder) leaveLaneIfDone() {
	if f.lane != nil && f.barred && !f.laneHasLatestWrite() {
		f.leaveLane()
	}
}

func (f *forwarder) leaveLane() {
	if f.lane != nil {
		f.server.lanes.leave(f.lane)
	}
	f.lane, f.rode = nil, false
}
