package archive

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"weir/internal/threads"
)

// Prune deletes the segments that are older than Keep, and what broken writes have left.
// It goes on past a file that it cannot delete, but not once the store has been silent for Patience. It returns how many segments have expired.
func (a *Archive) Prune(ctx context.Context) (int64, error) {
	const longestWrite = time.Hour
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(a.Patience, func() { cancel(noAnswer(a.Patience)) })
	defer silence.Stop()
	var expired atomic.Int64
	err := abandonable(ctx, func(ctx context.Context) error {
		failure := a.Store.Tidy(time.Now().Add(-longestWrite))
		if a.Keep == 0 {
			return failure
		}
		cutoff := time.Now().Add(-a.Keep)
		for f, err := range a.Store.List(ctx, root) {
			silence.Reset(a.Patience)
			if _, ours := parseSegment(f); ours && f.Written.Before(cutoff) {
				if err = a.Store.DeleteOlder(ctx, f.Name, cutoff); err == nil {
					expired.Add(1)
				}
			}
			failure = cmp.Or(failure, err)
		}
		return failure
	})
	if err != nil {
		err = Error{"prune", a.Store, err}
	}
	return expired.Load(), err
}

// PruneRegularly prunes now, and then every tenth of Keep but at least hourly, until ctx ends.
func (a *Archive) PruneRegularly(ctx context.Context, log *slog.Logger) {
	pause := min(max(time.Second, cmp.Or(a.Keep/10, time.Hour)), time.Hour)
	for failing := false; ; {
		giveBack := threads.Borrow()
		expired, err := a.Prune(ctx)
		giveBack()
		if expired > 0 {
			log.Info("segments older than keep were deleted", "count", expired)
		}
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("old files stay in the archive", "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}
