package budget

import (
	"context"
	"maps"
	"slices"
	"time"

	"weir/internal/keyspace"
	"weir/internal/traffic"
)

// confirmEvery is the least time between confirmations while a level holds.
const confirmEvery = time.Second

// Confirm looks for streams of the same budget as s that have shrunk or gone since their last visit, by asking
// XLEN of all. It does that before a level falls by a tenth, and otherwise once in confirmEvery, or less often
// if that would take over a twentieth of the time. Other callers wait for it, since after a quiet spell even a
// level that holds can rest on old figures.
//
// A length does not show that entries have been replaced by smaller ones. Such a stream counts at its old size until its next visit.
func (t *Table) Confirm(ctx context.Context, s *keyspace.Stream) error {
	t.lock()
	p := t.poolOf(s)
	t.mu.Unlock()
	if p == nil {
		return nil
	}
	p.confirming.Lock()
	defer p.confirming.Unlock()
	began, members := time.Now(), t.toConfirm(p)
	if members == nil {
		return nil
	}
	byDB := make(map[int][]string)
	for key := range members {
		byDB[key.DB] = append(byDB[key.DB], key.Name)
	}
	for index, names := range byDB {
		d := keyspace.Database{Node: s.DB.Node, Index: index, Pacer: s.DB.Pacer}
		for batch := range slices.Chunk(names, keyspace.MostLengths) {
			lengths, err := d.Lengths(ctx, batch)
			if err != nil {
				return err
			}
			t.lock()
			for i, name := range batch {
				key := traffic.Key{DB: index, Name: name}
				p.shrink(key, members[key], lengths[i])
			}
			t.mu.Unlock()
		}
	}

	t.lock()
	defer t.mu.Unlock()
	p.peak, p.reviewAt, p.confirmAt = 0, time.Time{}, time.Now().Add(max(confirmEvery, 20*time.Since(began)))
	t.review(p)
	return nil
}

// toConfirm returns a copy of the pool's members, or nil if they need no confirming.
func (t *Table) toConfirm(p *pool) map[traffic.Key]member {
	const node = 4096 // a fall by less changes no cut
	t.lock()
	defer t.mu.Unlock()
	t.review(p)
	if time.Now().Before(p.confirmAt) && p.peak-p.level <= max(p.peak/10, node) {
		return nil
	}
	return maps.Clone(p.members)
}

// shrink scales a member down to the length that it has now, unless a visit has come between.
func (p *pool) shrink(key traffic.Key, m member, length int64) {
	if length >= m.length || p.members[key] != m {
		return
	}
	left := float64(length) / float64(m.length)
	m.Entries, m.Records, m.length = int64(left*float64(m.Entries)), int64(left*float64(m.Records)), length
	m.Fixed = min(m.Fixed, m.Entries)
	p.put(key, m)
}
