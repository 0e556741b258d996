package sweep

import (
	"cmp"
	"slices"
	"time"

	"weir/internal/budget"
	"weir/internal/display"
	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/rules"
)

const (
	maxRanked   = 20  // places in each of a report's rankings, and so rows in those lists of the status page
	maxFailures = 100 // failures that a report names
)

// A Report sums up one sweep, in a size that does not depend on the number of
// streams. It does not change once it has been handed out.
type Report struct {
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	Complete bool      `json:"complete"` // every database of every primary was walked to its end
	Partial  bool      `json:"-"`        // a primary was out of reach, or no stream could be seen: the totals mean nothing

	Rules     []*Totals `json:"rules"`     // in rule order
	Uncovered Totals    `json:"uncovered"` // the streams that no rule matches

	Largest   []Stream  `json:"largest"`    // most memory first
	OverLimit []Stream  `json:"over_limit"` // greatest excess first
	NearLoss  []Backlog `json:"near_loss"`  // highest ratio first

	OverBudget []budget.Overrun `json:"over_budget"`

	Unwatched int `json:"unwatched,omitempty"` // streams whose loss is not counted: the ledger has no room, or they are unopened

	Failed   int                `json:"failed"`   // streams, databases and servers that could not be swept
	Skipped  int                `json:"skipped"`  // streams that were deleted, retyped or moved in mid-sweep
	Failures []keyspace.Failure `json:"failures"` // up to maxFailures of both, the failed ones first
}

// Totals sums up the streams of one rule as the sweep left them.
type Totals struct {
	Rule      string                       `json:"rule,omitempty"`
	Streams   int64                        `json:"streams"`
	Entries   int64                        `json:"entries"`
	Excess    int64                        `json:"excess"`
	Trimmed   int64                        `json:"trimmed"`
	Expired   int64                        `json:"expired"`            // streams unlinked by expire_idle
	OldestAge float64                      `json:"oldest_age_seconds"` // 0 if no first ID is a time
	OverLimit map[retention.Obstacle]int64 `json:"over_limit,omitempty"`
	Unopened  bool                         `json:"entries_unknown,omitempty"` // Entries and OldestAge leave some streams out: see [keyspace.Exposure]

	Archived         int64 `json:"archived,omitempty"`
	Unarchived       int64 `json:"unarchived,omitempty"` // trimmed at a ceiling with no copy
	ExpiredGroups    int64 `json:"expired_groups,omitempty"`
	ExpiredConsumers int64 `json:"expired_consumers,omitempty"`

	Bytes     int64 `json:"-"`
	Unsized   bool  `json:"-"` // Bytes leaves some streams out, since MEMORY USAGE was denied
	Pending   int64 `json:"-"` // Unopened goes for these two as well
	Consumers int64 `json:"-"`
}

// A Stream is one stream as a sweep left it.
type Stream struct {
	keyspace.Ref
	Limits *rules.Rule `json:"-"` // the rule that Ref names, or nil

	Unopened  bool    `json:"length_unknown,omitempty"` // only Bytes is known: see [keyspace.Exposure]
	Length    int64   `json:"length"`
	Bytes     int64   `json:"bytes"`              // Redis's quick estimate; 0 if MEMORY USAGE is denied
	OldestAge float64 `json:"oldest_age_seconds"` // 0 if the first ID is not a time
	Fullness  float64 `json:"fullness"`           // against the nearest limit, which is 1; 0 if there is none

	Trimmed int64  `json:"trimmed"`
	Expired bool   `json:"expired,omitempty"`
	Lost    []Loss `json:"lost,omitempty"` // as found by this sweep; left out of a Report's rankings
	Cleared        // likewise

	Archived   int64 `json:"archived,omitempty"`
	Unarchived int64 `json:"unarchived,omitempty"`

	Excess   int64              `json:"excess"` // entries still over the limit; an estimate when there are many
	Obstacle retention.Obstacle `json:"obstacle,omitempty"`
	Blocker  keyspace.Name      `json:"blocking_group,omitempty"` // with Unacked, or the records of groups
}

// Cleared is what expire_groups and expire_consumers have taken from a stream.
type Cleared struct {
	Groups    []ExpiredGroup `json:"expired_groups,omitempty"`
	Consumers int64          `json:"expired_consumers,omitempty"`
	Last      rules.ID       `json:"-"` // the stream's, when the groups went
}

// released reports whether a group has been destroyed, and the stream still has entries from then.
func (c Cleared) released(s *keyspace.Stream) bool {
	return len(c.Groups) > 0 && s.First.Compare(c.Last) <= 0 && s.Last.Compare(c.Last) >= 0
}

// An ExpiredGroup is a group that has been destroyed, and what it had not finished.
type ExpiredGroup struct {
	Group       keyspace.Name `json:"group"`
	GroupBytes  []byte        `json:"group_base64,omitempty"` // as in [keyspace.Ref]
	Unread      int64         `json:"unread"`
	Unacked     int64         `json:"unacked"`
	Unaccounted int64         `json:"unaccounted,omitempty"` // up to so many more
}

// A Loss is a number of entries that were trimmed before a group read them.
type Loss struct {
	Group   keyspace.Name `json:"group"`
	Entries int64         `json:"entries"`
}

// A Backlog is what one consumer group has yet to read.
type Backlog struct {
	keyspace.Ref
	Group   keyspace.Name `json:"group"`
	Unread  int64         `json:"unread"` // may be an estimate
	Pending int64         `json:"pending"`
	Ratio   float64       `json:"ratio"` // Unread as a share of what the rule retains; loss starts at 1

	PendingRatio float64 `json:"pending_ratio"` // the same for all from the oldest pending entry on
}

// Worst returns the higher of the two ratios.
func (b Backlog) Worst() float64 { return max(b.Ratio, b.PendingRatio) }

func newReport() *Report {
	return &Report{ // no list is null in JSON
		Started: time.Now(), Rules: []*Totals{}, Largest: []Stream{}, OverLimit: []Stream{}, NearLoss: []Backlog{},
		OverBudget: []budget.Overrun{}, Failures: []keyspace.Failure{},
	}
}

// addStream counts a stream in the totals of its rule, and ranks it.
func (r *Report) addStream(t *Totals, s Stream) {
	if s.Expired {
		t.Expired++
		return
	}
	t.Streams++
	t.Unopened = t.Unopened || s.Unopened
	t.Entries += s.Length
	t.Excess += s.Excess
	t.Bytes, t.Unsized = t.Bytes+s.Bytes, t.Unsized || s.Bytes == 0
	t.OldestAge = max(t.OldestAge, s.OldestAge)

	s.Ref, s.Blocker, s.Lost, s.Cleared = s.Clipped(), s.Blocker.Clipped(), nil, Cleared{}
	r.Largest = display.Rank(r.Largest, maxRanked, s, func(a, b Stream) int {
		return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Length, b.Length))
	})
	if s.Obstacle != "" {
		t.addOverLimit(s.Obstacle, 1)
		r.OverLimit = display.Rank(r.OverLimit, maxRanked, s, func(a, b Stream) int {
			return cmp.Or(cmp.Compare(a.Excess, b.Excess), cmp.Compare(a.Bytes, b.Bytes))
		})
	}
}

func (t *Totals) addOverLimit(why retention.Obstacle, streams int64) {
	if t.OverLimit == nil {
		t.OverLimit = make(map[retention.Obstacle]int64)
	}
	t.OverLimit[why] += streams
}

func (r *Report) addBacklog(b Backlog) {
	if b.Worst() > 0 {
		b.Ref, b.Group = b.Clipped(), b.Group.Clipped()
		r.NearLoss = display.Rank(r.NearLoss, maxRanked, b, func(a, b Backlog) int { return cmp.Compare(a.Worst(), b.Worst()) })
	}
}

func (r *Report) addFailure(f keyspace.Failure) {
	f.Ref = f.Clipped()
	place := r.Failed
	if f.Cause.Routine() {
		place += r.Skipped
		r.Skipped++
	} else {
		r.Failed++
	}
	if place < maxFailures {
		r.Failures = slices.Insert(r.Failures, place, f)
		r.Failures = r.Failures[:min(len(r.Failures), maxFailures)]
	}
}
