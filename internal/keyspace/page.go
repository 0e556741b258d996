package keyspace

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"weir/rules"
)

// A pageBuffer keeps the start of a reply, up to a little over its limit.
type pageBuffer struct {
	raw      []byte
	limit    int
	received int64
}

func (b *pageBuffer) Write(p []byte) (int, error) {
	b.received += int64(len(p))
	if len(b.raw) < b.limit {
		b.raw = append(b.raw, p...)
	}
	return len(p), nil
}

// ReadFrom spares go-redis a buffer for each string.
func (b *pageBuffer) ReadFrom(r io.Reader) (int64, error) {
	before := b.received
	for {
		b.raw = slices.Grow(b.raw, 4096)
		n, err := r.Read(b.raw[len(b.raw):cap(b.raw)])
		b.received += int64(n)
		if len(b.raw) < b.limit {
			b.raw = b.raw[:len(b.raw)+n]
		}
		if err == io.EOF {
			return b.received - before, nil
		} else if err != nil {
			return b.received - before, err
		}
	}
}

// A page is the entries of a reply to XRANGE. If it is truncated, the last has only its ID.
type page struct {
	entries   []entry
	truncated bool
}

// An entry is a whole stream entry.
type entry struct {
	id     rules.ID
	idText string
	fields []string
}

var errNoEntries = badReply{errors.New("the reply to XRANGE is not a list of entries")}

// page does not use resp.Scanner, which passes over long strings. go-redis has checked that the reply is RESP.
func (b *pageBuffer) page() (page, error) {
	r := bulkReader{text: string(b.raw)}
	if refusal, ok := strings.CutPrefix(r.text, "-"); ok {
		return page{}, replyError(strings.TrimSpace(refusal))
	}
	n := r.header('*')
	entries, words := make([]entry, 0, n), make([]string, 0, 2*n)
	for ; n > 0 && r.header('*') == 2; n-- {
		idText := r.bulk()
		id, err := rules.ParseID(idText)
		if err != nil {
			break
		}
		start := len(words)
		for left := r.header('*'); left > 0 && !r.broken; left-- {
			words = append(words, r.bulk())
		}
		entries = append(entries, entry{id, idText, words[start:]})
	}
	truncated := b.received > int64(len(b.raw))
	if !truncated && (r.broken || n > 0) {
		return page{}, errNoEntries
	}
	return page{entries, truncated}, nil
}

// A bulkReader takes RESP arrays and strings off a text. Once it is broken, it gives only zeros.
type bulkReader struct {
	text   string
	broken bool
}

func (r *bulkReader) header(kind byte) int {
	if end := strings.IndexByte(r.text, '\n'); !r.broken && end > 2 && r.text[0] == kind {
		if n, err := strconv.Atoi(r.text[1 : end-1]); err == nil && n >= 0 {
			r.text = r.text[end+1:]
			return n
		}
	}
	r.broken = true
	return 0
}

func (r *bulkReader) bulk() string {
	n := r.header('$')
	if r.broken || len(r.text) < n+len("\r\n") {
		r.broken = true
		return ""
	}
	word := r.text[:n]
	r.text = r.text[n+len("\r\n"):]
	return word
}
