package keyspace

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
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
			if !ok && err == nil || !yield(archive.Entry{ID: e.id, Fields: slices.Clone(e.fields)}, err) || err != nil {
				return
			}
		}
	}
}

// An entryReader gives a run of a stream's entries with none left out, a page at a time.
type entryReader struct {
	db          *Database
	key         string
	page        *page
	given, size int // of its entries
	fields      []string
	fetch       func(context.Context) *page // the next; nil if there is none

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

// next returns an entry whose fields last until the next call.
func (r *entryReader) next(ctx context.Context) (e entry, ok bool, err error) {
	if r.given == r.size && r.fetch != nil {
		err = r.turnPage(ctx)
	}
	if r.given == r.size {
		return e, false, err
	}
	r.fields = r.page.appendFields(r.fields[:0], r.given)
	head := r.page.heads[r.given]
	r.given++
	return entry{head.id, r.page.word(head.word), r.fields}, true, nil
}

func (r *entryReader) turnPage(ctx context.Context) error {
	p := r.fetch(ctx)
	r.fetch = nil
	n := int64(len(p.heads))
	if p.err != nil || !r.unread.IsZero() && (n == 0 || p.heads[0].id != r.unread) {
		return p.err
	}
	r.page, r.given, r.size, r.unread = p, 0, int(n), rules.ID{}
	if n <= p.count && !p.cut {
		return nil
	}
	from, count := p.heads[n-1].id, min(max(1, n*retention.PageBytes/p.received), 4*n, retention.PageEntries)
	r.size, r.unread = r.size-1, from
	r.fetch = func(ctx context.Context) *page {
		return r.ask(ctx, from, count, min(p.text.Len(), retention.PageBytes))
	}
	if count == retention.PageEntries { // it is a long run, so Redis may as well be at work on the next page
		ahead, fetch := make(chan *page, 1), r.fetch
		go func() { ahead <- fetch(ctx) }()
		r.fetch = func(context.Context) *page { return <-ahead }
	}
	return nil
}

// ask reads count entries, and the one after them. bytes is a guess at their size.
func (r *entryReader) ask(ctx context.Context, from rules.ID, count int64, bytes int) *page {
	d, p := r.db, &page{count: count, heads: make([]head, 0, count+1), ends: make([]int, 0, 3*(count+1))}
	if p.err = d.Pacer.wait(ctx); p.err != nil {
		return p
	}
	p.text.Grow(bytes)
	buffer := bufio.NewWriterSize(p, 16<<10) // go-redis writes a few bytes at a time
	err := d.Node.Client(d.Index).Process(ctx, redis.NewRawWriteToCmd(ctx, buffer, "XRANGE", r.key, from.String(), "+", "COUNT", count+1))
	p.err = cmp.Or(d.narrow(ctx, cmp.Or(err, buffer.Flush())), p.err)
	d.Pacer.chargeWork(workPerCommand + int64(len(p.heads)))
	return p
}

// A page takes in a reply to XRANGE. Once it has enough bytes, it keeps only one more ID.
type page struct {
	count    int64           // of the entries that were asked for, but for the one after them
	text     strings.Builder // of all IDs, fields and values
	ends     []int           // of each of those in text
	heads    []head
	cut      bool // the last entry has only its ID
	received int64
	err      error

	scanner resp.Scanner
	unread  []byte // the start of a token
	long    []byte // a word that comes in parts; nil between those
}

// A head is where an entry starts.
type head struct {
	id   rules.ID
	word int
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
		p.addWord(t.Text)
		id, err := rules.ParseID(p.word(len(p.ends) - 1))
		if err != nil {
			p.err = badReply{errors.New("XRANGE gave an entry that has no ID")}
		}
		p.heads = append(p.heads, head{id, len(p.ends) - 1})
	default:
		p.addWord(t.Text)
	}
}

func (p *page) addWord(word []byte) {
	p.text.Write(word)
	p.ends = append(p.ends, p.text.Len())
}

func (p *page) word(i int) string {
	if i == 0 {
		return p.text.String()[:p.ends[0]]
	}
	return p.text.String()[p.ends[i-1]:p.ends[i]]
}

func (p *page) appendFields(fields []string, entry int) []string {
	end := len(p.ends)
	if entry+1 < len(p.heads) {
		end = p.heads[entry+1].word
	}
	for i := p.heads[entry].word + 1; i < end; i++ {
		fields = append(fields, p.word(i))
	}
	return fields
}
