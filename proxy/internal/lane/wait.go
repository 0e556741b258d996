package lane

import (
	"math"
	"strconv"
	"time"

	"weir/internal/upstream"
	"weir/proxy/internal/pairing"
	"weir/resp"
)

// A Wait is WAIT or WAITAOF with its arguments.
type Wait struct {
	Timeout time.Duration // 0 means none
	name    string
	wanted  []int64 // replicas; for WAITAOF, the local fsync before them
}

// parseWait reports false for a command that Redis will refuse.
func parseWait(r *resp.Request) (call Wait, ok bool) {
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
		return call.AtOnce(), true // newer servers refuse it, so it must not be waited for
	}
	if millis < math.MaxInt64/int64(2*time.Millisecond) { // a longer one is as good as none
		call.Timeout = time.Duration(millis) * time.Millisecond
	}
	return call, millis >= 0
}

// AtOnce returns a call that gives the same numbers without blocking.
func (c Wait) AtOnce() Wait {
	return Wait{name: c.name, wanted: make([]int64, len(c.wanted))}
}

func (c Wait) encode(timeout time.Duration) []byte {
	var args []string
	for _, n := range c.wanted {
		args = append(args, strconv.FormatInt(n, 10))
	}
	return appendCommand(nil, c.name, append(args, FormatTimeout(timeout))...)
}

func (c Wait) satisfiedBy(answer []int64) bool {
	for i, n := range c.wanted {
		if answer[i] < n {
			return false
		}
	}
	return true
}

// FormatTimeout never gives 0, which would mean for ever.
func FormatTimeout(d time.Duration) string { return strconv.FormatInt(max(1, d.Milliseconds()), 10) }

// A waitQuery is one WAIT or WAITAOF on a sealed lane. No write follows on such a lane, so
// all of its clients have the same question, and share the answer.
//
// A query asks for at most one replica beyond those known. So it ends as soon as there
// is news, and a client that wants many does not hold up one that wants few.
type waitQuery struct {
	done chan struct{} // closed once the fields below are set

	answer    []int64 // the integers in the reply; none for an error
	abandoned bool    // the lane closed first
}

// waitsOnlyForWrites reports whether WAIT is about its connection's last write. Before Redis 7.2 it is about
// all that the server had written by the connection's last command, whatever that was.
// No capability shows that, and a wrong guess from the version can only lower an answer.
func waitsOnlyForWrites(server upstream.Status) bool { return server.AtLeast(7, 2) }

// queryLimit returns how long a client's next query may block, after it has had so many.
// Short queries keep a newcomer waiting least. But where every WAIT moves the offset that
// the next is about, a replica that lags by more than a query would never catch up.
func queryLimit(server upstream.Status, queries int) time.Duration {
	if waitsOnlyForWrites(server) {
		return 20 * time.Millisecond
	}
	return 250 * time.Millisecond << min(queries, 2)
}

func (q *waitQuery) ended() bool {
	select {
	case <-q.done:
		return true
	default:
		return false
	}
}

func (q *waitQuery) abandon() {
	q.abandoned = true
	close(q.done)
}

// A history places a sealed lane's writes in time, by the pool's clock.
type history struct {
	wroteAfter  time.Duration // one was sent at this time; 0 if there may be none
	wroteBefore time.Duration // all had their replies by then; 0 if there is none
}
