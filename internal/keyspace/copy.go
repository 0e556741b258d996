package keyspace

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"weir/internal/archive"
	"weir/internal/retention"
	"weir/rules"
)

const (
	comparedPerStep     = 500 // entries, where a step must compare them with their copies
	leastPendingPerStep = 20  // for each group
	digestBytes         = 8

	// sizeMargin is added to what a cut by size wants: memory is freed only with a whole node.
	sizeMargin = 4096
)

// Wanted is the oldest entries of a stream, as far as any of its cuts reaches.
type Wanted struct {
	reaches []reach
	stamp   stamp // from before they are read
	ahead   bool  // of any trim
}

// A reach ends with whichever of its bounds comes first.
type reach struct {
	below   rules.ID
	entries int64
	bytes   int64
}

// A stamp lets trim.lua prove that a key has not been given another stream since the
// entries were read, without hashing each of them. It is empty if there is none.
type stamp struct {
	Stamp string `json:"stamp,omitempty"`
	XAdds int64  `json:"xadds"`
}

// WantAhead returns all the entries that the stream has now, for a copy that no trim is to follow.
func (s *Stream) WantAhead() Wanted {
	return Wanted{reaches: []reach{{below: retention.After(s.Last), entries: maxCounter, bytes: maxCounter}}, ahead: true}
}

// OldestNeeded returns the ID below which the groups have finished every entry.
func (s *Stream) OldestNeeded(ctx context.Context, groups []retention.DeadGroup) (id rules.ID, err error) {
	id = retention.After(s.Last)
	for _, g := range groups {
		id, err = (&Counter{Stream: s, Pages: 1}).oldestPending(ctx, g.Group, s.Start(), retention.Lower(id, retention.After(g.Delivered)))
		if err != nil {
			return id, err
		}
	}
	return id, nil
}

// Any reports whether an entry is wanted.
func (w *Wanted) Any() bool { return len(w.reaches) > 0 }

func (w *Wanted) add(r *request, reply fields, s *Stream) {
	next := reach{reply.id("want_below"), s.Length - r.Keep, reply.number("want_bytes", maxCounter) + sizeMargin}
	w.reaches, w.stamp = append(w.reaches, next), stamp{reply.byName["stamp"], reply.number("xadds", 0)}
}

// has reports whether an entry is wanted that follows so many others, of so many bytes.
func (w *Wanted) has(id rules.ID, entries, bytes int64) bool {
	return slices.ContainsFunc(w.reaches, func(r reach) bool { return id.Compare(r.below) < 0 && entries < r.entries && bytes < r.bytes })
}

// after returns what is wanted behind a copy.
func (w *Wanted) after(c *Copy) Wanted {
	rest := Wanted{stamp: w.stamp, ahead: w.ahead}
	for _, r := range w.reaches {
		rest.reaches = append(rest.reaches, reach{r.below, r.entries - c.Len(), r.bytes - c.bytes})
	}
	return rest
}

// A Copy is one segment's entries, as the script needs to know them. It must not be given to a [Trimmer] before the segment is durable.
type Copy struct {
	Next  rules.ID // the entry that followed its last; zero if none did
	Whole bool     // it has all that was wanted

	entries []copied
	groups  []*groupCopy
	stamp   stamp
	bytes   int64 // the least that they take in Redis
	largest int   // of the entries, in bytes
}

type copied struct {
	id     rules.ID
	digest [digestBytes]byte
}

// Len returns how many entries it has.
func (c *Copy) Len() int64 { return int64(len(c.entries)) }

// Below returns how many of them lie below an ID.
func (c *Copy) Below(id rules.ID) int64 {
	i, _ := slices.BinarySearchFunc(c.entries, id, func(e copied, id rules.ID) int { return e.id.Compare(id) })
	return int64(i)
}

func (s *Stream) copy(ctx context.Context, from rules.ID, w Wanted) (*Copy, *archive.Builder, error) {
	c, b := &Copy{stamp: w.stamp}, archive.NewBuilder(archive.Stream{DB: s.DB.Index, Key: s.Key})
	b.Link.Ahead = w.ahead
	for _, g := range s.Groups {
		c.groups = append(c.groups, &groupCopy{Group: g, listed: g.Pending == 0})
	}
	var packed []byte
	var unfinished []string
	entries := s.readFrom(from)
	for {
		e, more, err := entries.next(ctx)
		if err != nil && (c.Len() == 0 || CauseOf(err) != Refused) { // a page that Redis will not send must not cost those before it
			return nil, nil, err
		}
		if !more {
			c.Next, c.Whole = entries.unread, entries.unread.IsZero()
			break
		}
		c.Whole = !w.has(e.id, c.Len(), c.bytes)
		if c.Whole || b.Full() {
			c.Next = e.id
			break
		}
		unfinished = unfinished[:0]
		for _, g := range c.groups {
			if needs, err := g.needs(ctx, s, e.id); err != nil {
				return nil, nil, err
			} else if needs {
				unfinished = append(unfinished, g.Name)
			}
		}
		if c.Len() == 0 && from.Compare(s.First) <= 0 {
			b.Link.Gone = s.goneBefore(e.id)
		}
		b.Add(archive.Entry{ID: e.id, Fields: e.fields, Unfinished: unfinished})
		packed = e.pack(packed[:0])
		digest := sha1.Sum(packed)
		c.entries, c.largest = append(c.entries, copied{e.id, [digestBytes]byte(digest[:])}), max(c.largest, len(packed))
		c.bytes += e.leastBytes()
	}
	if !c.Next.IsZero() {
		b.Link.Next = new(c.Next.String())
	} else if s.Added != retention.Unknown {
		b.Link.Added = new(s.Added) // no entry that was wanted is newer than the state
	}
	return c, b, nil
}

// pack appends the entry as cmsgpack.pack gives it in a script, whose only hash is SHA-1.
func (e entry) pack(b []byte) []byte {
	b = msgp.AppendString(msgp.AppendArrayHeader(b, 2), e.idText)
	b = msgp.AppendArrayHeader(b, uint32(len(e.fields)))
	for _, text := range e.fields {
		b = msgp.AppendString(b, text)
	}
	return b
}

func (e entry) leastBytes() int64 {
	bytes := int64(retention.LeastEntryBytes)
	for i := 1; i < len(e.fields); i += 2 {
		bytes += retention.LeastValueBytes(int64(len(e.fields[i])))
	}
	return bytes
}

// goneBefore returns how many entries the stream had lost ahead of one that a reading from its start has found first.
// It goes by the stream's state, which is from before the reading, and so may say too few.
func (s *Stream) goneBefore(first rules.ID) *int64 {
	switch {
	case s.Added == retention.Unknown:
		return nil
	case first == s.First:
		return new(s.Added - s.Length)
	}
	return new(s.Added - s.Length + 1)
}

// A groupCopy is what a copy says that a group had not finished: all above Delivered, and its pending entries.
type groupCopy struct {
	retention.Group
	pending []rules.ID
	passed  int  // how many of those lie below the entry in hand
	listed  bool // there are no more
}

// needs must be given rising IDs.
func (g *groupCopy) needs(ctx context.Context, s *Stream, id rules.ID) (bool, error) {
	if id.Compare(g.Delivered) > 0 {
		return true, nil
	}
	for g.passed < len(g.pending) && g.pending[g.passed].Compare(id) < 0 {
		g.passed++
	}
	if g.passed == len(g.pending) && !g.listed {
		reply, err := s.DB.do(ctx, "XPENDING", s.Key, g.Name, id.String(), g.Delivered.String(), retention.PageEntries)
		if err != nil && CauseOf(err) == Deleted { // the group has gone, and who knows what it had finished
			g.Delivered = retention.Before(id)
			return true, nil
		}
		if err != nil {
			return false, err
		}
		for record := range slices.Chunk(reply.words, wordsPerPending) {
			g.pending = append(g.pending, fields{err: &err}.parseID(record[0]))
		}
		if err != nil {
			return false, err
		}
		s.DB.Pacer.chargeWork(int64(len(g.pending) - g.passed))
		g.listed = len(g.pending)-g.passed < retention.PageEntries
	}
	return g.passed < len(g.pending) && g.pending[g.passed] == id, nil
}

// A copyRequest is the part of a copy that one step may remove.
type copyRequest struct {
	Last  string `json:"last"`
	Fetch int    `json:"fetch"` // entries in one read
	stamp

	digests []byte // in hex
	groups  []any  // for each, its name, its position and its pending IDs
}

// request returns up to so many of the entries that the stream may still have; nil if there is none.
func (c *Copy) request(s *Stream, most int64) *copyRequest {
	if c == nil || c.Below(s.First) == c.Len() {
		return nil
	}
	first := c.Below(s.First)
	end := min(first+most, c.Len())
	pendingFrom := func(g *groupCopy) []rules.ID {
		i, _ := slices.BinarySearchFunc(g.pending, s.First, rules.ID.Compare)
		return g.pending[i:]
	}
	var holders int
	for _, g := range c.groups {
		holders += min(1, len(pendingFrom(g)))
	}
	for _, g := range c.groups { // the script must list them too
		if pending, share := pendingFrom(g), max(leastPendingPerStep, retention.PageEntries/max(1, holders)); len(pending) > share {
			end = min(end, max(first+1, c.Below(pending[share])))
		}
	}
	last := c.entries[end-1].id
	r := &copyRequest{Last: last.String(), Fetch: min(max(1, retention.PageBytes/c.largest), 100), stamp: c.stamp}
	for _, e := range c.entries[first:min(end, first+2*comparedPerStep)] { // a step stops at the first that has none
		r.digests = hex.AppendEncode(r.digests, e.digest[:])
	}
	for _, g := range c.groups {
		var pending []string
		for _, id := range pendingFrom(g) {
			if id.Compare(last) > 0 {
				break
			}
			pending = append(pending, id.String())
		}
		r.groups = append(r.groups, g.Name, g.Delivered.String(), strings.Join(pending, " "))
	}
	return r
}

// args are the script's arguments after the first. Names may be any bytes, so they are not in JSON.
func (r *copyRequest) args() []any {
	if r == nil {
		return nil
	}
	return append([]any{r.digests}, r.groups...)
}
