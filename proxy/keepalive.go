package proxy

import (
	"sync"
	"sync/atomic"
	"time"
)

// keepAliveEvery is within the shortest timeout that Redis can have, a second.
const keepAliveEvery = 700 * time.Millisecond

// blankLine resets Redis's idle timer. It is no command and has no reply.
var blankLine = []byte("\r\n")

// A keeper makes all writes to a client's own connection. While the client is busy
// on a lane, or kept waiting by one, it adds blank lines, so that Redis's timeout
// does not take the client for idle. The connection is then between commands.
type keeper struct {
	session *session
	rode    atomic.Bool // since the last tick or write
	waiting atomic.Bool // for a lane's answer to WAIT

	mu    sync.Mutex
	timer *time.Timer // nil while the client is not away
}

func (k *keeper) write(p []byte) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.rode.Store(false)
	return k.session.own.Send(p)
}

// away notes that the client has just used a lane.
func (k *keeper) away() error {
	if k.rode.Load() {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		k.rode.Store(true)
		return nil
	}
	k.timer = time.AfterFunc(keepAliveEvery, k.tick)
	return k.session.own.Send(blankLine)
}

func (k *keeper) tick() {
	k.mu.Lock()
	defer k.mu.Unlock()
	away := k.rode.Swap(false) || k.waiting.Load() || k.session.riding.Load() > 0
	if away && k.session.own.Send(blankLine) == nil {
		k.timer.Reset(keepAliveEvery)
	} else {
		k.timer = nil
	}
}
