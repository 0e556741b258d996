package traffic

import (
	"slices"
	"time"

	"weir/internal/loss"
)

const (
	// slack covers the time from a request's being noted to its taking effect, and the error in weir's reading of Redis's clock.
	slack = time.Second

	// patience is how long a look waits for replies that a client is slow to take.
	patience = 5 * time.Second
)

// A Window lines one look at a stream up with the traffic. Replies on other connections can reach weir
// before or after the look's own, so while it is open deliveries are kept apart, and then sorted by ID.
// One goroutine at a time uses it.
type Window struct {
	table  *Table
	key    Key
	stream *stream

	sent    int64
	looked  time.Time
	awaited []*awaited
}

// Open must come before the look is asked for. Close must follow.
func (t *Table) Open(key Key) *Window {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := &Window{table: t, key: key, stream: t.streamFor(key, time.Now())}
	if w.stream == nil {
		w.stream = new(stream)
	}
	w.stream.looks++
	return w
}

// Looked says that the look has its replies.
func (w *Window) Looked(now time.Time) {
	t, s := w.table, w.stream
	t.mu.Lock()
	defer t.mu.Unlock()
	untaken := t.untaken(w.key)
	w.sent, s.sent, w.looked = s.sent+untaken, -untaken, now
	for _, g := range s.groups {
		t.items -= g.items()
		g.dropAnswered(now)
		t.items += g.items()
		for r, last := range g.readers {
			w.awaited = append(w.awaited, &awaited{Reader: r, group: g, request: last.request})
		}
	}
}

// Ready reports whether every reply that Redis sent before the look has been noted, or given up.
func (w *Window) Ready(now time.Time) bool {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	w.awaited = slices.DeleteFunc(w.awaited, func(a *awaited) bool { return a.over(now, now.Sub(w.looked) >= patience) })
	return len(w.awaited) == 0
}

// GiveUp makes the window ready.
func (w *Window) GiveUp() { w.Ready(w.looked.Add(patience)) }

// Take fills in the traffic between two looks, of which the window's is the later. before may be nil.
func (w *Window) Take(before, look *loss.Look, iv *loss.Interval) {
	t, s := w.table, w.stream
	t.mu.Lock()
	defer t.mu.Unlock()
	var since time.Time
	if before != nil {
		since = before.Asked.Add(-slack)
	}
	dropped := len(w.key.Name) > MaxKeyLen || t.fullAt.After(since)
	iv.Sent, iv.SentKnown = w.sent, iv.SentKnown && !dropped
	iv.Reads = make(map[string]loss.Reads)
	for _, g := range look.Groups {
		if s.groups[g.Name] == nil && (dropped || len(g.Name) > MaxKeyLen) {
			iv.Reads[g.Name] = loss.Reads{Blind: true}
		}
	}
	for name, g := range s.groups {
		upTo := End
		if now := look.Group(name); now != nil {
			upTo, g.usedIn = now.Delivered, t.sweep
		} else if before.Group(name) == nil {
			continue // it may have been created since
		}
		t.items -= g.items()
		iv.Reads[name] = g.take(since, upTo)
		t.items += g.items()
	}
}

// Close ends the window, whether or not it has had its look.
func (w *Window) Close() {
	t, s := w.table, w.stream
	t.mu.Lock()
	defer t.mu.Unlock()
	s.looks--
	if s.looks > 0 {
		return
	}
	for _, g := range s.groups {
		t.items -= len(g.log)
		g.fold(End)
	}
	if s.sent == 0 && len(s.groups) == 0 && t.streams[w.key] == s {
		delete(t.streams, w.key)
		t.items -= weight(w.key.Name)
	}
}
