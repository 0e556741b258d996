package sweep

import (
	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

// An account is what the ledger keeps of one stream.
type account struct {
	key traffic.Key

	// Only the visit that has the stream uses these.
	node    *upstream.Node
	last    *loss.Look  // nil before the first
	limited bool        // by a rule, at the last look: only then does the proxy note its XADDs
	swept   loss.Sweeps // since the last look

	// ledger.mu guards these.
	book   loss.Book
	queue  []pendingLook
	seenIn int // the last sweep during which the stream was seen
}

// hasMoved reports whether a group has read since the last look. a may be nil.
func (a *account) hasMoved(g retention.Group) bool {
	return a != nil && a.last.Group(g.Name) != nil && a.last.Group(g.Name).Delivered != g.Delivered
}

// noteLength takes in a length that the stream had before the sweeper trimmed it. a may be nil.
func (a *account) noteLength(rule *rules.Rule, length int64) {
	if a != nil && retention.RacesCeiling(inForce(rule)) && length >= rule.HardMaxLen {
		a.swept.Full = true
	}
}

// noteStep takes in what the sweeper has removed from the stream. Only its script tells who had not read that.
func (a *account) noteStep(s *keyspace.Stream, step keyspace.Step, cut retention.Cut, scripted bool) {
	iv := &a.swept
	iv.Uncopied = iv.Uncopied || !cut.Archive
	if !scripted {
		iv.Plain += step.Removed
		return
	}
	iv.Swept += step.Removed
	if !cut.Held() {
		iv.Unheld += step.Removed
	}
	if step.From == iv.SweptTo {
		iv.SweptTo = s.Start()
	}
	for i, n := range step.Unread {
		if n > 0 {
			if iv.Unread == nil {
				iv.Unread = make(map[string]int64)
			}
			iv.Unread[s.Groups[i].Name] += n
		}
	}
}

// noteDestroyed keeps the next look from finding that the group has vanished. a may be nil.
func (a *account) noteDestroyed(group string) {
	if a == nil {
		return
	}
	if a.swept.Expired == nil {
		a.swept.Expired = make(map[string]bool)
	}
	a.swept.Expired[group] = true
}
