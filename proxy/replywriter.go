package proxy

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"weir/proxy/internal/sock"
)

// A replyWriter puts the replies from a client's own connection and from its lane in
// one order: that of the calls to acquire and Offer. Once a write has failed it
// discards them, so that the requests of a client that has gone still get through.
//
// A lane's reader must not wait. So what the socket does not take at once, and any redirect, whose
// node weir may have yet to find, goes to a backlog that a goroutine of this client edits and writes.
type replyWriter struct {
	client *sock.Conn
	bytes  prometheus.Counter
	finish func()              // release, bound once: a TLS client needs it for every offer
	edit   func([]byte) []byte // for offered replies that need it; it may wait
	failed bool                // belongs to whoever may write

	mu        sync.Mutex
	free      sync.Cond
	held      bool
	backlog   []byte // offered while held
	needsEdit bool   // of backlog
	unwritten atomic.Int64
}

func (w *replyWriter) init(client *sock.Conn, bytes prometheus.Counter, edit func([]byte) []byte) {
	w.client, w.bytes, w.edit, w.finish, w.free.L = client, bytes, edit, w.release, &w.mu
}

// acquire waits until all earlier replies are written, and allows calls to write.
func (w *replyWriter) acquire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.held {
		w.free.Wait()
	}
	w.held = true
}

// inUse reports whether replies are on their way to the client, or held up by it.
func (w *replyWriter) inUse() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.held
}

// Unwritten returns how many bytes have been offered and not yet written.
func (w *replyWriter) Unwritten() int64 { return w.unwritten.Load() }

func (w *replyWriter) write(p []byte) {
	if len(p) > 0 && !w.failed {
		w.bytes.Add(float64(len(p)))
		w.failed = w.client.Send(p) != nil
	}
}

// takeOffered hands the holder what was offered meanwhile, for it to write. It may wait for an edit.
func (w *replyWriter) takeOffered() []byte {
	w.mu.Lock()
	p, needsEdit := w.backlog, w.needsEdit
	w.backlog, w.needsEdit = nil, false
	w.mu.Unlock()
	w.unwritten.Add(-int64(len(p)))
	if needsEdit {
		return w.edit(p)
	}
	return p
}

// release writes what was offered meanwhile, and lets the next writer in.
func (w *replyWriter) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.backlog) > 0 {
		p, needsEdit := w.backlog, w.needsEdit
		w.backlog, w.needsEdit = nil, false
		w.mu.Unlock()
		if needsEdit {
			w.write(w.edit(p))
		} else {
			w.write(p)
		}
		w.unwritten.Add(-int64(len(p)))
		w.mu.Lock()
		if w.backlog == nil {
			w.backlog = sock.Recycle(p)
		}
	}
	w.held = false
	w.free.Signal()
}

// Offer delivers p without ever waiting, for the client or for an edit.
func (w *replyWriter) Offer(p []byte, needsEdit bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.held {
		if w.failed {
			return
		}
		if !needsEdit {
			rest, err := w.client.TrySend(p)
			w.bytes.Add(float64(len(p) - len(rest)))
			p, w.failed = rest, err != nil
			if w.failed || len(p) == 0 {
				return
			}
		}
		w.held = true
		go w.finish()
	}
	w.backlog, w.needsEdit = append(w.backlog, p...), w.needsEdit || needsEdit
	w.unwritten.Add(int64(len(p)))
}
