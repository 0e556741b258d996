package proxy

import (
	"io"
	"math"
	"strconv"
	"time"

	"github.com/tidwall/redcon"

	"weir/resp"
)

// WAIT and WAITAOF cover only the writes of the connection that they run on. If a
// lane carried the client's latest write, the lane is asked first, and its answer
// bounds the one from the client's own connection.
//
// Other clients may need the same lane for the same purpose, so each asks in slices
// until it is satisfied or its time is up, and only one at a time blocks. One must,
// since only that makes Redis ask its replicas. A client that is alone takes longer
// slices: before 7.2 each command moves the offset that the next WAIT is about, so
// a replica that lags by more than a slice never catches up.
const (
	shortWaitSlice = 10 * time.Millisecond
	longWaitSlice  = 250 * time.Millisecond
	waitGrace      = 100 * time.Millisecond // for the last slice's answer to arrive
)

// A waitCall is WAIT or WAITAOF with its arguments.
type waitCall struct {
	name    string
	wanted  []int64       // replicas; for WAITAOF, the local fsync before them
	timeout time.Duration // 0 means none
}

func (f *forwarder) handleWait(r *resp.Request, req request) error {
	f.barred, f.ownOnly = true, true
	call, ok := parseWait(r)
	if !ok || !f.laneHasLatestWrite() {
		f.stageOpaque(r.Raw)
		f.expect(req)
		return nil
	}

	// What came before WAIT must not wait for it, and what comes after must.
	if err := f.flush(); err != nil {
		return err
	}
	f.lane.advance(laneRetired) // freezes the offset that its WAIT is about
	if f.inMulti {
		call = call.atOnce() // there, WAIT does not block
	}
	started := time.Now()
	bounds, err := f.waitOnLane(call)
	if err != nil {
		return err
	}

	req.detail = &detail{bounds: bounds}
	if call.timeout > 0 && !r.Irregular {
		left := []byte(formatTimeout(call.timeout - time.Since(started)))
		f.staged, f.ownOnly = r.AppendSpliced(f.buffer(), r.Argc-1, r.Argc, [][]byte{left}), true
	} else {
		f.stageOpaque(r.Raw)
	}
	f.expect(req)
	return nil
}

// parseWait reports false for a command that Redis will refuse.
func parseWait(r *resp.Request) (call waitCall, ok bool) {
	call.name = "WAIT"
	argc := 3
	if isWord(r.Args[0], "waitaof") {
		call.name, argc = "WAITAOF", 4
	}
	if r.Argc != argc || len(r.Args) != argc {
		return call, false
	}
	for _, arg := range r.Args[1:] {
		n, err := strconv.ParseInt(string(arg), 10, 64)
		if err != nil || strconv.FormatInt(n, 10) != string(arg) {
			return call, false
		}
		call.wanted = append(call.wanted, n)
	}
	millis := call.wanted[argc-2]
	call.wanted = call.wanted[:argc-2]
	if millis < math.MaxInt64/int64(2*time.Millisecond) { // a longer one is as good as none
		call.timeout = time.Duration(millis) * time.Millisecond
	}
	return call, millis >= 0
}

// waitOnLane returns the most that call can truthfully answer for the lane's writes.
func (f *forwarder) waitOnLane(call waitCall) ([]int64, error) {
	if !f.skipsReplies { // a blank line would use up a CLIENT REPLY SKIP
		f.keeper.waiting.Store(true)
		defer f.keeper.waiting.Store(false)
		if err := f.keeper.away(); err != nil {
			return nil, err
		}
	}
	f.lane.waiters.Add(1)
	defer f.lane.waiters.Add(-1)
	bounds := make([]int64, len(call.wanted))
	deadline := time.Now().Add(call.timeout)
	var overdue <-chan time.Time
	if call.timeout > 0 {
		overdue = time.After(call.timeout + waitGrace)
	}
	for slice := shortWaitSlice; ; slice = min(2*slice, longWaitSlice) {
		if call.timeout > 0 {
			slice = min(slice, time.Until(deadline))
		}
		answer, err := f.askLane(call, slice, overdue)
		if err != nil || len(answer) != len(bounds) { // overdue, or an error that the own connection will repeat
			return bounds, err
		}
		bounds = answer
		if call.satisfiedBy(bounds) || call.timeout > 0 && !time.Now().Before(deadline) {
			return bounds, nil
		}
		if f.client.peerHasLeft() {
			return nil, io.EOF // Redis, too, drops a blocked client that stops writing
		}
		if f.lane.waiters.Load() > 1 {
			time.Sleep(shortWaitSlice)
		}
	}
}

// askLane puts call to the lane once, blocking it for no longer than slice.
func (f *forwarder) askLane(call waitCall, slice time.Duration, overdue <-chan time.Time) ([]int64, error) {
	if f.lane.waiters.Load() > 1 {
		slice = min(slice, shortWaitSlice)
	}
	if f.lane.blocked.CompareAndSwap(false, true) {
		defer f.lane.blocked.Store(false)
	} else {
		call = call.atOnce()
	}
	select {
	case answer, open := <-f.lane.ask(call.encode(slice)):
		if !open {
			f.abort(closedLane)
		}
		return answer, f.ctx.Err()
	case <-overdue:
		return nil, nil
	case <-f.ctx.Done():
		return nil, f.ctx.Err()
	}
}

// atOnce returns a call that gives the same numbers without blocking.
func (c waitCall) atOnce() waitCall {
	return waitCall{name: c.name, wanted: make([]int64, len(c.wanted))}
}

func (c waitCall) encode(timeout time.Duration) []byte {
	var args []string
	for _, n := range c.wanted {
		args = append(args, strconv.FormatInt(n, 10))
	}
	return appendCommand(nil, c.name, append(args, formatTimeout(timeout))...)
}

func (c waitCall) satisfiedBy(answer []int64) bool {
	for i, n := range c.wanted {
		if answer[i] < n {
			return false
		}
	}
	return true
}

// formatTimeout never gives 0, which would mean for ever.
func formatTimeout(d time.Duration) string { return strconv.FormatInt(max(1, d.Milliseconds()), 10) }

// lowerWait bounds the i'th number of a reply to WAIT or WAITAOF.
func (r *relay) lowerWait(bounds []int64, i int, t *resp.Token) {
	if n, err := strconv.ParseInt(string(t.Text), 10, 64); err == nil && t.Kind == resp.Integer && i < len(bounds) && n > bounds[i] {
		r.replaceToken(redcon.AppendInt(nil, bounds[i]))
	}
}
