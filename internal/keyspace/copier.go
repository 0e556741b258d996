package keyspace

import (
	"context"

	"weir/internal/archive"
	"weir/rules"
)

// A Copier makes the copies of one stream. While the caller stores and trims one, it
// reads the next, until their context ends. The zero value is ready to use.
type Copier struct {
	from rules.ID // where the next starts
	next chan copyResult
}

type copyResult struct {
	copy    *Copy
	segment *archive.Builder
	err     error
}

// Copy reads wanted entries from an ID on, until a segment is full. There may be none left.
func (r *Copier) Copy(ctx context.Context, s *Stream, from rules.ID, w Wanted) (*Copy, *archive.Builder, error) {
	var result copyResult
	if r.next != nil && r.from == from {
		result = <-r.next
	} else {
		result.copy, result.segment, result.err = s.copy(ctx, from, w)
	}
	r.next = nil
	if c := result.copy; result.err == nil && !c.Whole {
		next, state, rest := make(chan copyResult, 1), *s, w.after(c)
		r.from, r.next = c.Next, next
		go func() {
			following, segment, err := state.copy(ctx, c.Next, rest)
			next <- copyResult{following, segment, err}
		}()
	}
	return result.copy, result.segment, result.err
}
