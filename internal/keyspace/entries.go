package keyspace

import (
	"context"
	"iter"
	"math"
	"sync"

	"github.com/redis/go-redis/v9"

	"weir/internal/archive"
	"weir/internal/retention"
	"weir/rules"
)

// Entries gives the stream's entries in order, and then an error if it could not read them all.
func (s *Stream) Entries(ctx context.Context) iter.Seq2[archive.Entry, error] {
	return func(yield func(archive.Entry, error) bool) {
		for r := s.readFrom(s.First); s.Length > 0; {
			e, ok, err := r.next(ctx)
			switch {
			case err != nil:
				yield(archive.Entry{}, err)
				return
			case !ok && !r.unread.IsZero(): // that one has just been removed
				r = s.readFrom(r.unread)
			case !ok || !yield(archive.Entry{ID: e.id, Fields: e.fields}, nil):
				return
			}
		}
	}
}

// An entryReader gives a run of a stream's entries with none left out, a page at a time.
type entryReader struct {
	db      *Database
	key     string
	entries []entry
	fetch   func(context.Context) fetched // the next page; nil if there is none

	// unread is the ID of the entry after the page; zero if the stream has none. The next
	// page must start with it: if it is gone by then, a trim has overtaken the reading.
	unread rules.ID
}

// fetched is a page, whose last entry is for the next page if there is more.
type fetched struct {
	entries []entry
	more    bool
	bytes   int64 // of the whole reply, for each entry that was asked for
	err     error
}

// readFrom starts with a small page, since the stream's average says nothing of how large these entries are.
func (s *Stream) readFrom(id rules.ID) *entryReader {
	r, count := &entryReader{db: s.DB, key: s.Key}, min(16, (&Counter{Stream: s}).pageSize())
	r.fetch = func(ctx context.Context) fetched { return r.ask(ctx, id, count) }
	return r
}

func (r *entryReader) next(ctx context.Context) (e entry, ok bool, err error) {
	if len(r.entries) == 0 && r.fetch != nil {
		err = r.turnPage(ctx)
	}
	if len(r.entries) == 0 {
		return e, false, err
	}
	e, r.entries = r.entries[0], r.entries[1:]
	return e, true, nil
}

func (r *entryReader) turnPage(ctx context.Context) error {
	p := r.fetch(ctx)
	r.fetch = nil
	n := int64(len(p.entries))
	if p.err != nil || !r.unread.IsZero() && (n == 0 || p.entries[0].id != r.unread) {
		return p.err
	}
	if !p.more {
		r.entries, r.unread = p.entries, rules.ID{}
		return nil
	}
	from, count := p.entries[n-1].id, min(max(1, retention.PageBytes/p.bytes), 4*n, retention.PageEntries)
	r.entries, r.unread = p.entries[:n-1], from
	r.fetch = func(ctx context.Context) fetched { return r.ask(ctx, from, count) }
	if count == retention.PageEntries { // it is a long run, so Redis may as well be at work on the next page
		ahead, fetch := make(chan fetched, 1), r.fetch
		go func() { ahead <- fetch(ctx) }()
		r.fetch = func(context.Context) fetched { return <-ahead }
	}
	return nil
}

var rawBuffers = sync.Pool{New: func() any { return new([]byte) }}

// ask reads up to count entries, and the one after them. It keeps a bounded part of the reply, but one whole entry at least.
func (r *entryReader) ask(ctx context.Context, from rules.ID, count int64) fetched {
	d, raw := r.db, rawBuffers.Get().(*[]byte)
	defer rawBuffers.Put(raw)
	buffer := &pageBuffer{raw: (*raw)[:0], limit: 2 * retention.PageBytes}
	if count == 1 {
		buffer.limit = math.MaxInt
	}
	if err := d.Pacer.wait(ctx); err != nil {
		return fetched{err: err}
	}
	if err := d.Node.Client(d.Index).Process(ctx, redis.NewRawWriteToCmd(ctx, buffer, "XRANGE", r.key, from.String(), "+", "COUNT", count+1)); err != nil {
		return fetched{err: d.narrow(ctx, err)}
	}
	*raw = buffer.raw
	p, err := buffer.page()
	d.Pacer.chargeWork(workPerCommand + int64(len(p.entries)))
	if err == nil && p.truncated && len(p.entries) < 2 {
		return r.ask(ctx, from, 1)
	}
	return fetched{p.entries, p.truncated || int64(len(p.entries)) > count, max(1, buffer.received/(count+1)), err}
}
