package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"weir/rules"
)

// SegmentBytes is the size of lines at which a segment is full. Writers and readers hold a whole one in memory.
const SegmentBytes = 4 << 20

// A Link says how a segment lay in its stream, so that a reader can tell whether anything is missing between two.
type Link struct {
	Next  *string `json:"next"`  // the ID that followed its last entry; nil if none did
	Added *int64  `json:"added"` // if none did: how many entries the stream had ever been given
	Gone  *int64  `json:"gone"`  // how many had been removed, if it starts at the stream's first entry
}

// A Builder collects the entries of one segment.
type Builder struct {
	Link Link

	stream  Stream
	first   *Entry // its line carries the link, which is known last
	last    rules.ID
	size    int
	rest    *bytes.Buffer
	encoder *Encoder
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// NewBuilder returns an empty Builder.
func NewBuilder(s Stream) *Builder {
	rest := buffers.Get().(*bytes.Buffer)
	rest.Reset()
	return &Builder{stream: s, rest: rest, encoder: NewEncoder(rest, s.Key)}
}

// Add takes an entry above the last. It does not keep the entry's slices.
func (b *Builder) Add(e Entry) {
	b.last = e.ID
	if b.first != nil {
		_ = b.encoder.Encode(e) // a buffer takes anything
		return
	}
	b.first = &Entry{e.ID, append([]string(nil), e.Fields...), append([]string(nil), e.Unfinished...)}
	for _, text := range e.Fields {
		b.size += len(text)
	}
}

// Full reports whether the segment should take no more.
func (b *Builder) Full() bool { return b.size+b.rest.Len() >= SegmentBytes }

var compressors = sync.Pool{New: func() any {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // fails only for bad options
	return w
}}

// finish returns the segment's name and content, and ends the Builder, which must have an entry.
func (b *Builder) finish() (name string, content []byte) {
	defer buffers.Put(b.rest)
	compressor := compressors.Get().(*zstd.Encoder)
	defer compressors.Put(compressor)
	var packed bytes.Buffer
	compressor.Reset(&packed)

	hash := sha256.New()
	lines := io.MultiWriter(hash, compressor) // neither can fail
	head := NewEncoder(lines, b.stream.Key)
	head.line.Link = &b.Link
	_ = head.Encode(*b.first)
	_, _ = b.rest.WriteTo(lines)
	_ = compressor.Close()
	return segmentName(b.stream, b.first.ID, b.last, shortHash(hash.Sum(nil))), packed.Bytes()
}

func shortHash(sum []byte) string { return hex.EncodeToString(sum[:16]) }

// contents are what a segment holds.
type contents struct {
	key     string
	link    Link
	entries []Entry
}

var decompressor = sync.OnceValue(func() *zstd.Decoder {
	r, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // fails only for bad options
	return r
})

// decode fails unless the content is exactly what the segment's name stands for.
func (s Segment) decode(content []byte) (c contents, err error) {
	lines, err := decompressor().DecodeAll(content, nil)
	if err != nil {
		return c, fmt.Errorf("it cannot be decompressed: %w", err)
	}
	if sum := sha256.Sum256(lines); shortHash(sum[:]) != s.hash {
		return c, errors.New("its content does not have the hash in its name")
	}
	for text := range bytes.Lines(lines) {
		var l line
		err := json.Unmarshal(text, &l)
		e, badID := l.entry()
		if c.entries == nil {
			c.key = l.key()
		}
		if l.Link != nil {
			c.link = *l.Link
		}
		n := len(c.entries)
		if err != nil || badID != nil || len(e.Fields) == 0 || len(e.Fields)%2 != 0 || l.key() != c.key || n > 0 && e.ID.Compare(c.entries[n-1].ID) <= 0 {
			return contents{}, fmt.Errorf("line %d is not the stream's next entry", n+1) // the cause could quote a payload
		}
		c.entries = append(c.entries, e)
	}
	if len(c.entries) == 0 || c.entries[0].ID != s.First || c.entries[len(c.entries)-1].ID != s.Last || escapeKey(c.key) != s.folder {
		return contents{}, errors.New("it holds other entries than its name says")
	}
	return c, nil
}
