package sweep

import (
	"maps"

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
	streams map[streamKey]*accounts
	sweep   int
}

type accounts struct {
	sweep  int       // when the stream was last seen
	added  int64     // a lower value later means a failover, or that the key was recreated
	groups []account // not a map, which is large even when it holds one
}

type account struct {
	group     string
	delivered rules.ID // where the group stood
	settled   int64    // no entry up to this number is left to count
	counted   int64    // in all
}

// settle returns what the stream's groups have lost since the last call. A group
// is left out if that cannot be told. skipsGaps is as in [traits].
func (l *ledger) settle(db int, s *stream, skipsGaps bool) []Loss {
	id := streamKey{db, s.key}
	before := make(map[string]account)
	if old := l.streams[id]; old != nil {
		for _, a := range old.groups {
			if gone := s.added - s.length; s.added < old.added { // what is gone may have been counted
				a.settled, a.counted = gone, min(a.counted, gone)
			}
			before[a.group] = a
		}
	}

	var losses []Loss
	var now []account
	for _, g := range s.groups {
		a, seen := before[g.name]
		a.group = g.name
		entries, known := g.lost, g.lost > 0
		if s.added != unknown {
			revealed, ok := a.reveal(s, g, seen, skipsGaps)
			entries, known = max(entries, revealed), known || ok // what is revealed includes the sweeper's own trim
			if a.advance(s, g, entries) || seen {
				now = append(now, a)
			}
		}
		if known {
			losses = append(losses, Loss{Name(g.name), entries})
		}
	}

	if len(now) == 0 {
		delete(l.streams, id)
	} else {
		l.streams[id] = &accounts{l.sweep, s.added, now}
	}
	return losses
}

// reveal returns a lower bound on the loss that Redis's counters show and the account lacks.
func (a *account) reveal(s *stream, g group, seen, skipsGaps bool) (entries int64, known bool) {
	gone := s.added - s.length
	switch {
	case gone == 0 || !s.behind(g):
		return 0, true
	case s.maxDeleted.Compare(g.delivered) > 0:
		return 0, false // some of what is gone was deleted on purpose
	case seen && a.delivered == g.delivered:
		return max(0, gone-a.settled), true
	case g.read == unknown:
		return 0, false
	case skipsGaps:
		return max(0, gone-max(g.read, a.settled)), true
	case s.stepped && g.lost == 0:
		return 0, false // the step only came up to the group, and a promoted replica's entries-read may be short
	case !s.maxDeleted.IsZero():
		return 0, false // entries-read may be short by deleted entries too
	default:
		return max(0, gone-g.read-a.counted), true // entries-read is short by every earlier loss
	}
}

// advance notes the loss and where the group stands, and reports whether that is worth keeping.
func (a *account) advance(s *stream, g group, entries int64) bool {
	a.counted += entries
	switch {
	case s.behind(g):
		a.delivered, a.settled = g.delivered, s.added-s.length
		if g.read != unknown {
			a.counted = max(a.counted, a.settled-g.read)
		}
	case g.delivered == s.last && g.read == unknown:
		a.delivered, a.settled = g.delivered, s.added
	default:
		return entries > 0
	}
	return true
}

// behind reports whether the group has read none of the entries that are left.
func (s *stream) behind(g group) bool {
	if s.length == 0 {
		return g.delivered.Compare(s.last) <= 0
	}
	return g.delivered.Compare(s.first) < 0
}

// keep notes that a stream is still there, although it could not be read.
func (l *ledger) keep(db int, key string) {
	if a := l.streams[streamKey{db, key}]; a != nil {
		a.sweep = l.sweep
	}
}

// endSweep follows a sweep that walked everything.
func (l *ledger) endSweep() {
	maps.DeleteFunc(l.streams, func(_ streamKey, a *accounts) bool { return l.sweep-a.sweep >= forgetAfter })
	l.sweep++
}
