package plan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
)

const maxDeadNames = 5

// A Family is the streams that one rule would get.
type Family struct {
	Match     []string `json:"match"` // several only for small streams that have nothing in common
	Order     int      `json:"order"` // of its rule: a key belongs to the lowest that matches it
	Databases []int    `json:"databases"`

	Streams  int64        `json:"streams"`
	Unopened int64        `json:"streams_unread,omitempty"` // these count only towards Bytes: see [keyspace.Exposure]
	Trimmed  int64        `json:"streams_trimmed"`          // by someone, with no XDEL; 0 on Redis 6.2, which cannot tell
	Entries  int64        `json:"entries"`
	Longest  int64        `json:"longest"`
	Bytes    int64        `json:"bytes"`
	Share    float64      `json:"share"` // of the memory of all streams
	Largest  keyspace.Ref `json:"largest"`
	MaxBytes int64        `json:"largest_bytes"`

	Rate      float64 `json:"writes_per_second"`
	OldestAge float64 `json:"oldest_age_seconds,omitempty"` // among the IDs that are times
	IDs       IDKind  `json:"ids,omitempty"`                // empty if no stream has had an entry

	Groups        int64           `json:"groups"`
	DeadGroups    int64           `json:"dead_groups"`
	DeadNames     []keyspace.Name `json:"dead_group_names,omitempty"` // the first few
	Consumers     int64           `json:"consumers"`
	DeadConsumers int64           `json:"dead_consumers"`
	Unlisted      int64           `json:"unlisted_consumers,omitempty"` // not known to be dead or alive

	Lengths      Histogram `json:"-"`
	MayBeTrimmed bool      `json:"-"` // Redis cannot tell

	single bool   // it is one key
	within string // see [family.Pattern]
	writes writeRate
}

// An IDKind says whether an age can apply to a family's entries.
type IDKind string

// The kinds of ID.
const (
	TimeIDs    IDKind = "time"
	CounterIDs IDKind = "counter" // or anything else that is not Unix milliseconds
	MixedIDs   IDKind = "mixed"
)

func (k IDKind) with(other IDKind) IDKind {
	if k != "" && other != "" && k != other {
		return MixedIDs
	}
	return cmp.Or(k, other)
}

func (f *Family) add(ctx context.Context, s *keyspace.Stream, dead time.Duration, silenceTells bool) error {
	if s.Nodes <= measuredNodes {
		if err := s.Measure(ctx); err != nil {
			return err
		}
	}
	one := Family{
		Databases: []int{s.DB.Index}, Streams: 1, Entries: s.Length, Longest: s.Length,
		Bytes: s.Bytes, MaxBytes: s.Bytes, Largest: keyspace.NewRef(s.DB.Index, s.Key, nil).Clipped(),
	}
	if s.Unopened {
		one.Unopened = 1
		f.absorb(&one)
		return nil
	}
	now := cmp.Or(s.DB.Server().Now, time.Now().UnixMilli())
	if err := one.judgeGroups(ctx, s, now, dead, silenceTells); err != nil {
		return err
	}
	one.judgeIDs(&s.Stream, now)
	one.Lengths.add(s.Length)
	f.absorb(&one)
	f.writes.add(s, now)
	return nil
}

func (f *Family) judgeIDs(s *retention.Stream, now int64) {
	for _, id := range []struct{ used, isTime bool }{{s.Length > 0, s.First.IsTime(now)}, {!s.Last.IsZero(), s.Last.IsTime(now)}} {
		switch {
		case id.used && id.isTime:
			f.IDs = f.IDs.with(TimeIDs)
		case id.used:
			f.IDs = f.IDs.with(CounterIDs)
		}
	}
	f.OldestAge = retention.Age(s.First, now).Seconds()
	f.MayBeTrimmed = s.Added == retention.Unknown
	if s.Added > s.Length && s.MaxDeleted.IsZero() {
		f.Trimmed = 1
	}
}

// judgeGroups takes a group for dead if it has work waiting, and no consumer that has been seen lately.
func (f *Family) judgeGroups(ctx context.Context, s *keyspace.Stream, now int64, dead time.Duration, silenceTells bool) error {
	f.Groups, f.Consumers = int64(len(s.Groups)), s.Consumers()
	var listed []retention.Activity
	if f.Consumers > 0 && f.Consumers <= retention.MostConsumers {
		switch groups, err := s.Members(ctx); {
		case err == nil:
			listed = groups
		case keyspace.CauseOf(err) != keyspace.Denied:
			return err
		}
	}
	if listed == nil {
		f.Unlisted = f.Consumers
	}
	for i, g := range s.Groups {
		waiting, alive := g.Pending > 0 || s.Length > 0 && g.Delivered.Compare(s.Last) < 0, g.Consumers
		if listed != nil {
			for _, c := range listed[i].Members {
				hadWork := waiting || s.Last.IsTime(now) && int64(s.Last.Ms) > c.Seen
				if c.Seen < now-dead.Milliseconds() && (silenceTells || hadWork) {
					alive, f.DeadConsumers = alive-1, f.DeadConsumers+1
				}
			}
		}
		if waiting && alive <= 0 {
			f.DeadGroups++
			f.nameDead(keyspace.Name(g.Name).Clipped())
		}
	}
	return nil
}

// UsualLength returns a length that 95% of the streams are within, so that a runaway does not speak for all.
func (f *Family) UsualLength() int64 {
	usual := int64(1)
	for f.Lengths.Over(usual) > f.Streams/20 {
		usual = Round(usual + 1)
	}
	return min(usual, f.Longest)
}

func (f *Family) nameDead(group keyspace.Name) {
	if len(f.DeadNames) < maxDeadNames && !slices.Contains(f.DeadNames, group) {
		f.DeadNames = append(f.DeadNames, group)
	}
}

// absorb adds another family's streams to f.
func (f *Family) absorb(other *Family) {
	for _, db := range other.Databases {
		if !slices.Contains(f.Databases, db) {
			f.Databases = append(f.Databases, db)
		}
	}
	if f.Streams == 0 || other.MaxBytes > f.MaxBytes {
		f.Largest, f.MaxBytes = other.Largest, other.MaxBytes
	}
	f.Streams += other.Streams
	f.Unopened += other.Unopened
	f.Trimmed += other.Trimmed
	f.Entries += other.Entries
	f.Bytes += other.Bytes
	f.Rate += other.Rate
	f.Groups += other.Groups
	f.DeadGroups += other.DeadGroups
	f.Consumers += other.Consumers
	f.DeadConsumers += other.DeadConsumers
	f.Unlisted += other.Unlisted
	f.Longest, f.OldestAge, f.IDs = max(f.Longest, other.Longest), max(f.OldestAge, other.OldestAge), f.IDs.with(other.IDs)
	f.MayBeTrimmed = f.MayBeTrimmed || other.MayBeTrimmed
	f.Lengths.absorb(&other.Lengths)
	for _, name := range other.DeadNames {
		f.nameDead(name)
	}
}
