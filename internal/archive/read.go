package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"weir/internal/display"
	"weir/internal/retention"
	"weir/rules"
)

// A Selection is some of a stream's entries.
type Selection struct {
	From, To rules.ID // both included
	Group    *string  // only what this group had not finished, unless nil
}

// Everything selects all entries.
var Everything = Selection{To: rules.ID{Ms: math.MaxUint64, Seq: math.MaxUint64}}

func (s Selection) overlaps(first, last rules.ID) bool {
	return first.Compare(s.To) <= 0 && last.Compare(s.From) >= 0
}

func (s Selection) touches(g Gap) bool {
	return s.overlaps(retention.After(g.After), retention.Before(g.Before))
}

func (s Selection) has(e Entry) bool {
	return s.overlaps(e.ID, e.ID) && (s.Group == nil || slices.Contains(e.Unfinished, *s.Group))
}

// Needs returns the segments that a reading must open, of a list that is in order:
// those that overlap the selection, and the neighbours that show a gap at its edges.
func (s Selection) Needs(segments []Segment) []Segment {
	var before, after rules.ID
	for _, segment := range segments {
		if segment.Last.Compare(s.From) < 0 {
			before = retention.Higher(before, segment.Last)
		}
		if segment.First.Compare(s.To) > 0 && after.IsZero() {
			after = segment.First
		}
	}
	return slices.DeleteFunc(slices.Clone(segments), func(segment Segment) bool {
		return !s.overlaps(segment.First, segment.Last) && segment.Last != before && segment.First != after
	})
}

// A Damage is a segment that cannot be read, or is not as it was written. None of its entries is given.
type Damage struct {
	Segment Segment
	Cause   error
}

func (d Damage) Error() string {
	return fmt.Sprintf("segment %s is damaged or cannot be read: %s", display.Printable(d.Segment.Name), display.Printable(d.Cause.Error()))
}

// load fails with a [Damage], or with an [Error] if another try may do better.
func (a *Archive) load(ctx context.Context, s Segment) (c contents, err error) {
	content, err := a.Store.Get(ctx, s.Name)
	if ctx.Err() != nil || errors.Is(err, errUnavailable) {
		return c, Error{"read", a.Store, cmp.Or(ctx.Err(), err)}
	}
	if err == nil {
		c, err = s.decode(content)
	}
	if err != nil {
		return c, Damage{s, err}
	}
	return c, nil
}

// A Reading is one pass over some of a stream's entries.
type Reading struct {
	Selection
	Segments []Segment // all the stream's, in order

	Opened func(s Segment, entries int) // told of each that the selection needs, with 0 if it is damaged
	Report func(error)                  // told of each [Damage] and [Gap] that touches the selection
}

// beyond returns the segments after those needed. If those end with a copy made ahead, only a later trim's tells whether a gap precedes it.
func (r Reading) beyond(needed []Segment) []Segment {
	if len(needed) == 0 {
		return nil
	}
	return r.Segments[slices.Index(r.Segments, needed[len(needed)-1])+1:]
}

// Read gives the entries in order, each once, and then an error if ctx has ended or the store is out of reach. An entry counts as
// unfinished if any copy says so. If a stream was made again, different entries may share an ID: then the one that was archived last comes last.
func (a *Archive) Read(ctx context.Context, r Reading) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var window []version // that later segments may overlap
		emit := func(n int) bool {
			for _, v := range window[:n] {
				if r.has(v.Entry) && !yield(v.Entry, nil) {
					return false
				}
			}
			window = window[n:]
			return true
		}
		var c chain
		var below int64 // entries before the segment in hand
		needed := r.Needs(r.Segments)
		for i, s := range slices.Concat(needed, r.beyond(needed)) {
			if i >= len(needed) && !slices.ContainsFunc(c.undecided(), r.touches) {
				break
			}
			final := countUpTo(window, retention.Before(s.First))
			if !emit(final) {
				return
			}
			below += int64(final)
			found, err := a.load(ctx, s)
			if _, passing := errors.AsType[Error](err); passing {
				yield(Entry{}, err)
				return
			}
			window = merge(window, found.entries, s.Written)
			through := below + int64(countUpTo(window, s.Last))
			for _, gap := range c.add(s, found.link, below, through) {
				if r.touches(gap) {
					r.Report(gap)
				}
			}
			if err != nil && r.overlaps(s.First, s.Last) {
				r.Report(err)
			}
			if i < len(needed) {
				r.Opened(s, len(found.entries))
			}
		}
		emit(len(window))
	}
}

// A version is an entry, and when it was last archived.
type version struct {
	Entry
	written time.Time
}

func countUpTo(window []version, last rules.ID) int {
	return sort.Search(len(window), func(i int) bool { return window[i].ID.Compare(last) > 0 })
}

// merge returns both lists in one, by ID and then by time, with the copies of an entry made one.
func merge(window []version, entries []Entry, written time.Time) []version {
	merged := make([]version, 0, len(window)+len(entries))
	for _, e := range entries {
		for len(window) > 0 && window[0].ID.Compare(e.ID) < 0 {
			merged, window = append(merged, window[0]), window[1:]
		}
		start, v := len(merged), version{e, written}
		for ; len(window) > 0 && window[0].ID == e.ID; window = window[1:] {
			if slices.Equal(window[0].Fields, e.Fields) {
				v.join(window[0])
			} else {
				merged = append(merged, window[0])
			}
		}
		merged = append(merged, v)
		slices.SortStableFunc(merged[start:], func(a, b version) int { return a.written.Compare(b.written) })
	}
	return append(merged, window...)
}

func (v *version) join(other version) {
	v.Unfinished = slices.Concat(v.Unfinished, other.Unfinished)
	slices.Sort(v.Unfinished)
	v.Unfinished = slices.Compact(v.Unfinished)
	if other.written.After(v.written) {
		v.written = other.written
	}
}
