package sweep

import (
	"maps"
	"sync"
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/rules"
)

// forgetAfter is how many sweeps in a row must miss a stream for the ledger to drop
// it. One is too few: a sweep can miss a key that moves between cluster nodes.
const forgetAfter = 3

// A ledger remembers what loss has been counted, so that none is counted twice.
// It holds only groups that have fallen off the start of their stream, or that
// Redis has no read counter for.
//
// Entries are numbered here in the order they were added. Trimming takes the
// oldest, so those that are gone are the first entries-added minus length.
type ledger struct {
	mu      sync.Mutex
	streams map[traffic.Key]*accounts
	sweep   int
}

type accounts struct {
	sweep   int       // when the stream was last seen
	settled time.Time // a state that was asked for earlier is out of date
	added   int64     // a lower value later means a failover, or that the key was recreated
	groups  []account // not a map, which is large even when it holds one
}

type account struct {
	group     string
	delivered rules.ID // where the group stood
	settled   int64    // no entry up to this number is left to count
	counted   int64    // in all
}

// settle returns what the stream's groups have lost since the last call. A group is left out if that
// cannot be told. unread is that of the [keyspace.Step] which led to this state, if one did, and
// skipsGaps as in [keyspace.Abilities].
func (l *ledger) settle(s *keyspace.Stream, unread []int64, skipsGaps bool) []Loss {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := keyOf(s)
	before := make(map[string]account)
	if old := l.streams[id]; old != nil {
		if s.Asked.Before(old.settled) {
			return nil
		}
		for _, a := range old.groups {
			if s.Added < old.added { // what is gone may have been counted
				gone := s.Added - s.Length
				a.settled, a.counted = gone, min(a.counted, gone)
			}
			before[a.group] = a
		}
	}

	var losses []Loss
	var now []account
	for i, g := range s.Groups {
		a, seen := before[g.Name]
		a.group = g.Name
		var entries int64
		if unread != nil {
			entries = unread[i]
		}
		known := entries > 0
		if s.Added != retention.Unknown {
			revealed, ok := a.reveal(&s.Stream, g, seen, skipsGaps, unread != nil && entries == 0)
			entries, known = max(entries, revealed), known || ok // what is revealed includes the sweeper's own trim
			worthKeeping := a.advance(&s.Stream, g, entries)
			if worthKeeping || seen {
				now = append(now, a)
			}
		}
		if known {
			losses = append(losses, Loss{keyspace.Name(g.Name), entries})
		}
	}

	if len(now) == 0 {
		delete(l.streams, id)
	} else {
		l.streams[id] = &accounts{l.sweep, time.Now(), s.Added, now}
	}
	return losses
}

// reveal returns a lower bound on the loss that Redis's counters show and the account lacks.
// spared says that the state comes from a step that took nothing from the group.
func (a *account) reveal(s *retention.Stream, g retention.Group, seen, skipsGaps, spared bool) (entries int64, known bool) {
	gone := s.Added - s.Length
	switch {
	case gone == 0 || !s.Behind(g):
		return 0, true
	case s.MaxDeleted.Compare(g.Delivered) > 0:
		return 0, false // some of what is gone was deleted on purpose
	case seen && a.delivered == g.Delivered:
		return max(0, gone-a.settled), true
	case g.Read == retention.Unknown:
		return 0, false
	case skipsGaps:
		return max(0, gone-max(g.Read, a.settled)), true
	case spared:
		return 0, false // the step only came up to the group, and a promoted replica's entries-read may be short
	case !s.MaxDeleted.IsZero():
		return 0, false // entries-read may be short by deleted entries too
	default:
		return max(0, gone-g.Read-a.counted), true // entries-read is short by every earlier loss
	}
}

// advance notes the loss and where the group stands, and reports whether that is worth keeping.
func (a *account) advance(s *retention.Stream, g retention.Group, entries int64) bool {
	a.counted += entries
	switch {
	case s.Behind(g):
		a.delivered, a.settled = g.Delivered, s.Added-s.Length
		if g.Read != retention.Unknown {
			a.counted = max(a.counted, a.settled-g.Read)
		}
	case g.Delivered == s.Last && g.Read == retention.Unknown:
		a.delivered, a.settled = g.Delivered, s.Added
	default:
		return entries > 0
	}
	return true
}

// keep notes that a stream is still there, although it could not be read.
func (l *ledger) keep(s *keyspace.Stream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.streams[keyOf(s)]; a != nil {
		a.sweep = l.sweep
	}
}

// endSweep follows a sweep that walked everything.
func (l *ledger) endSweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.streams, func(_ traffic.Key, a *accounts) bool { return l.sweep-a.sweep >= forgetAfter })
	l.sweep++
}
