package keyspace

import (
	"context"
	"errors"

	"weir/internal/retention"
	"weir/rules"
)

// ErrReplaced means that the key no longer holds the stream that was inspected. Nothing more was removed.
var ErrReplaced = errors.New("the key kept turning into another stream")

// A Trimmer is the executor that removes entries. It takes short steps, which trim.lua checks and makes
// atomically, so it is safe beside any producer, consumer or other sweeper. Each brings Stream up to date.
type Trimmer struct {
	Stream  *Stream
	Scripts bool // as in [Abilities]; without them, only maxlen and minid can be applied

	Proceed func() error // asked just before each step; an error ends the cut
	Stepped func(Step)   // told of each step, one that failed halfway included

	// A cut that archives takes only what is in Copy, which may be nil. Where it could
	// take more, it adds to Wanted and ends with [retention.Unarchived].
	Copy   *Copy
	Wanted Wanted

	started bool   // the script has run
	mark    string // by which the script knows the stream again, while a cut rests on the entries' sizes
}

// A Step is what one command removed.
type Step struct {
	Removed int64
	From    rules.ID // the stream's first entry before it
	Unread  []int64  // how many of those each group had not read; nil if that is not known, or none was removed
}

// Apply takes steps until the cut is made, or something stands in the way.
func (t *Trimmer) Apply(ctx context.Context, cut retention.Cut) (retention.Outcome, error) {
	switch {
	case !t.Scripts:
		return retention.Outcome{}, t.applyPlainly(ctx, cut)
	case cut.Limit == retention.Size:
		return t.applySize(ctx, cut)
	}
	r := newRequest(cut)
	return t.repeat(ctx, &r)
}

// DropEmptyNode drops a first node that has no entry, unless a step has done so.
// An exact MINID can leave one, and Redis 8.8.0 cannot load it.
func (t *Trimmer) DropEmptyNode(ctx context.Context) (err error) {
	if t.Scripts && t.mayHaveEmptyNode() {
		r := newRequest(retention.Cut{Limit: retention.Floor}) // below 0-0, so it takes no entry
		_, err = t.step(ctx, &r)
	}
	return err
}

// mayHaveEmptyNode cannot be narrower. XINFO does not show such a node, and no counter rules one
// out: those of data from Redis 6.2 show no deletions, and ACKED leaves no trace in them.
func (t *Trimmer) mayHaveEmptyNode() bool {
	return !t.started && t.Stream.Nodes > min(t.Stream.Length, 1)
}

// repeat takes steps while there is more to do. A size is
// allowed what producers add meanwhile, or the cut would not end.
func (t *Trimmer) repeat(ctx context.Context, r *request) (retention.Outcome, error) {
	s := t.Stream
	limit, length := r.MaxBytes, s.Length
	for {
		reply, err := t.step(ctx, r)
		if err != nil || !reply.more {
			return reply.Outcome, err
		}
		if added := s.Length + r.removed - length; limit > 0 && added > 0 {
			r.MaxBytes = limit + added*(s.Bytes/max(1, s.Length))
		}
	}
}

// applySize goes by MEMORY USAGE first, and then by reading, where records hide the size of the entries.
func (t *Trimmer) applySize(ctx context.Context, cut retention.Cut) (retention.Outcome, error) {
	const maxRounds = 4 // one that stands still needs three at most
	s := t.Stream
	for round := 1; ; round++ {
		r := newRequest(cut)
		outcome, err := t.repeat(ctx, &r)
		if err != nil || outcome.Obstacle != "" || t.mark == "" {
			return outcome, err
		}
		t.mark = "" // the first page rests on nothing earlier
		keep, oldest, err := s.NewestToFill(r.MaxBytes, AllPages, func(from rules.ID, count int64) ([]retention.Entry, error) {
			reply, err := t.step(ctx, &request{Below: r.Below, Measured: true, Resume: from.String(), Read: count})
			return reply.entries, err
		})
		if err != nil || oldest.IsZero() {
			return outcome, err
		}
		r = newRequest(cut)
		r.MaxBytes, r.Below, r.Keep = 0, oldest.String(), keep // the count guards against deletions since, the ID against additions
		outcome, err = t.repeat(ctx, &r)
		fewerRecords := cut.References == rules.DelRef && r.removed > 0 // they hide less of the size
		if err != nil || !fewerRecords || round == maxRounds {
			return outcome, err
		}
	}
}

// proceed returns when the next step may be sent at once.
func (t *Trimmer) proceed(ctx context.Context) error {
	if err := t.Stream.DB.Pacer.wait(ctx); err != nil {
		return err
	}
	return t.Proceed()
}

// took accounts for entries that a step removed, of so many. It keeps the size roughly right without asking again.
func (s *Stream) took(removed, of int64) {
	s.measured = s.measured && removed == 0
	s.Bytes -= int64(float64(s.Bytes) * min(1, float64(removed)/float64(max(1, of))))
}
