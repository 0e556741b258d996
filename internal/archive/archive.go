// Package archive keeps stream entries outside Redis: segments, and the stores that hold them.
// docs/appendix.md defines the format.
//
// A segment's name follows from its content, and there is no index. So any number of
// writers need no agreement, a crash leaves nothing to repair, and readers drop the repeats.
package archive

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"weir/config"
	"weir/internal/display"
)

// A write may take leastPatience, and a second more for each slowestRate bytes.
const (
	leastPatience = 10 * time.Second
	slowestRate   = 256 << 10

	retryAfter = time.Second
)

// An Archive is a store, and how it is faring. It is safe for concurrent use.
type Archive struct {
	Store      Store
	Keep       time.Duration // 0 is for ever
	FlushAfter time.Duration
	Patience   time.Duration // that any write is given

	mu      sync.Mutex
	failure error
	failed  time.Time
	stalled bool // a write has timed out, and the store has not answered since
}

// Open returns the Archive that the configuration names. It does not touch the store.
func Open(c *config.Archive) (a *Archive, err error) {
	a = &Archive{Store: Dir(c.Dir), Keep: c.Keep, FlushAfter: c.FlushAfter, Patience: leastPatience}
	if c.S3 != nil {
		a.Store, err = openBucket(c.S3)
	}
	return a, err
}

// An Error is a failure of the store. Its text is safe to show.
type Error struct {
	doing string
	store Store
	cause error
}

func (e Error) Error() string {
	return display.Printable(display.Clip(fmt.Sprintf("cannot %s the archive in %s: %v", e.doing, e.store, e.cause), 1024))
}

func (e Error) Unwrap() error { return e.cause }

// Write returns nil once the segment is durable. Its error is an [Error], unless ctx has ended. It ends the Builder.
func (a *Archive) Write(ctx context.Context, b *Builder) error {
	if err := a.Stalled(); err != nil {
		return err
	}
	name, content := b.finish()
	patience := a.Patience + time.Duration(len(content))*time.Second/slowestRate
	err := a.within(ctx, patience, func(ctx context.Context) error { return a.Store.Put(ctx, name, content) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	a.note(err)
	return err
}

// Try returns an error unless the store takes a write.
func (a *Archive) Try(ctx context.Context) error { return a.within(ctx, a.Patience, a.Store.Try) }

var errNoAnswer = errors.New("no answer")

func noAnswer(in time.Duration) error {
	return fmt.Errorf("%w in %s", errNoAnswer, in.Round(time.Second))
}

func (a *Archive) within(ctx context.Context, patience time.Duration, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, noAnswer(patience))
	defer cancel()
	if err := abandonable(ctx, write); err != nil {
		return Error{"write to", a.Store, err}
	}
	return nil
}

// abandonable returns when ctx ends, even if do hangs in the file system.
func abandonable(ctx context.Context, do func(context.Context) error) error {
	done := make(chan error, 1)
	go func() { done <- do(ctx) }()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (a *Archive) note(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failure, a.failed, a.stalled = err, time.Now(), errors.Is(err, errNoAnswer)
}

// Err returns why the last write failed, until the store works again. A nil Archive has no error.
func (a *Archive) Err() error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.failure
}

// Stalled returns the error with which a write would fail at once. That is so after a
// timeout, or each stream in turn would hold the sweeper up. [Archive.Watch] ends it.
func (a *Archive) Stalled() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stalled {
		return a.failure
	}
	return nil
}

// Watch tries the store at first and while it fails, and logs the changes, until ctx ends.
func (a *Archive) Watch(ctx context.Context, log *slog.Logger) {
	if err := a.Try(ctx); err != nil && ctx.Err() == nil {
		a.note(err)
	}
	for failing := false; ctx.Err() == nil; {
		switch err := a.Err(); {
		case err != nil && !failing:
			log.Error("the archive fails, so the rules that archive trim nothing short of their ceilings", "error", err)
			failing = true
		case err != nil:
			a.retry(ctx)
		case failing:
			log.Info("the archive works again")
			failing = false
		}
		select {
		case <-time.After(retryAfter):
		case <-ctx.Done():
		}
	}
}

// retry lets writes through again once the store answers. A full disk may take the trial
// and no segment, so the failure stands for as long as writes keep renewing it.
func (a *Archive) retry(ctx context.Context) {
	const renewedWithin = 5 * time.Second
	// With no limit on a directory's answer, so that a hung mount collects no threads.
	_, local := a.Store.(Dir)
	var err error
	if local {
		err = abandonable(ctx, a.Store.Try)
	} else {
		err = a.Try(ctx)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stalled = a.stalled && errors.Is(err, errNoAnswer)
	if err == nil && time.Since(a.failed) > renewedWithin {
		a.failure = nil
	}
}
