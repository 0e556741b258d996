// Package traffic tells the sweeper what has passed through the proxy for each stream.
//
// It holds requests, which Redis may yet refuse, and drops what it has no room for.
// So it can say when a stream is worth a look, and never what the stream holds.
package traffic

import (
	"sync"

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
	NewGroup       bool           // there was an XGROUP CREATE
}

// A Table sums up writes until they are taken. It is safe for concurrent use, and the zero value is ready.
type Table struct {
	mu      sync.Mutex
	streams map[Key]*Writes
}

// Add moves a batch that was sent to node into the table, and leaves the batch empty.
func (t *Table) Add(node *upstream.Node, b *Batch) {
	if len(b.runs) == 0 {
		return
	}
	defer b.reset()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streams == nil {
		t.streams = make(map[Key]*Writes)
	}
	for _, r := range b.runs {
		name := b.names[r.from:r.to]
		w := t.streams[Key{r.db, string(name)}]
		if w == nil {
			if len(t.streams) == maxStreams {
				continue
			}
			w = new(Writes)
			t.streams[Key{r.db, string(name)}] = w
		}
		*w = Writes{node, w.Entries + r.entries, w.Bytes + r.bytes, w.NewGroup || r.newGroup}
	}
}

// Take returns what has been added since the last call.
func (t *Table) Take() map[Key]*Writes {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := t.streams
	t.streams = nil
	return taken
}
