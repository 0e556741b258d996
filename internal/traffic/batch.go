package traffic

import "bytes"

// A Batch collects one client's writes with no lock, so that it pays for the [Table] once
// for all of them. It copies the keys that it is given. The zero value is ready.
type Batch struct {
	names []byte
	runs  []run
}

// A run is the writes to one stream that came in a row.
type run struct {
	db             int
	from, to       int // its key, in names
	entries, bytes int64
	refused        int64
	newGroup       bool
}

// XAdd notes an entry, and the size of its command.
func (b *Batch) XAdd(db int, key []byte, size int64) {
	if len(key) <= MaxKeyLen {
		r := b.runFor(db, key)
		r.entries++
		r.bytes += size
	}
}

// Refused notes n XADDs that found the stream full.
func (b *Batch) Refused(db int, key []byte, n int64) {
	if len(key) <= MaxKeyLen {
		b.runFor(db, key).refused += n
	}
}

// NewGroup notes an XGROUP CREATE.
func (b *Batch) NewGroup(db int, key []byte) {
	if len(key) <= MaxKeyLen {
		b.runFor(db, key).newGroup = true
	}
}

func (b *Batch) runFor(db int, key []byte) *run {
	last := len(b.runs) - 1
	if last < 0 || b.runs[last].db != db || !bytes.Equal(b.names[b.runs[last].from:], key) {
		b.runs = append(b.runs, run{db: db, from: len(b.names), to: len(b.names) + len(key)})
		b.names = append(b.names, key...)
	}
	return &b.runs[len(b.runs)-1]
}

// reset lets go of what a long pipeline took, since a client may then stay idle for good.
func (b *Batch) reset() {
	const keptRuns, keptBytes = 64, 2048
	if len(b.runs) > keptRuns || len(b.names) > keptBytes {
		*b = Batch{}
	}
	b.names, b.runs = b.names[:0], b.runs[:0]
}
