package keyspace

import (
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
	stream *Stream
	from   rules.ID
	count  int64 // for the next page
	page   []entry
	ended  bool

	// unread is the ID of the entry after the page; zero if the stream has none. The next
	// page must start with it: if it is gone by then, a trim has overtaken the reading.
	unread rules.ID
}

// readFrom starts with a small page, since the stream's average says nothing of how large these entries are.
func (s *Stream) readFrom(id rules.ID) *entryReader {
	return &entryReader{stream: s, from: id, count: min(16, (&Counter{Stream: s}).pageSize())}
}

func (r *entryReader) next(ctx context.Context) (e entry, ok bool, err error) {
	if len(r.page) == 0 && !r.ended {
		err = r.readPage(ctx)
	}
	if len(r.page) == 0 {
		return e, false, err
	}
	e, r.page = r.page[0], r.page[1:]
	return e, true, nil
}

func (r *entryReader) readPage(ctx context.Context) error {
	s, reply := r.stream, new(page)
	r.ended = true
	if err := s.DB.stream(ctx, reply, "XRANGE", s.Key, r.from.String(), "+", "COUNT", r.count+1); err != nil {
		return err
	}
	entries, err := reply.entries()
	s.DB.Pacer.chargeWork(int64(len(entries)))
	if err != nil || !r.unread.IsZero() && (len(entries) == 0 || entries[0].id != r.unread) {
		return err
	}
	r.page, r.unread = entries, rules.ID{}
	if n := int64(len(entries)); n > r.count || reply.cut {
		r.page, r.unread, r.from, r.ended = entries[:n-1], entries[n-1].id, entries[n-1].id, false
		r.count = min(max(1, n*retention.PageBytes/reply.received), 4*n, retention.PageEntries)
	}
	return nil
}

// stream sends one command, and writes its reply to a page.
func (d *Database) stream(ctx context.Context, reply *page, args ...any) error {
	if err := d.Pacer.wait(ctx); err != nil {
		return err
	}
	d.Pacer.charge(1)
	return d.narrow(ctx, d.Node.Client(d.Index).Process(ctx, redis.NewRawWriteToCmd(ctx, reply, args...)))
}

// A page takes in a reply to XRANGE. Once it has enough bytes, it keeps only one more ID.
type page struct {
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
	return entries, p.err
}
