// Package traffic tells the sweeper what has passed through the proxy for each stream.
//
// A look is one reading of a stream's state by the sweeper. Writes are noted from requests, which Redis
// may yet refuse, so they say when a stream is worth a look, and never what it holds. Deliveries are
// noted from replies. The table drops what it has no room for, and a [Window] says when it has.
package traffic

import (
	"sync"
	"time"

	"weir/internal/upstream"
)

const (
	// MaxKeyLen is the longest key that is followed, in bytes.
	MaxKeyLen = 1024

	maxStreams = 10_000 // between two calls of Take
)

// A Key names a stream.
type Key struct {
	DB   int
	Name string
}

// Writes is what clients have sent for one stream.
type Writes struct {
	Node           *upstream.Node // where the latest went
	Entries, Bytes int64          // of XADDs
	Refused        int64          // XADDs that found it full
	NewGroup       bool           // there was an XGROUP CREATE
}

// A Table sums up traffic until it is taken. It is safe for concurrent use, and the zero value is ready.
type Table struct {
	mu      sync.Mutex
	writes  map[Key]*Writes // since the last Take, which tells the sweeper what to visit
	streams map[Key]*stream // since the last look at each; see Window

	items   int       // in streams; see maxItems
	fullAt  time.Time // when something was last dropped
	sweptAt time.Time // when the last sweep ended
	sweep   int       // how many have ended
}

// Add moves a batch that is about to be sent to node into the table, and leaves the batch empty.
func (t *Table) Add(node *upstream.Node, b *Batch) {
	if len(b.runs) == 0 {
		return
	}
	defer b.reset()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writes == nil {
		t.writes = make(map[Key]*Writes)
	}
	for _, r := range b.runs {
		name := b.names[r.from:r.to]
		w := t.writes[Key{r.db, string(name)}]
		if w == nil {
			if len(t.writes) == maxStreams {
				t.fullAt = time.Now()
				continue
			}
			w = new(Writes)
			t.writes[Key{r.db, string(name)}] = w
		}
		*w = Writes{node, w.Entries + r.entries, w.Bytes + r.bytes, w.Refused + r.refused, w.NewGroup || r.newGroup}
	}
}

// Take returns what has been added since the last call.
func (t *Table) Take() map[Key]*Writes {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken, now := t.writes, time.Now()
	t.writes = nil
	for key, w := range taken {
		if s := t.streamFor(key, now); s != nil {
			s.sent += w.Entries
		}
	}
	return taken
}
