package sweep

import (
	"context"
	"errors"
	"time"

	"weir/internal/archive"
	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/rules"
)

// Under a rule that archives, a visit works in rounds:
//
//  1. The cuts run, but remove nothing that has no copy. They say how far they would reach.
//  2. A [keyspace.Copier] reads that far, or until a segment is full.
//  3. [archive.Archive.Write] returns once the segment is durable.
//  4. The cuts run again with the copy, and want more if it was not enough.
//
// The stream's first entry is the only cursor, so there is no state to keep, and several weirs need no election.
// Between 2 and 4 the key may get another stream with the same IDs, so the trim script checks the copy against the stream.
//
// A slow store must not slow other rules. So a sweep copies only for maxCopyTime, and leaves the rest to
// prompt visits, which have slots of their own and yield after longestTurn.

const (
	// longestTurn is how long a visit in Run goes on copying. Then other streams get their turn.
	longestTurn = 2 * time.Second

	// maxCopyTime is how long a sweep in Run spends copying what prompt visits could, or waiting for their copies.
	maxCopyTime = 2 * time.Second

	// overdueAfter is how long entries may wait for a prompt visit before the archive counts as behind.
	overdueAfter = 10 * time.Second

	// maxRetries bounds the copies that let no entry go, as when the stream keeps changing under them.
	maxRetries = 4

	// maxWholeCopies bounds those that had all that was wanted. A cut by size needs a few to close in
	// on its limit, but a consumer that keeps acknowledging would be chased with ever more.
	maxWholeCopies = 8
)

// A haste is how soon entries that are due must be archived.
type haste uint8

const (
	unhurried haste = iota // a small excess may wait for flush_after
	soon                   // by this visit or a prompt one
	atOnce                 // no later visit could make the cut
)

func hasteOf(s *keyspace.Stream) haste {
	switch {
	case s.Released:
		return atOnce
	case s.Level > 0: // under total_bytes, many small excesses make a large one
		return soon
	}
	return unhurried
}

// cutCopied has pass make cuts, which take only what has been copied and ask for more, until they
// ask for no more. Each round writes one segment, for all cuts together.
func (v *visit) cutCopied(ctx context.Context, t *keyspace.Trimmer, h haste, pass func() error) error {
	s := v.stream
	if v.Archive == nil {
		return keyspace.Problem{Rule: s.Rule.Name, What: "there is no archive block"}
	}
	began, end := time.Now(), s.Last
	v.cutShort = false
	var copied *keyspace.Copy
	var copier keyspace.Copier
	defer copier.Stop()
	for retries, whole := 0, 0; ; {
		before := s.Stream
		if err := v.takeCopied(t, copied, pass); err != nil || !t.Wanted.Any() {
			v.flushes.forget(s)
			return err
		}
		moved := s.First != before.First
		if copied != nil && !moved {
			retries++
		} else if copied != nil && copied.Whole {
			whole++
		}
		// The stream grows past its ceiling faster than it is copied.
		outrun := moved && copied != nil && !copied.Whole && s.Rule.HardMaxLen > 0 && s.Length > max(before.Length, s.Rule.HardMaxLen)
		// What is still wanted has fallen due since this call began, and is for the next visit.
		restIsNew := moved && (s.First.Compare(end) > 0 || copied != nil && copied.Whole && s.Last != end)
		switch {
		case outrun:
			return v.cutUncopied(ctx, t)
		case restIsNew || whole == maxWholeCopies:
			v.flushes.forget(s)
			due, err := v.leave(ctx)
			v.backlogged, v.cutShort = isLarge(s, due), true
			if err == nil && v.flushes != nil && time.Since(began) > longestTurn && v.backlogged {
				v.fallBehind()
			}
			return err
		case retries > maxRetries || v.flushes != nil && h != atOnce && time.Since(began) > longestTurn:
			v.fallBehind()
			return nil
		case h != atOnce && (copied == nil || copied.Whole):
			if postponed, err := v.postpone(ctx, h); postponed || err != nil {
				return err
			}
		}

		var err error
		copied, err = v.copy(ctx, &copier, s, s.First, t.Wanted)
		if isStoreError(err) {
			return v.cutUncopied(ctx, t)
		}
		if err != nil {
			return err
		}
	}
}

// takeCopied makes a pass with a copy, which may be nil.
func (v *visit) takeCopied(t *keyspace.Trimmer, copied *keyspace.Copy, pass func() error) error {
	t.Copy, t.Wanted = copied, keyspace.Wanted{}
	trimmed := v.trimmed
	err := pass()
	if copied != nil && v.account != nil {
		v.account.swept.Copied += max(0, copied.Below(v.stream.Start())-(v.trimmed-trimmed))
	}
	t.Copy = nil
	return err
}

// copy returns once a segment is durable. There is none if others have removed the entries first.
func (v *visit) copy(ctx context.Context, copier *keyspace.Copier, s *keyspace.Stream, from rules.ID, wanted keyspace.Wanted) (*keyspace.Copy, error) {
	failures := v.counters.ArchiveErrors.WithLabelValues(s.Rule.Name)
	if err := v.Archive.Stalled(); err != nil {
		failures.Inc()
		return nil, err
	}
	defer func(began time.Time) { v.copying += time.Since(began) }(time.Now())
	copied, segment, err := copier.Copy(ctx, s, from, wanted)
	if err != nil || copied.Len() == 0 {
		return copied, err
	}
	if err := v.Archive.Write(ctx, segment); err != nil {
		if isStoreError(err) {
			failures.Inc()
		}
		return nil, err
	}
	v.archived += copied.Len()
	v.counters.Archived.WithLabelValues(s.Rule.Name).Add(float64(copied.Len()))
	return copied, nil
}

// isStoreError reports whether the archive has failed, as against Redis.
func isStoreError(err error) bool {
	_, ok := errors.AsType[archive.Error](err)
	return ok
}

// cutUncopied holds the ceiling of a stream that the archive cannot keep up with.
func (v *visit) cutUncopied(ctx context.Context, t *keyspace.Trimmer) error {
	s, trimmed := v.stream, v.trimmed
	_, err := retention.Enforce(retention.WithoutArchive(s.Rule), &s.Stream, v.now, func(c retention.Cut) (retention.Outcome, error) { return v.apply(ctx, t, c) })
	v.unarchived += v.trimmed - trimmed
	v.fallBehind()
	return err
}

// fallBehind reports the archive as the obstacle, and has the stream visited again as soon as it can be.
func (v *visit) fallBehind() {
	v.outcome, v.flushAt, v.backlogged = retention.Outcome{Obstacle: retention.Unarchived}, time.Now(), true
	v.flushes.setBehind(v.stream, true)
}

// leave ends the cuts with some entries left to copy. It returns how many, and finds what else is in the way.
func (v *visit) leave(ctx context.Context) (keyspace.Removal, error) {
	due, err := (&keyspace.Counter{Stream: v.stream, Pages: 1}).DryRun(ctx, v.stream.Rule, v.now)
	v.outcome = retention.Outcome{Obstacle: due.Obstacle, Blocker: due.Blocker}
	return due, err
}

// isLarge reports whether more is due than may wait for flush_after.
func isLarge(s *keyspace.Stream, due keyspace.Removal) bool {
	return due.N > 0 && !retention.MayWait(s.Rule, &s.Stream, due.N)
}

// postpone reports whether the copying is left to a later visit: a small excess waits
// for flush_after, and a sweep hands over to prompt visits whatever could slow it down.
func (v *visit) postpone(ctx context.Context, h haste) (bool, error) {
	s := v.stream
	if v.flushes == nil || h == soon && !v.handsOver {
		return false, nil
	}
	due, err := v.leave(ctx)
	if err != nil {
		return false, err
	}
	small := h == unhurried && !due.Expired && retention.MayWait(s.Rule, &s.Stream, due.N) && !s.DB.Node.Status().Memory.NearlyFull()
	if flushAt := v.flushes.waitingSince(s).Add(v.Archive.FlushAfter); small && time.Until(flushAt) > 0 {
		v.flushes.setBehind(s, false)
		v.flushAt = flushAt
		return true, nil
	}
	lagging := v.flushes.isBehind(s) || v.Archive.Err() != nil
	if !v.handsOver || !small && !lagging && v.copying < maxCopyTime {
		return false, nil
	}
	v.flushAt, v.handedOver, v.backlogged = time.Now(), true, true
	waited := v.flushes.handOver(s)
	if lagging || waited > overdueAfter {
		v.fallBehind()
	}
	return true, nil
}

// inspectOnly stands in for a sweep's visit while a prompt one is archiving the stream. It changes nothing in Redis.
func (v *visit) inspectOnly(ctx context.Context) error {
	s := v.stream
	v.account, v.flushAt, v.backlogged = v.ledger.open(s), time.Now(), true
	if err := v.takeUpRule(ctx); err != nil || !s.Limited() {
		return err
	}
	if s.Budgeted() {
		use, err := v.measure(ctx)
		if err != nil {
			return err
		}
		v.noteBudgetUse(use)
	}
	if hasExpiries(s) {
		v.unexpired = retention.Unarchived
	}
	due, err := v.leave(ctx)
	if isLarge(s, due) || v.flushes.isBehind(s) || v.Archive.Err() != nil {
		v.outcome = retention.Outcome{Obstacle: retention.Unarchived}
	}
	return err
}

// emptyIdle archives and removes the entries of a stream that is to be unlinked with its groups. It reports whether all have gone.
func (v *visit) emptyIdle(ctx context.Context) (bool, error) {
	s := v.stream
	t := &keyspace.Trimmer{Stream: s, Scripts: true, Proceed: v.checkRule}
	cut := retention.Cut{Limit: retention.Idle, Below: retention.After(s.Last), Exact: true, Protect: true, Archive: true}
	err := v.cutCopied(ctx, t, atOnce, func() (err error) {
		v.outcome, err = v.apply(ctx, t, cut)
		return err
	})
	if v.outcome.Obstacle == retention.Unarchived {
		v.unexpired = retention.Unarchived
	}
	return s.Length == 0, err
}

// copyRest copies a stream from an ID on, and removes nothing. It returns the ID from which to go on, which is
// zero if the store has failed. It serves groups that are being destroyed: a copy made later, when the entries
// are trimmed, could no longer mark them as unfinished by those groups.
func (v *visit) copyRest(ctx context.Context, s *keyspace.Stream, from rules.ID) (rules.ID, error) {
	var copier keyspace.Copier
	defer copier.Stop()
	for from.Compare(s.Last) <= 0 {
		copied, err := v.copy(ctx, &copier, s, from, s.WantAhead())
		if isStoreError(err) {
			v.unexpired = retention.Unarchived
			return rules.ID{}, nil
		}
		if err != nil {
			return rules.ID{}, err
		}
		if copied.Whole {
			break
		}
		from = copied.Next
	}
	return retention.After(s.Last), nil
}
