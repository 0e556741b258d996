// Package restore puts archived entries back into Redis, under their own IDs.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"weir/internal/archive"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/rules"
)

// A Result is what became of the entries.
type Result struct {
	Added   int64
	Present int64 // from an earlier run

	Passed   Skipped // the target lacks them, and its last ID is not below theirs
	Outdated Skipped // an entry that was archived later has the same ID
}

// Skipped are entries that could not be restored.
type Skipped struct {
	Count int64
	First rules.ID
}

func (s *Skipped) add(id rules.ID) { s.Count, s.First = s.Count+1, cmp.Or(s.First, id) }

// Run adds the entries, which are as [archive.Archive.Read] gives them, to a target that may not exist yet.
// If the target holds any other entry, it writes nothing. The Result is true also beside an error.
func Run(ctx context.Context, target *keyspace.Stream, entries iter.Seq2[archive.Entry, error]) (r Result, err error) {
	b := batch{target: target, added: &r.Added}
	if err := b.tryTransaction(ctx); err != nil {
		return r, err
	}
	next, stop := iter.Pull2(target.Entries(ctx))
	defer stop()
	has, err, more := next()
	for e, unread := range newest(entries, &r.Outdated) {
		switch {
		case err != nil || unread != nil:
			return r, brokenOff(cmp.Or(err, unread))
		case more && has.ID == e.ID && slices.Equal(has.Fields, e.Fields):
			r.Present++
			has, err, more = next()
		case more && has.ID.Compare(e.ID) <= 0:
			return r, errForeign(target, has)
		case e.ID.Compare(target.Last) <= 0:
			r.Passed.add(e.ID)
		default:
			err = b.add(ctx, e)
		}
	}
	if err == nil && more {
		return r, errForeign(target, has)
	}
	if err == nil {
		err = b.send(ctx)
	}
	return r, brokenOff(err)
}

var errDenied = errors.New("weir's user may not write the stream; allow it with ACL SETUSER <user> +xadd +multi +exec, and the key's pattern")

// brokenOff words an error for the terminal. It quotes the cause and does not wrap it, since that may hold any bytes.
func brokenOff(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "NOPERM"): // also inside EXECABORT
		return errDenied
	}
	return fmt.Errorf("the restore broke off, and goes on if it is run again: %s", display.Printable(err.Error()))
}

func errForeign(target *keyspace.Stream, e archive.Entry) error {
	return fmt.Errorf("%s holds other entries, such as %s, so nothing was written; restore into a new key", keyspace.Name(target.Key).Clipped(), e.ID)
}

// newest leaves out all but the last of the entries that share an ID.
func newest(entries iter.Seq2[archive.Entry, error], outdated *Skipped) iter.Seq2[archive.Entry, error] {
	return func(yield func(archive.Entry, error) bool) {
		var last archive.Entry
		for e, err := range entries {
			switch {
			case err != nil:
				yield(e, err)
				return
			case e.ID == last.ID:
				outdated.add(e.ID)
			case !last.ID.IsZero() && !yield(last, nil):
				return
			}
			last = e
		}
		if !last.ID.IsZero() {
			yield(last, nil)
		}
	}
}
