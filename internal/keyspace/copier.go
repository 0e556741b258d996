package keyspace

import (
	"context"

	"weir/internal/archive"
	"weir/rules"
)

// A Copier makes the copies of one stream. While the caller stores and trims one, it
// reads the next, so Stop must follow. The zero value is ready to use.
type Copier struct {
	from rules.ID // where the next starts
	next chan copyResult
	stop context.CancelFunc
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
		r.Stop()
		result.copy, result.segment, result.err = s.copy(ctx, from, w)
	}
	r.Stop()
	if c := result.copy; result.err == nil && !c.Whole {
		next, state, rest := make(chan copyResult, 1), *s, w.after(c)
		ctx, stop := context.WithCancel(ctx)
		r.from, r.next, r.stop = c.Next, next, stop
		go func() {
			following, segment, err := state.copy(ctx, c.Next, rest)
			next <- copyResult{following, segment, err}
		}()
	}
	return result.copy, result.segment, result.err
}

// Stop gives up the copy that is being read ahead, if there is one.
func (r *Copier) Stop() {
	if r.stop != nil {
		r.stop()
	}
	*r = Copier{}
}
