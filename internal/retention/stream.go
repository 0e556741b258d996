// Package retention is the one model of what a rule removes from a stream. It does no I/O and reads no clock.
//
// [Enforce] turns a rule and a stream's state into cuts, and hands them to an executor. A sweep's
// executor trims, and a plan's only counts, so the two cannot disagree on what is to be done.
// Times are Redis's, in Unix milliseconds.
package retention

import (
	"math"
	"time"

	"weir/rules"
)

// Unknown stands for a counter that the server lacks, has no value for, or gives a value that cannot be true.
const Unknown = -1

// A Stream is the state of a stream at one moment.
type Stream struct {
	Length, Nodes int64
	Bytes         int64    // by MEMORY USAGE; 0 if that is denied
	First         rules.ID // zero if it is empty
	Last          rules.ID // the last one generated, whose entry may be gone
	Added         int64    // entries ever added, or Unknown
	MaxDeleted    rules.ID // the highest that XDEL removed
	Idempotent    bool     // it holds records of idempotent producers
	Groups        []Group

	Level  int64 // the most bytes that total_bytes leaves it; 0 if that is not known
	Active bool  // it may be in use, however old Last is, so expire_idle spares it
}

// A Group is the state of a consumer group.
type Group struct {
	Name               string
	Consumers, Pending int64
	Delivered          rules.ID
	Read, Lag          int64 // or Unknown
}

// The IDs that may be Unix milliseconds are those of 13 digits, from 2001 to 2286.
var (
	FirstTime     = rules.ID{Ms: 1e12}
	AfterLastTime = rules.ID{Ms: 1e13}
)

func isTime(id rules.ID) bool { return id.Compare(FirstTime) >= 0 && id.Compare(AfterLastTime) < 0 }

// timed reports whether an age applies to the stream. Only its oldest ID counts:
// newer ones that are ahead of the clock do not make the older ones any less old.
func (s *Stream) timed() bool { return isTime(s.First) || isTime(s.Last) && s.Length == 0 }

// Start returns the ID below which no entry is left.
func (s *Stream) Start() rules.ID {
	if s.Length == 0 {
		return After(s.Last)
	}
	return s.First
}

// Behind reports whether the group has read none of the entries that are left.
func (s *Stream) Behind(g Group) bool {
	if s.Length == 0 {
		return g.Delivered.Compare(s.Last) <= 0
	}
	return g.Delivered.Compare(s.First) < 0
}

// PerNode returns how many entries a node holds on average. Few means large
// entries, so work that is counted in nodes is bounded in bytes too.
func (s *Stream) PerNode() int64 { return min(max(1, s.Length/max(1, s.Nodes)), 100) }

// Between estimates the entries from one ID to just below another, as if all were evenly spread.
func (s *Stream) Between(from, to rules.ID) int64 {
	return int64(float64(s.Length) * (s.shareBelow(to) - s.shareBelow(from)))
}

func (s *Stream) shareBelow(id rules.ID) float64 {
	switch {
	case id.Compare(s.First) <= 0:
		return 0
	case id.Compare(s.Last) > 0:
		return 1
	case s.First.Ms == s.Last.Ms:
		return float64(id.Seq-s.First.Seq) / (float64(s.Last.Seq-s.First.Seq) + 1)
	}
	return float64(id.Ms-s.First.Ms) / (float64(s.Last.Ms-s.First.Ms) + 1)
}

// Age returns how old an ID is; 0 if it is not a time, or the clock is not known.
func Age(id rules.ID, now int64) time.Duration {
	if now == 0 || !id.IsTime(now) {
		return 0
	}
	return max(0, time.UnixMilli(now).Sub(time.UnixMilli(int64(id.Ms))))
}

// After returns the next ID. The highest has none, and is returned itself.
func After(id rules.ID) rules.ID {
	switch {
	case id.Seq < math.MaxUint64:
		return rules.ID{Ms: id.Ms, Seq: id.Seq + 1}
	case id.Ms < math.MaxUint64:
		return rules.ID{Ms: id.Ms + 1}
	}
	return id
}

// Before returns the ID below that of an entry, which is never 0-0.
func Before(id rules.ID) rules.ID {
	if id.Seq == 0 {
		id.Ms--
	}
	id.Seq-- // from 0, to the highest
	return id
}

// Lower returns the lower of two IDs.
func Lower(a, b rules.ID) rules.ID {
	if b.Compare(a) < 0 {
		return b
	}
	return a
}

// Higher returns the higher of two IDs.
func Higher(a, b rules.ID) rules.ID {
	if b.Compare(a) > 0 {
		return b
	}
	return a
}
