package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"weir/rules"
)

// segmentBytes is the size of lines at which a segment is full. A reader holds a whole one in memory.
const segmentBytes = 8 << 20

// A Link says how a segment lay in its stream, so that a reader can tell whether anything is missing between two.
// The first line has what is known by then, and the last has all.
type Link struct {
	Gone  *int64  `json:"gone"`  // how many entries had been removed, if it starts at the stream's first
	Next  *string `json:"next"`  // the ID that followed its last entry; nil if none did
	Added *int64  `json:"added"` // if none did: how many entries the stream had ever been given

	// Ahead says that no trim was to follow, so the entries on either side may well be in Redis.
	Ahead bool `json:"ahead"`
}

// A Builder compresses the entries of one segment as they come. It writes only to memory, so nothing in it can fail.
type Builder struct {
	Link Link // Gone must be set before the first entry is added

	stream     Stream
	first      rules.ID
	last       Entry // held back, for its line may have to carry the link
	size       int
	encoder    *Encoder
	lines      *bufio.Writer
	hash       hash.Hash
	compressor *zstd.Encoder
	content    bytes.Buffer
}

var compressors = sync.Pool{New: func() any {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(1<<20)) // fails only for bad options
	return w
}}

// NewBuilder returns an empty Builder.
func NewBuilder(s Stream) *Builder {
	b := &Builder{stream: s, hash: sha256.New(), compressor: compressors.Get().(*zstd.Encoder)}
	b.compressor.Reset(&b.content)
	b.lines = bufio.NewWriter(io.MultiWriter(b.hash, b.compressor))
	b.encoder = NewEncoder(b.lines, s.Key)
	return b
}

// Add takes an entry above the last. It does not keep the entry's slices.
func (b *Builder) Add(e Entry) {
	switch {
	case b.first.IsZero():
		b.first = e.ID
	case b.last.ID == b.first: // tools that take the columns from the first lines would trip over the last
		b.encodeLast(&Link{Gone: b.Link.Gone, Ahead: b.Link.Ahead})
	default:
		b.encodeLast(nil)
	}
	b.last = Entry{e.ID, append(b.last.Fields[:0], e.Fields...), append(b.last.Unfinished[:0], e.Unfinished...)}
}

func (b *Builder) encodeLast(link *Link) {
	b.encoder.line.Link = link
	_ = b.encoder.Encode(b.last)
	b.size += len(b.encoder.text)
}

// Full reports whether the segment should take no more.
func (b *Builder) Full() bool { return b.size >= segmentBytes }

// finish returns the segment's name and content, and ends the Builder, which must have an entry.
func (b *Builder) finish() (name string, content []byte) {
	b.encodeLast(&b.Link)
	_ = b.lines.Flush()
	_ = b.compressor.Close()
	b.compressor.Reset(nil)
	compressors.Put(b.compressor)
	return segmentName(b.stream, b.first, b.last.ID, shortHash(b.hash.Sum(nil))), b.content.Bytes()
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
