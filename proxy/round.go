package proxy

import "time"

// A round is one WAIT or WAITAOF on a retired lane. No write follows on such a lane, so
// all of its clients have the same question, and share the answer.
//
// A round asks for no more than one acknowledgement beyond those known. So it ends as
// soon as there is news, and a client that wants many does not hold up one that wants few.
type round struct {
	known []int64       // the answer before this one
	done  chan struct{} // closed once the fields below are set

	answer    []int64 // the integers in the reply; none for an error
	abandoned bool    // the lane closed first
}

// roundLimit returns how long a client's next round may block, after it has had so many.
func roundLimit(command string, rounds int) time.Duration {
	if command == "WAITAOF" {
		return 20 * time.Millisecond // it needs news of both its numbers to end sooner
	}
	// Before Redis 7.2, which brought WAITAOF, every WAIT moves the offset that the next
	// is about. A replica that lags by more than a round would never catch up.
	return 250 * time.Millisecond << min(rounds, 4)
}

// ask joins the round that is under way for call's command, or else starts one.
func (l *lane) ask(call waitCall, known []int64, limit time.Duration) (r *round, joined bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r = l.rounds[call.name]; r != nil && !r.ended() {
		return r, true
	}
	r = &round{known: known, done: make(chan struct{})}
	if l.is(laneClosed) {
		r.abandon()
		return r, false
	}
	step := call.atOnce()
	for i := range step.wanted {
		step.wanted[i] = min(call.wanted[i], known[i]+1)
	}
	l.rounds[call.name] = r
	l.tickets = append(l.tickets, ticket{request: request{count: 1}, round: r})
	l.enqueue(step.encode(limit))
	return r, false
}

func (r *round) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *round) abandon() {
	r.abandoned = true
	close(r.done)
}
