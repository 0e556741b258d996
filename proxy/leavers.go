package proxy

import (
	"sync/atomic"
	"time"

	"weir/proxy/internal/sock"
)

// A client that has closed looks like one that has only stopped writing, and still wants its replies.
// So while Redis says nothing, such a client first loses its slot, and much later its connection.
const (
	vacateAfter = time.Second
	leaverPoll  = 500 * time.Millisecond
)

// abandonAfter is the longer of the two silences. Tests change it.
var abandonAfter = 10 * time.Second

// watchLeavers finds the clients that have left while their sessions wait for Redis, until the server stops.
func (s *Server) watchLeavers() {
	ticker := time.NewTicker(leaverPoll)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.ctx.Done():
			return
		}
		now := uptime()
		for _, stalled := range s.sessionsWhere(func(c *session) bool { return c.silence(now) >= vacateAfter }) {
			if !sock.PeerHasLeft(stalled.conn) {
				continue
			}
			stalled.vacate()
			if stalled.silence(now) >= abandonAfter {
				stalled.abort(closedByClient)
			}
		}
	}
}

// A stopwatch says since when a goroutine has been waiting.
type stopwatch struct{ since atomic.Int64 } // uptime; 0 while it is not

func (w *stopwatch) start(now time.Duration) { w.since.Store(int64(now)) }
func (w *stopwatch) stop()                   { w.since.Store(0) }

func (w *stopwatch) elapsed(now time.Duration) time.Duration {
	if since := w.since.Load(); since > 0 {
		return now - time.Duration(since)
	}
	return 0
}
