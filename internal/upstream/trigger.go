package upstream

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A broadcast wakes all who wait for the next occurrence of an event.
type broadcast struct {
	mu sync.Mutex
	ch chan struct{}
}

func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch == nil {
		b.ch = make(chan struct{})
	}
	return b.ch
}

// wake wakes those who are waiting now.
func (b *broadcast) wake() { b.take()() }

// take returns a function that wakes those who are waiting now, and none who come later.
func (b *broadcast) take() (wake func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ch := b.ch
	b.ch = nil
	return func() {
		if ch != nil {
			close(ch)
		}
	}
}

// A trigger runs a job periodically, and sooner on request.
type trigger struct {
	requested chan struct{}
	finished  broadcast
}

// However many clients ask, a job runs early only this often, after a short burst.
const (
	requestGap   = 200 * time.Millisecond
	requestBurst = 3
)

func newTrigger() *trigger { return &trigger{requested: make(chan struct{}, 1)} }

// request never blocks. Its channel is closed when a run that started after the request has ended.
func (t *trigger) request() <-chan struct{} {
	finished := t.finished.next()
	select {
	case t.requested <- struct{}{}:
	default:
	}
	return finished
}

// run calls job at once, and then after each pause that it returns, until ctx ends.
func (t *trigger) run(ctx context.Context, job func(requested bool) (pause time.Duration)) {
	limiter := rate.NewLimiter(rate.Every(requestGap), requestBurst)
	for requested := false; ctx.Err() == nil; {
		wake := t.finished.take()
		pause := job(requested)
		wake()
		select {
		case <-t.requested:
			requested = true
			sleep(ctx, limiter.Reserve().Delay())
		case <-time.After(pause):
			requested = false
		case <-ctx.Done():
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
