package proxy

import (
	"slices"
	"time"

	"weir/internal/upstream"
)

// A round is one WAIT or WAITAOF on a retired lane. No write follows on such a lane, so
// all of its clients have the same question, and share the answer.
//
// A round asks for at most one replica beyond those known. So it ends as soon as there
// is news, and a client that wants many does not hold up one that wants few.
type round struct {
	done chan struct{} // closed once the fields below are set

	answer    []int64 // the integers in the reply; none for an error
	abandoned bool    // the lane closed first
}

// roundLimit returns how long a client's next round may block, after it has had so many.
// Short rounds keep a newcomer waiting least. But before Redis 7.2 every WAIT moves the offset
// that the next is about, so a replica that lags by more than a round would never catch up.
// No capability shows that, and a wrong guess from the version can only lower an answer.
func roundLimit(server upstream.Status, rounds int) time.Duration {
	if server.AtLeast(7, 2) {
		return 20 * time.Millisecond
	}
	return 250 * time.Millisecond << min(rounds, 2)
}

// ask joins the round that is under way for call's command, or else starts one.
func (l *lane) ask(call waitCall, known []int64, limit time.Duration) (r *round, joined bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r = l.rounds[call.name]; r != nil && !r.ended() {
		return r, true
	}
	r = &round{done: make(chan struct{})}
	if l.is(laneClosed) {
		r.abandon()
		return r, false
	}
	step, replicas := waitCall{name: call.name, wanted: slices.Clone(call.wanted)}, len(known)-1
	step.wanted[replicas] = min(step.wanted[replicas], known[replicas]+1)
	l.rounds[call.name] = r
	l.tickets = append(l.tickets, ticket{request: request{Count: 1}, round: r})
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
