// Package restore puts archived entries back into Redis, under their own IDs.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/redis/go-redis/v9"

	"weir/internal/archive"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/retention"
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
func Run(ctx context.Context, target *keyspace.Stream, entries iter.Seq[archive.Entry]) (r Result, err error) {
	next, stop := iter.Pull2(target.Entries(ctx))
	defer stop()
	has, err, more := next()
	b := batch{target: target}
	for e := range newest(entries, &r.Outdated) {
		switch {
		case err != nil:
			return r, err
		case more && has.ID == e.ID && slices.Equal(has.Fields, e.Fields):
			r.Present++
			has, err, more = next()
		case more && has.ID.Compare(e.ID) <= 0:
			return r, errForeign(target, has)
		case e.ID.Compare(target.Last) <= 0:
			r.Passed.add(e.ID)
		case b.add(e):
			err = b.send(ctx, &r)
		}
	}
	switch {
	case err != nil || ctx.Err() != nil:
		return r, cmp.Or(ctx.Err(), err)
	case more:
		return r, errForeign(target, has)
	}
	return r, b.send(ctx, &r)
}

func errForeign(target *keyspace.Stream, e archive.Entry) error {
	return fmt.Errorf("%s holds other entries, such as %s, so nothing was written; restore into a new key", keyspace.Name(target.Key).Clipped(), e.ID)
}

// newest leaves out all but the last of the entries that share an ID.
func newest(entries iter.Seq[archive.Entry], outdated *Skipped) iter.Seq[archive.Entry] {
	return func(yield func(archive.Entry) bool) {
		var last archive.Entry
		for e := range entries {
			if e.ID == last.ID {
				outdated.add(e.ID)
			} else if !last.ID.IsZero() && !yield(last) {
				return
			}
			last = e
		}
		if !last.ID.IsZero() {
			yield(last)
		}
	}
}

// A batch is sent as a transaction. In a pipeline, an XADD could succeed after one that
// a full Redis has refused, and no later run could add that one.
type batch struct {
	target   *keyspace.Stream
	commands [][]any
	bytes    int
}

// add reports whether the batch is full.
func (b *batch) add(e archive.Entry) bool {
	args := []any{"XADD", b.target.Key, e.ID.String()}
	for _, text := range e.Fields {
		args, b.bytes = append(args, text), b.bytes+len(text)
	}
	b.commands, b.bytes = append(b.commands, args), b.bytes+len(b.target.Key)
	return len(b.commands) == retention.PageEntries || b.bytes >= retention.PageBytes
}

func (b *batch) send(ctx context.Context, r *Result) error {
	db := b.target.DB
	replies, err := db.Node.Client(db.Index).TxPipelined(ctx, func(tx redis.Pipeliner) error {
		for _, args := range b.commands {
			tx.Do(ctx, args...)
		}
		return nil
	})
	b.commands, b.bytes = nil, 0
	var first error // says more than EXECABORT does
	for _, reply := range replies {
		if first = cmp.Or(first, reply.Err()); reply.Err() == nil {
			r.Added++
		}
	}
	switch err = cmp.Or(first, err); {
	case err == nil:
		return nil
	case keyspace.CauseOf(err) == keyspace.Denied:
		return errors.New("weir's user may not write the stream; allow it with ACL SETUSER <user> +xadd +multi +exec, and the key's pattern")
	}
	return fmt.Errorf("the restore broke off, and goes on if it is run again: %s", display.Printable(err.Error()))
}
