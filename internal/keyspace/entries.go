package keyspace

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/redis/go-redis/v9"

	"weir/internal/archive"
	"weir/internal/retention"
	"weir/resp"
	"weir/rules"
)

// An entry is a whole stream entry.
type entry struct {
	id     rules.ID
	idText string
	fields []string
}

// Entries gives the stream's entries in order, and then an error if it could not read them all.
func (s *Stream) Entries(ctx context.Context) iter.Seq2[archive.Entry, error] {
	return func(yield func(archive.Entry, error) bool) {
		for r := s.readFrom(s.First); s.Length > 0; {
			e, ok, err := r.next(ctx)
			if !ok && err == nil && !r.unread.IsZero() { // that one has just been removed
				r = s.readFrom(r.unread)
				continue
			}
			if !ok && err == nil || !yield(archive.Entry{ID: e.id, Fields: e.fields}, err) || err != nil {
				return
			}
		}
	}
}

// An entryReader gives a run of a stream's entries with none left out, a page at a time.
type entryReader struct {
	db    *Database
	key   string
	page  []entry
	fetch func(context.Context) *page // the next; nil if there is none

	// unread is the ID of the entry after the page; zero if the stream has none. The next
	// page must start with it: if it is gone by then, a trim has overtaken the reading.
	unread rules.ID
}

// readFrom starts with a small page, since the stream's average says nothing of how large these entries are.
func (s *Stream) readFrom(id rules.ID) *entryReader {
	r, count := &entryReader{db: s.DB, key: s.Key}, min(16, (&Counter{Stream: s}).pageSize())
	r.fetch = func(ctx context.Context) *page { return r.ask(ctx, id, count, 0) }
	return r
}

func (r *entryReader) next(ctx context.Context) (e entry, ok bool, err error) {
	if len(r.page) == 0 && r.fetch != nil {
		err = r.turnPage(ctx)
	}
	if len(r.page) == 0 {
		return e, false, err
	}
	e, r.page = r.page[0], r.page[1:]
	return e, true, nil
}

func (r *entryReader) turnPage(ctx context.Context) error {
	p := r.fetch(ctx)
	r.fetch = nil
	entries, err := p.entries()
	if err != nil || !r.unread.IsZero() && (len(entries) == 0 || entries[0].id != r.unread) {
		return err
	}
	n := int64(len(entries))
	if r.page, r.unread = entries, (rules.ID{}); n <= p.count && !p.cut {
		return nil
	}
	from, count := entries[n-1].id, min(max(1, n*retention.PageBytes/p.received), 4*n, retention.PageEntries)
	r.page, r.unread = entries[:n-1], from
	r.fetch = func(ctx context.Context) *page { return r.ask(ctx, from, count, min(p.text.Len(), retention.PageBytes)) }
	if count == retention.PageEntries { // it is a long run, so Redis may as well be at work on the next page
		ahead, fetch := make(chan *page, 1), r.fetch
		go func() { ahead <- fetch(ctx) }()
		r.fetch = func(context.Context) *page { return <-ahead }
	}
	return nil
}

// ask reads count entries, and the one after them. bytes is a guess at their size.
func (r *entryReader) ask(ctx context.Context, from rules.ID, count int64, bytes int) *page {
	d, p := r.db, &page{count: count, starts: make([]int, 0, count+1), ends: make([]int, 0, 3*(count+1))}
	if p.err = d.Pacer.wait(ctx); p.err != nil {
		return p
	}
	p.text.Grow(bytes)
	buffer := bufio.NewWriterSize(p, 16<<10) // go-redis writes a few bytes at a time
	err := d.Node.Client(d.Index).Process(ctx, redis.NewRawWriteToCmd(ctx, buffer, "XRANGE", r.key, from.String(), "+", "COUNT", count+1))
	p.err = cmp.Or(d.narrow(ctx, cmp.Or(err, buffer.Flush())), p.err)
	d.Pacer.chargeWork(workPerCommand + int64(len(p.starts)))
	return p
}

// A page takes in a reply to XRANGE. Once it has enough bytes, it keeps only one more ID.
type page struct {
	count    int64           // of the entries that were asked for, but for the one after them
	text     strings.Builder // of all IDs, fields and values
	ends     []int           // of each of those in text
	starts   []int           // of each entry in ends
	cut      bool            // the last entry has only its ID
	received int64
	err      error

	scanner resp.Scanner
	unread  []byte // the start of a token
	long    []byte // a word that comes in parts; nil between those
}

func (p *page) Write(b []byte) (int, error) {
	p.received += int64(len(b))
	if p.cut {
		return len(b), nil
	}
	p.unread = append(p.unread, b...)
	rest := p.unread
	for !p.cut {
		var t resp.Token
		n, err := p.scanner.Next(&t, rest)
		if err != nil {
			return 0, err
		}
		if p.long != nil {
			p.long = append(p.long, rest[:n]...)
		}
		rest = rest[n:]
		if t.Kind == resp.None {
			break
		}
		p.take(&t)
	}
	p.unread = append(p.unread[:0], rest...)
	return len(b), nil
}

func (p *page) take(t *resp.Token) {
	switch {
	case t.Kind == resp.End && p.long != nil:
		p.addWord(p.long[:len(p.long)-len("\r\n")])
		p.long = nil
	case t.Kind == resp.End || t.Kind == resp.Array:
	case t.Kind == resp.Error:
		p.err = replyError(t.Text)
	case t.Open:
		p.long = append([]byte{}, t.Text...)
	case t.Depth == wordDepth:
		p.cut = p.text.Len() >= 2*retention.PageBytes
		p.starts = append(p.starts, len(p.ends))
		fallthrough
	default:
		p.addWord(t.Text)
	}
}

func (p *page) addWord(word []byte) {
	p.text.Write(word)
	p.ends = append(p.ends, p.text.Len())
}

func (p *page) entries() ([]entry, error) {
	if p.err != nil {
		return nil, p.err
	}
	text, words, start := p.text.String(), make([]string, len(p.ends)), 0
	for i, end := range p.ends {
		words[i], start = text[start:end], end
	}
	entries := make([]entry, len(p.starts))
	for i := len(entries) - 1; i >= 0; i-- {
		first := p.starts[i]
		id, err := rules.ParseID(words[first])
		if err != nil {
			return nil, badReply{errors.New("XRANGE gave an entry that has no ID")}
		}
		entries[i], words = entry{id, words[first], words[first+1:]}, words[:first]
	}
	return entries, nil
}
