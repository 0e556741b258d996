package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// Segments returns those of a stream, by their first IDs.
func (a *Archive) Segments(ctx context.Context, s Stream) ([]Segment, error) {
	var segments []Segment
	for f, err := range a.Store.List(ctx, s.folder()) {
		if err != nil {
			return nil, Error{"list", a.Store, err}
		}
		if segment, ok := parseSegment(f); ok {
			segments = append(segments, segment)
		}
	}
	slices.SortFunc(segments, func(a, b Segment) int { return cmp.Compare(a.Name, b.Name) })
	return segments, nil
}

// A Holding is all that the archive has of one stream.
type Holding struct {
	Stream
	Segments, Bytes int64
	First, Last     rules.ID
	Written         time.Time // its newest segment

	named bool // Key is known; until then it is the folder's name
}

// Holdings returns one for each stream, by database and key. It goes by the segments' names,
// but must read one for a key that is too long for those. seen is called for each segment.
func (a *Archive) Holdings(ctx context.Context, seen func(), report func(error)) ([]*Holding, error) {
	found := make(map[Stream]*Holding)
	for f, err := range a.Store.List(ctx, root) {
		if err != nil {
			return nil, Error{"list", a.Store, err}
		}
		s, ok := parseSegment(f)
		if !ok {
			continue
		}
		seen()
		folder := Stream{s.db, s.folder}
		h := cmp.Or(found[folder], &Holding{Stream: folder, First: s.First})
		found[folder] = h
		h.add(s)
		if h.named {
			continue
		}
		if key, whole := unescapeKey(s.folder); whole {
			h.Key, h.named = key, true
		} else if c, err := a.load(ctx, s); err == nil {
			h.Key, h.named = c.key, true
		} else {
			report(err)
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *Holding) int { return cmp.Or(cmp.Compare(a.DB, b.DB), cmp.Compare(a.Key, b.Key)) }), nil
}

func (h *Holding) add(s Segment) {
	h.Segments, h.Bytes = h.Segments+1, h.Bytes+s.Bytes
	h.First, h.Last = retention.Lower(h.First, s.First), retention.Higher(h.Last, s.Last)
	if s.Written.After(h.Written) {
		h.Written = s.Written
	}
}
