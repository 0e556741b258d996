// Package ceiling follows the lengths of the streams whose rules refuse writes at hard_maxlen.
//
// It counts the XADDs that it lets pass, and asks XLEN again as the room shrinks or time goes by. The count
// can only make an XADD wait. What refuses one is always the last length that Redis has given.
package ceiling

import (
	"context"
	"sync"
	"time"

	"weir/internal/upstream"
)

const (
	maxSize    = 32 << 20 // bytes of records; past that, one of those least used goes
	recordSize = 320      // beside its key
	keptFor    = time.Minute
)

// A Table holds a record of each stream that is being written. It is safe for concurrent use.
type Table struct {
	ctx     context.Context
	clock   func() time.Duration
	workers *sync.WaitGroup

	mu       sync.RWMutex
	streams  map[streamID]*Stream
	size     int
	queues   map[database][]*Stream // those that wait for XLEN; a database is here while its goroutine runs
	silent   map[database]bool      // the last XLEN there timed out
	failures map[string]failure     // by rule name
	lacks    map[string]string      // what Check last found
}

type database struct {
	node  *upstream.Node
	index int
}

type streamID struct {
	database
	key string
}

// NewTable returns a Table that asks Redis until ctx ends, from goroutines that it adds to workers.
// The times that its streams are given must come from clock.
func NewTable(ctx context.Context, clock func() time.Duration, workers *sync.WaitGroup) *Table {
	return &Table{
		ctx: ctx, clock: clock, workers: workers,
		streams: map[streamID]*Stream{}, queues: map[database][]*Stream{}, silent: map[database]bool{}, failures: map[string]failure{},
	}
}

// Stream returns the record of a key. last, which may be nil, is the caller's previous one, and spares a run of XADDs the lock.
func (t *Table) Stream(node *upstream.Node, db int, key []byte, last *Stream) *Stream {
	at := database{node, db}
	if last != nil && last.database == at && last.key == string(key) && !last.dropped.Load() {
		return last
	}
	t.mu.RLock()
	s := t.streams[streamID{at, string(key)}]
	t.mu.RUnlock()
	if s != nil {
		return s
	}
	return t.add(streamID{at, string(key)})
}

func (t *Table) add(id streamID) *Stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.streams[id]; s != nil {
		return s
	}
	t.size += recordSize + len(id.key)
	for t.size > maxSize {
		t.drop(t.littleUsed())
	}
	s := &Stream{table: t, streamID: id, newer: new(Tally), older: new(Tally)}
	s.askedAt.Store(int64(t.clock()))
	t.streams[id] = s
	return s
}

// littleUsed returns the least recently used of a few records taken at random.
func (t *Table) littleUsed() (oldest *Stream) {
	samples := 8
	for _, s := range t.streams {
		if oldest == nil || s.askedAt.Load() < oldest.askedAt.Load() {
			oldest = s
		}
		samples--
		if samples == 0 {
			break
		}
	}
	return oldest
}

func (t *Table) drop(s *Stream) {
	s.dropped.Store(true)
	delete(t.streams, s.streamID)
	t.size -= recordSize + len(s.key)
}

// prune drops the records of streams that are no longer written.
func (t *Table) prune() {
	before := int64(t.clock() - keptFor)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.streams {
		if s.askedAt.Load() < before {
			t.drop(s)
		}
	}
	clear(t.silent)
}
