package lane

import (
	"sync"
	"sync/atomic"
	"time"

	"weir/proxy/internal/sock"
)

// keepAliveEvery is within the shortest timeout that Redis can have, a second.
const keepAliveEvery = 700 * time.Millisecond

// blankLine resets Redis's idle timer. It is no command and has no reply.
var blankLine = []byte("\r\n")

// An ownWriter writes a client's commands to its own connection. While the client is busy
// on a lane, or kept waiting by one, it adds blank lines, so that Redis's timeout
// does not take the client for idle. The connection is then between commands.
type ownWriter struct {
	conn     *sock.Conn
	inFlight *atomic.Int64 // the client's
	usedLane atomic.Bool   // since the last tick or write
	waiting  atomic.Bool   // for a lane's answer to WAIT

	mu    sync.Mutex
	timer *time.Timer // nil while no blank line is due
}

func (w *ownWriter) write(p []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.usedLane.Store(false)
	return w.conn.Send(p)
}

// keepAlive starts the blank lines, or keeps them going: the client has just used a lane.
func (w *ownWriter) keepAlive() error {
	if w.usedLane.Load() {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.usedLane.Store(true)
		return nil
	}
	w.timer = time.AfterFunc(keepAliveEvery, w.tick)
	return w.conn.Send(blankLine)
}

func (w *ownWriter) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	busy := w.usedLane.Swap(false) || w.waiting.Load() || w.inFlight.Load() > 0
	if busy {
		busy = w.conn.Send(blankLine) == nil
	}
	if busy {
		w.timer.Reset(keepAliveEvery)
	} else {
		w.timer = nil
	}
}
