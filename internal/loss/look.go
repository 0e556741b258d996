package loss

import (
	"slices"
	"sort"
	"strings"
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// A Look is a stream at one moment. The zero value is that of a key which does not exist.
type Look struct {
	Asked time.Time
	Now   int64 // Redis's clock at that time or before, in Unix milliseconds; 0 if it is not known
	Server

	Length      int64
	Added       int64 // or [retention.Unknown]
	First, Last rules.ID
	MaxDeleted  rules.ID
	Groups      []Group // by name
}

// A Server is how far the counters of a look can be trusted.
type Server struct {
	Epoch    uint64 // from 1; counters of different epochs cannot be compared
	Reads    ReadCounter
	Promoted bool // it may have been a replica, which before Redis 8 does not keep entries-read up to date
}

// A ReadCounter is how a server keeps a group's entries-read. It is never above the group's position.
type ReadCounter uint8

// The ways.
const (
	MayFallShort ReadCounter = iota // either of the others
	CountsReads                     // it stays short by every entry that the group has missed
	SkipsGaps                       // it moves up to the position whenever the group reads
)

// A Group is a consumer group in a [Look].
type Group struct {
	retention.Group
	Unread        Range
	OldestPending rules.ID // of those at or above the stream's first entry; zero if there is none

	// These go back to the look before.
	Active    []string   // the consumers that have asked for entries, or been given some
	Unlisted  bool       // there are too many consumers to tell
	Bodiless  []rules.ID // the pending records that the stream's first entry has passed, in order
	More      int64      // further ones, above those
	Rechecked bool       // Bodiless goes back to where [Book.Rechecks] said

	PendingUnknown bool // weir may not list the records, and some have no entry
}

// A Range is a number that is known only within bounds, which it may equal.
type Range struct{ Least, Most int64 }

// Exactly returns the Range of one number.
func Exactly(n int64) Range { return Range{n, n} }

// Exact reports whether the number is known.
func (r Range) Exact() bool { return r.Least == r.Most }

// NewLook returns the look that gave this state. Unread is exact where the state shows it, or it follows from
// the look before, which may be nil. The caller can count the rest, and fills in what goes back to that look.
func NewLook(s *retention.Stream, server Server, before *Look) *Look {
	l := &Look{Server: server, Length: s.Length, Added: s.Added, First: s.First, Last: s.Last, MaxDeleted: s.MaxDeleted}
	for _, g := range s.Groups {
		l.Groups = append(l.Groups, Group{Group: g, Unread: l.unread(g, before)})
	}
	slices.SortFunc(l.Groups, func(a, b Group) int { return strings.Compare(a.Name, b.Name) })
	return l
}

func (l *Look) unread(g retention.Group, before *Look) Range {
	switch {
	case l.Length == 0 || g.Delivered.Compare(l.Last) >= 0:
		return Exactly(0)
	case g.Delivered.Compare(l.First) < 0:
		return Exactly(l.Length)
	}
	possible := Range{0, l.Length - 1}
	if l.MayHaveDeleted(l.First) { // entries-read may be short for it, and XDEL can remove an unread entry without a trace
		return possible
	}
	possible.Least = 1
	if g.Read != retention.Unknown && l.Added-g.Read >= 1 {
		possible.Most = min(possible.Most, l.Added-g.Read)
		if l.Reads == SkipsGaps && l.Added-g.Read < l.Length {
			return Exactly(l.Added - g.Read)
		}
	}

	was := before.Group(g.Name)
	if was == nil || !before.counted() || l.MayHaveDeleted(before.Start()) || !l.Spares(before, was) || l.Epoch != before.Epoch {
		return possible
	}
	change := l.Added - before.Added
	if g.Delivered != was.Delivered {
		if g.Read == retention.Unknown || was.Read == retention.Unknown || g.Read <= was.Read {
			return possible
		}
		change -= g.Read - was.Read
	}
	if r := (Range{max(possible.Least, was.Unread.Least+change), min(possible.Most, was.Unread.Most+change)}); r.Least <= r.Most {
		return r
	}
	return possible
}

// Group returns nil if the look, which may be nil, has no group of that name.
func (l *Look) Group(name string) *Group {
	if l == nil {
		return nil
	}
	i, found := sort.Find(len(l.Groups), func(i int) int { return strings.Compare(name, l.Groups[i].Name) }) // reads nothing that Settle writes
	if !found {
		return nil
	}
	return &l.Groups[i]
}

// Shows reports whether a look at that state would be this one again.
func (l *Look) Shows(s *retention.Stream, epoch uint64) bool {
	same := l.Epoch == epoch && l.Length == s.Length && l.Added == s.Added && l.First == s.First && l.Last == s.Last && len(l.Groups) == len(s.Groups)
	return same && !slices.ContainsFunc(s.Groups, func(g retention.Group) bool {
		was := l.Group(g.Name)
		return was == nil || was.Delivered != g.Delivered || was.Pending != g.Pending
	})
}

// Start returns the ID below which no entry is left.
func (l *Look) Start() rules.ID {
	if l.Length == 0 {
		return retention.After(l.Last)
	}
	return l.First
}

// Spares reports whether the IDs alone show that no trim since an earlier look has taken what its group had yet to read.
func (l *Look) Spares(before *Look, g *Group) bool {
	return l.Start().Compare(before.nextFor(g)) <= 0
}

// nextFor returns the lowest ID that the group could be given next.
func (l *Look) nextFor(g *Group) rules.ID {
	return retention.Higher(l.Start(), retention.After(g.Delivered))
}

// Follows reports whether the look can be of the same stream as an earlier one.
func (l *Look) Follows(before *Look) bool {
	if !l.Exists() || !before.Exists() {
		return false
	}
	if l.Epoch != before.Epoch { // the stream may have gone back, but not to nothing
		return before.Length == 0 || l.Last.Compare(before.First) >= 0 && (l.Start().Compare(before.Last) <= 0 || l.onward(before))
	}
	return l.onward(before)
}

// onward reports whether adding and removing entries can have led from one look to the other.
func (l *Look) onward(before *Look) bool {
	if l.Last.Compare(before.Last) < 0 || before.Length > 0 && l.Start().Compare(before.First) < 0 {
		return false
	}
	if !l.counted() || !before.counted() { // it has neither an entry nor a group of the old one
		return l.Start().Compare(before.Last) <= 0 || len(l.Groups) > 0 || len(before.Groups) == 0
	}
	least := before.gone()
	switch {
	case l.Start().Compare(before.Last) > 0:
		least = before.Added
	case l.Start() != before.Start() && before.Length > 0:
		least++
	}
	return l.Added >= before.Added && l.gone() >= least
}

// MayHaveDeleted reports whether XDEL can have taken an entry of that ID, or a higher one.
func (l *Look) MayHaveDeleted(id rules.ID) bool { return !l.counted() || id.Compare(l.MaxDeleted) <= 0 }

// shortfall returns how far a group's entries-read is behind its position, if it has so many entries to read.
func (l *Look) shortfall(g *Group, unread int64) int64 { return l.Added - unread - g.Read }

// livePending returns the most entries that a group has pending, and that are still there.
func (l *Look) livePending(g *Group) int64 {
	if g.OldestPending.IsZero() && !g.PendingUnknown {
		return 0
	}
	return min(g.Pending, l.Length-g.Unread.Least)
}

// Exists reports whether there was a stream to look at.
func (l *Look) Exists() bool { return l.Epoch != 0 }

func (l *Look) counted() bool { return l.Added != retention.Unknown }
func (l *Look) gone() int64   { return l.Added - l.Length }

func (l *Look) behind(g *Group) bool { return g.Delivered.Compare(l.Start()) < 0 }
