// Package keyspace is Redis as the sweeper and the commands that only read see it.
//
// A [Walk] finds streams and reads their state. Only a [Copy] keeps payloads. Two executors take the
// cuts of package retention: a [Trimmer] makes them, and [Counter.DryRun] only counts.
// A [Pacer] spreads all commands over time.
package keyspace

import (
	"context"
	"slices"
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// maxCounter is more entries than any stream has seen, and the most that a script counts exactly.
const maxCounter = 1<<53 - 1

// A Stream is a key in a database, and what Redis last said of it.
type Stream struct {
	DB   *Database
	Key  string
	Rule *rules.Rule // nil if none matches

	retention.Stream
	Asked    time.Time // the state is no older than this
	Epoch    uint64    // that the state is from: see [upstream.Node.Epoch]
	Unopened bool      // only Bytes is known: see [Exposure]
	Released bool      // expire_groups has just taken a group, so protect_unacked does not wait for a first one

	measured   bool  // Bytes is no sample
	indexNodes int64 // of its radix tree
}

// Limited reports whether a rule sets limits for the stream.
func (s *Stream) Limited() bool { return s.Rule != nil && !s.Rule.Exempt }

// Ref returns the stream's name for a report.
func (s *Stream) Ref() Ref { return NewRef(s.DB.Index, s.Key, s.Rule) }

// AskedAt returns Asked by Redis's clock, or a little earlier; 0 if the clock is not known.
func (s *Stream) AskedAt() int64 {
	return max(0, s.DB.Server().Now-time.Since(s.Asked).Milliseconds()-1)
}

// Inspect reads the stream's state.
func (s *Stream) Inspect(ctx context.Context) error {
	return s.DB.inspect(ctx, []*Stream{s}, func(_ *Stream, err error) error { return err })
}

// InspectAll reads the state of streams from any databases, in pipelines. It calls each for those that it could read.
func InspectAll(ctx context.Context, streams []*Stream, each func(*Stream)) {
	in := make(map[*Database][]*Stream)
	for _, s := range streams {
		in[s.DB] = append(in[s.DB], s)
	}
	for d, streams := range in {
		for batch := range slices.Chunk(streams, d.Pacer.batch()) {
			if d.inspect(ctx, batch, func(s *Stream, err error) error {
				if err == nil {
					each(s)
				}
				return nil
			}) != nil {
				break
			}
		}
	}
}

// Measure replaces the sampled size, which can be off by orders of magnitude.
func (s *Stream) Measure(ctx context.Context) error {
	const sampledNodes = 5
	if s.measured || s.Nodes <= sampledNodes || s.Bytes == 0 {
		return nil
	}
	reply, err := s.DB.do(ctx, "MEMORY", "USAGE", s.Key, "SAMPLES", 0)
	if err != nil {
		return err
	}
	s.DB.Pacer.chargeWork(s.Nodes)
	s.Bytes, s.measured = reply.number(), true
	return nil
}

// update takes the stream's state from the fields of XINFO STREAM and XINFO GROUPS, unless one cannot be read.
func (s *Stream) update(all []fields, asked time.Time) {
	f, next := all[0], retention.Stream{Bytes: s.Bytes, Level: s.Level, Active: s.Active}
	next.Length, next.Nodes = f.number("length", 0), f.number("radix-tree-keys", 0)
	next.First, next.Last = f.id("first-entry"), f.id("last-generated-id")
	next.Added, next.MaxDeleted = f.counter("entries-added", next.Length, maxCounter), f.id("max-deleted-entry-id")
	next.Idempotent = f.number("pids-tracked", 0) > 0
	s.indexNodes = f.number("radix-tree-nodes", 0)
	for _, f := range all[1:] {
		g := retention.Group{
			Name:      f.byName["name"],
			Consumers: f.number("consumers", 0),
			Pending:   f.number("pending", 0),
			Delivered: f.id("last-delivered-id"),
			Read:      f.counter("entries-read", 0, next.Added),
			Lag:       f.counter("lag", 0, maxCounter),
		}
		if g.Read == retention.Unknown && f.byName["entries-read"] != "" {
			g.Lag = retention.Unknown // Redis works it out from entries-read
		}
		next.Groups = append(next.Groups, g)
	}
	s.DB.Pacer.chargeWork(workPerGroup * int64(len(next.Groups)))
	if *f.err == nil {
		s.Stream, s.Asked, s.Epoch = next, asked, s.DB.Node.Epoch()
	}
}
