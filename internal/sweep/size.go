package sweep

import (
	"context"
	"math"

	"weir/rules"
)

// This file is about max_bytes, which limits a stream's entries. MEMORY USAGE also counts
// the records of its groups and idempotent producers, which no trim frees.

// recordBounds is the most that MEMORY USAGE counts for a group's records, in bytes.
// trim.lua multiplies them by what it counts, and takes that off.
type recordBounds struct {
	Group    int64 `json:"group"`
	Consumer int64 `json:"consumer"`
	NameByte int64 `json:"name_byte"` // for each byte in the name of either
	Pending  int64 `json:"pending"`

	MostConsumers int64 `json:"most_consumers"` // past this, listing their names would hold Redis too long
}

// A name is kept twice, in allocations that are rounded up by a quarter at most. A pending ID lies
// in two radix trees, and takes up to four nodes in each, which older servers count as 244 bytes apiece.
var bounds = recordBounds{Group: 300, Consumer: 300, NameByte: 3, Pending: 2100, MostConsumers: 3000}

// entryBytes is the least that an entry takes beside its values. trim.lua has it too.
const entryBytes = 8

// entriesGuess returns about the least that the entries take. It knows no names and nothing
// of idempotent producers, so it may say whether to read, but never whether to trim.
func (s *stream) entriesGuess() int64 {
	bytes := s.bytes
	for _, g := range s.groups {
		bytes -= bounds.Group + g.consumers*bounds.Consumer + g.pending*bounds.Pending
	}
	return bytes
}

// worthReading reports whether the stream is over max_bytes by enough to pay for reading its entries.
func (s *stream) worthReading() bool {
	limit := s.rule.MaxBytes
	return limit > 0 && s.bytes-limit > limit/10 && s.nodes > 1
}

// A pageReader reads back from an ID, until it has count entries. It may stop once they take that many bytes.
type pageReader func(from string, count, bytes int64) (span, error)

// newestToFill returns how many of the newest entries take at least max_bytes, and
// the ID of the oldest of them. The ID is zero if they have not all been read: then
// the number is an estimate, or the stream's length if all its entries seem to fit.
func (s *stream) newestToFill(pages int, read pageReader) (int64, rules.ID, error) {
	const sample = 100 // entries that give a fair mean
	limit, length := s.rule.MaxBytes, s.length
	mean, mayFit := max(1, s.bytes/max(1, length)), s.entriesGuess()/3 <= limit
	var n, bytes int64
	for page, from := 0, s.last.String(); page < pages; page++ {
		count := min(max(1, min(limit-bytes, pageBytes)/mean), max(sample, n), pageEntries)
		got, err := read(from, count, limit-bytes)
		if err != nil || got.n == 0 {
			return length, rules.ID{}, err
		}
		n, bytes = n+got.n, bytes+got.bytes
		if bytes >= limit {
			return n, got.last, nil
		}
		mean, from = bytes/n, "("+got.last.String()
		if mayFit && n >= sample && limit/mean >= length-length/10 {
			return length, rules.ID{}, nil
		}
	}
	return min(max(n, limit/mean), length), rules.ID{}, nil
}

// overSize estimates what max_bytes removes. It takes the entries to be all alike,
// unless the newest show that more must go. c.bytes must have been measured.
func (c counter) overSize(ctx context.Context) (tally, error) {
	limit := c.rule.MaxBytes
	if limit == 0 || c.bytes <= limit || c.nodes <= 1 {
		return tally{}, nil
	}
	bytes, err := c.leastEntryBytes(ctx)
	if err != nil {
		return tally{}, err
	}
	var over int64
	if bytes > limit {
		over = int64(math.Ceil(float64(c.length) * float64(bytes-limit) / float64(bytes)))
	}
	if !c.worthReading() {
		return tally{min(over, c.length-1), true}, nil
	}
	keep, _, err := c.newestToFill(c.pages, func(from string, count, _ int64) (s span, err error) {
		reply, err := c.do(ctx, "XREVRANGE", c.key, from, "-", "COUNT", count)
		if err != nil && causeOf(err) == Denied {
			return s, nil
		}
		if err == nil {
			c.pacer.charge(int64(len(reply.words)))
			err = s.extend(reply)
		}
		return s, err
	})
	return tally{min(max(over, c.length-keep), c.length-1), true}, err
}

// leastEntryBytes estimates what measure in trim.lua finds: 0 if the records have no bound.
func (c counter) leastEntryBytes(ctx context.Context) (int64, error) {
	var consumers int64
	for _, g := range c.groups {
		consumers += g.consumers
	}
	bytes := c.entriesGuess()
	switch {
	case c.idempotent || consumers > bounds.MostConsumers:
		return 0, nil
	case len(c.groups) == 0 || bytes <= c.rule.MaxBytes:
		return bytes, nil
	}
	names, err := c.do(ctx, "XINFO", "STREAM", c.key, "FULL", "COUNT", 1)
	if err != nil {
		return 0, err
	}
	c.pacer.charge(consumers)
	return bytes - names.values*bounds.NameByte, nil // the names are among the reply's deeper values
}
