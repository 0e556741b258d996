package budget

import (
	"cmp"
	"context"
	"slices"
	"time"

	"weir/internal/keyspace"
	"weir/internal/traffic"
)

const (
	trustedFor   = time.Second // a figure needs no confirming for so long
	confirmBatch = 100
	confirmPause = 200 * time.Millisecond
)

// A doubt is a member whose figure is old.
type doubt struct {
	key traffic.Key
	member
}

// Confirm looks for streams of the same budget as s that have shrunk or gone since their last visit. It asks for
// the length of a batch, those with the most bytes and the oldest figures first, and goes on while it finds much missing.
func (t *Table) Confirm(ctx context.Context, s *keyspace.Stream) error {
	t.lock()
	p := t.poolOf(s)
	t.mu.Unlock()
	if p == nil {
		return nil
	}
	p.confirming.Lock()
	defer p.confirming.Unlock()
	began := time.Now()
	if began.Before(p.confirmAt) {
		return nil
	}
	doubts := t.doubts(p)
	pause := max(confirmPause, 20*time.Since(began))
	for batch := range slices.Chunk(doubts, confirmBatch) {
		expected, missing, err := t.confirm(ctx, p, *s.DB, batch)
		if err != nil {
			return err
		}
		if missing <= expected/10 {
			break
		}
	}
	if len(doubts) > 0 {
		p.confirmAt = time.Now().Add(pause)
	}
	return nil
}

func (t *Table) doubts(p *pool) (doubts []doubt) {
	now := time.Since(epoch)
	t.lock()
	for key, m := range p.members {
		if m.length > 0 && now-m.confirmed > trustedFor {
			doubts = append(doubts, doubt{key, m})
		}
	}
	t.mu.Unlock()
	weight := func(d doubt) float64 { return float64(d.Entries) * float64(now-d.confirmed) }
	slices.SortFunc(doubts, func(a, b doubt) int { return cmp.Compare(weight(b), weight(a)) })
	return doubts
}

// confirm returns the bytes that a batch was taken to have, and how many of them it does not.
func (t *Table) confirm(ctx context.Context, p *pool, d keyspace.Database, batch []doubt) (expected, missing int64, err error) {
	byDB := make(map[int][]doubt)
	for _, doubt := range batch {
		byDB[doubt.key.DB] = append(byDB[doubt.key.DB], doubt)
	}
	for index, doubts := range byDB {
		keys := make([]string, len(doubts))
		for i, doubt := range doubts {
			keys[i] = doubt.key.Name
		}
		d.Index = index
		lengths, err := d.Lengths(ctx, keys)
		if err != nil {
			return 0, 0, err
		}
		t.lock()
		for i, doubt := range doubts {
			expected, missing = expected+doubt.Entries, missing+p.shrink(doubt, lengths[i])
		}
		t.mu.Unlock()
	}
	return expected, missing, nil
}

// shrink scales a member down to the length that it has now, and returns the bytes that this takes off.
func (p *pool) shrink(d doubt, length int64) int64 {
	m := d.member
	if p.members[d.key] != m { // a visit has come between
		return 0
	}
	m.confirmed = time.Since(epoch)
	if length < m.length {
		left := float64(length) / float64(m.length)
		m.Entries, m.Records, m.length = int64(left*float64(m.Entries)), int64(left*float64(m.Records)), length
		m.Fixed, p.reviewAt = min(m.Fixed, m.Entries), time.Time{}
	}
	p.put(d.key, m)
	return d.Entries - m.Entries
}
