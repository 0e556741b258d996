package proxy

import (
	"io"
	"math"
	"strconv"
	"time"

	"weir/proxy/internal/pairing"
	"weir/resp"
)

// WAIT and WAITAOF cover only the writes of the connection that they run on. If a
// lane carried the client's latest write, the lane is asked first, and its answer
// bounds the one from the client's own connection.
const (
	waitGrace = 100 * time.Millisecond // for the last answer to arrive
	leftPoll  = 250 * time.Millisecond // between looks at whether the client is still there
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
	f.lane.advance(laneRetired) // a WAIT there would hold up other clients' XADDs
	if f.inMulti {
		call = call.atOnce() // there, WAIT does not block
	}
	started := time.Now()
	bounds, err := f.waitOnLane(call)
	if err != nil {
		return err
	}

	req.Detail = &pairing.Detail{Bounds: bounds}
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
	if pairing.IsWord(r.Args[0], "waitaof") {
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
	if millis > math.MaxInt64-time.Now().UnixMilli() {
		return call.atOnce(), true // newer servers refuse it, so it must not be waited for
	}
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
	deadline := time.Now().Add(call.timeout)
	var overdue <-chan time.Time
	if call.timeout > 0 {
		overdue = time.After(call.timeout + waitGrace)
	}
	poll := time.NewTicker(leftPoll)
	defer poll.Stop()

	// Only an answer that has just come may be returned: a replica can leave at any time.
	none := make([]int64, len(call.wanted))
	for known, rounds := none, 0; ; rounds++ {
		limit := roundLimit(f.node.Status(), rounds)
		if call.timeout > 0 {
			limit = min(limit, time.Until(deadline))
		}
		r, joined := f.lane.ask(call, known, limit)
		if ended, err := f.awaitRound(r, overdue, poll.C); !ended {
			return none, err
		}
		failed := len(r.answer) != len(none)
		switch {
		case failed && !joined:
			return none, nil // the own connection will repeat the error
		case failed:
		case call.satisfiedBy(r.answer), call.timeout > 0 && !time.Now().Before(deadline):
			return r.answer, nil
		default:
			known = r.answer
		}
	}
}

// awaitRound reports whether r ended before the client's time, or its session.
func (f *forwarder) awaitRound(r *round, overdue, poll <-chan time.Time) (ended bool, err error) {
	for {
		select {
		case <-r.done:
			if r.abandoned {
				f.abort(closedLane)
			}
			return !r.abandoned, f.ctx.Err()
		case <-poll:
			if f.client.PeerHasLeft() {
				return false, io.EOF // Redis, too, drops a blocked client that stops writing
			}
		case <-overdue:
			return false, nil
		case <-f.ctx.Done():
			return false, f.ctx.Err()
		}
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
