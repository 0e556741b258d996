package proxy

import (
	"sync"
	"sync/atomic"

	"weir/proxy/internal/sock"

	"github.com/prometheus/client_golang/prometheus"
)

// An outlet puts the replies from a client's own connection and from its lane in
// one order: that of the calls to acquire and offer. Once a write has failed it
// discards them, so that the requests of a client that has gone still get through.
type outlet struct {
	client *sock.Conn
	bytes  prometheus.Counter
	drain  func()              // release, bound once: a TLS client needs it for every offer
	edit   func([]byte) []byte // for offered replies that need it; it may wait
	failed bool                // belongs to whoever may write

	mu        sync.Mutex
	free      sync.Cond
	held      bool
	backlog   []byte       // offered while held
	needsEdit bool         // of backlog
	waiting   atomic.Int64 // offered and not yet written
}

func (o *outlet) init(client *sock.Conn, bytes prometheus.Counter, edit func([]byte) []byte) {
	o.client, o.bytes, o.edit, o.drain, o.free.L = client, bytes, edit, o.release, &o.mu
}

// acquire waits until all earlier replies are written, and allows calls to write.
func (o *outlet) acquire() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.held {
		o.free.Wait()
	}
	o.held = true
}

// inUse reports whether replies are on their way to the client, or held up by it.
func (o *outlet) inUse() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.held
}

func (o *outlet) write(p []byte) {
	if len(p) > 0 && !o.failed {
		o.bytes.Add(float64(len(p)))
		o.failed = o.client.Send(p) != nil
	}
}

// takeOffered hands the holder what was offered meanwhile, for it to write. It may wait for an edit.
func (o *outlet) takeOffered() []byte {
	o.mu.Lock()
	p, needsEdit := o.backlog, o.needsEdit
	o.backlog, o.needsEdit = nil, false
	o.mu.Unlock()
	o.waiting.Add(-int64(len(p)))
	if needsEdit {
		return o.edit(p)
	}
	return p
}

// release writes what was offered meanwhile, and lets the next writer in.
func (o *outlet) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.backlog) > 0 {
		p, needsEdit := o.backlog, o.needsEdit
		o.backlog, o.needsEdit = nil, false
		o.mu.Unlock()
		if needsEdit {
			o.write(o.edit(p))
		} else {
			o.write(p)
		}
		o.waiting.Add(-int64(len(p)))
		o.mu.Lock()
		if o.backlog == nil {
			o.backlog = sock.Recycle(p)
		}
	}
	o.held = false
	o.free.Signal()
}

// offer delivers p without ever waiting, for the client or for an edit.
func (o *outlet) offer(p []byte, needsEdit bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.held {
		if o.failed {
			return
		}
		if !needsEdit {
			rest, err := o.client.TrySend(p)
			o.bytes.Add(float64(len(p) - len(rest)))
			p, o.failed = rest, err != nil
			if o.failed || len(p) == 0 {
				return
			}
		}
		o.held = true
		go o.drain()
	}
	o.backlog, o.needsEdit = append(o.backlog, p...), o.needsEdit || needsEdit
	o.waiting.Add(int64(len(p)))
}
