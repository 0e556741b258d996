package proxy

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// An outlet puts the replies from a client's own connection and from its lane in
// one order: that of the calls to acquire and offer. Once a write has failed it
// discards them, so that the requests of a client that has gone still get through.
type outlet struct {
	client *socket
	bytes  prometheus.Counter
	drain  func() // release, bound once: a TLS client needs it for every offer
	failed bool   // belongs to whoever may write

	mu      sync.Mutex
	free    sync.Cond
	held    bool
	backlog []byte       // offered while held
	waiting atomic.Int64 // offered and not yet written
}

func (o *outlet) init(client *socket, bytes prometheus.Counter) {
	o.client, o.bytes, o.drain, o.free.L = client, bytes, o.release, &o.mu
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
		o.failed = o.client.write(p) != nil
	}
}

// takeOffered hands the holder what was offered meanwhile, for it to write.
func (o *outlet) takeOffered() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.backlog
	o.backlog = nil
	o.waiting.Add(-int64(len(p)))
	return p
}

// release writes what was offered meanwhile, and lets the next writer in.
func (o *outlet) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.backlog) > 0 {
		p := o.backlog
		o.backlog = nil
		o.mu.Unlock()
		o.write(p)
		o.waiting.Add(-int64(len(p)))
		o.mu.Lock()
		if o.backlog == nil {
			o.backlog = recycle(p)
		}
	}
	o.held = false
	o.free.Signal()
}

// offer delivers p without ever waiting for the client.
func (o *outlet) offer(p []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.held {
		if o.failed {
			return
		}
		rest, err := o.client.tryWrite(p)
		o.bytes.Add(float64(len(p) - len(rest)))
		if o.failed = err != nil; o.failed || len(rest) == 0 {
			return
		}
		p, o.held = rest, true
		go o.drain()
	}
	o.backlog = append(o.backlog, p...)
	o.waiting.Add(int64(len(p)))
}
