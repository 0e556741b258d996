package sweep

import (
	"cmp"
	"slices"
	"time"

	"weir/rules"
)

const (
	maxRanked   = 20  // places in each of a report's rankings
	maxFailures = 100 // failures that a report names
)

// A Report sums up one sweep, in a size that does not depend on the number of
// streams. It does not change once it has been handed out.
type Report struct {
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	Complete bool      `json:"complete"` // every database of every primary was walked to its end

	Rules     []*Totals `json:"rules"`     // in rule order
	Uncovered Totals    `json:"uncovered"` // the streams that no rule matches

	Largest   []Stream  `json:"largest"`    // most memory first
	OverLimit []Stream  `json:"over_limit"` // greatest excess first
	NearLoss  []Backlog `json:"near_loss"`  // highest ratio first

	Failed   int       `json:"failed"`   // streams, databases and servers that could not be swept
	Skipped  int       `json:"skipped"`  // streams that were deleted, retyped or moved in mid-sweep
	Failures []Failure `json:"failures"` // the first of both, the failed ones first
}

// Totals sums up the streams of one rule as the sweep left them.
type Totals struct {
	Rule      string             `json:"rule,omitempty"`
	Streams   int64              `json:"streams"`
	Entries   int64              `json:"entries"`
	Excess    int64              `json:"excess"`
	Trimmed   int64              `json:"trimmed"`
	Expired   int64              `json:"expired"`            // streams unlinked by expire_idle
	OldestAge float64            `json:"oldest_age_seconds"` // 0 if no first ID is a time
	OverLimit map[Obstacle]int64 `json:"over_limit,omitempty"`
	Unopened  bool               `json:"entries_unknown,omitempty"` // Entries and OldestAge leave some streams out: see [Exposure]
}

// A Ref names a stream.
type Ref struct {
	DB  int  `json:"db"`
	Key Name `json:"key"`
	// KeyBytes is set if Key is not UTF-8, which a JSON string cannot hold.
	KeyBytes []byte `json:"key_base64,omitempty"`
	Rule     string `json:"rule,omitempty"` // empty if none matches
}

// A Stream is one stream as a sweep left it.
type Stream struct {
	Ref
	Limits *rules.Rule `json:"-"` // the rule that Ref names, or nil

	Unopened  bool    `json:"length_unknown,omitempty"` // only Bytes is known: see [Exposure]
	Length    int64   `json:"length"`
	Bytes     int64   `json:"bytes"`              // Redis's quick estimate; 0 if MEMORY USAGE is denied
	OldestAge float64 `json:"oldest_age_seconds"` // 0 if the first ID is not a time
	Fullness  float64 `json:"fullness"`           // against the nearest limit, which is 1; 0 if there is none

	Trimmed int64  `json:"trimmed"`
	Expired bool   `json:"expired,omitempty"`
	Lost    []Loss `json:"lost,omitempty"` // as found by this sweep; left out of a Report's rankings

	Excess   int64    `json:"excess"` // entries still over the limit; an estimate when there are many
	Obstacle Obstacle `json:"obstacle,omitempty"`
	Blocker  Name     `json:"blocking_group,omitempty"` // with Unacked
}

// A Loss is a number of entries that were trimmed before a group read them.
type Loss struct {
	Group   Name  `json:"group"`
	Entries int64 `json:"entries"`
}

// A Backlog is what one consumer group has yet to read.
type Backlog struct {
	Ref
	Group   Name    `json:"group"`
	Unread  int64   `json:"unread"` // may be an estimate
	Pending int64   `json:"pending"`
	Ratio   float64 `json:"ratio"` // Unread as a share of what the rule retains; loss starts at 1
}

// An Obstacle is why a stream does not meet its rule.
type Obstacle string

// The obstacles, as weir_streams_over_limit spells them.
const (
	Unacked      Obstacle = "unacked"      // a group has yet to read or acknowledge the excess
	NoGroups     Obstacle = "no_groups"    // protect_unacked keeps everything until there is a group
	IDsNotTime   Obstacle = "ids_not_time" // no age applies to these IDs
	AheadOfClock Obstacle = "ids_ahead"    // new entries get IDs in the future, and so outlive the rule
	Observing    Obstacle = "observe"      // the rule only observes
	Errored      Obstacle = "error"        // see the Failure
)

// Explain returns the obstacle as a phrase for people. blocker is the group that goes with Unacked.
func (o Obstacle) Explain(blocker Name) string {
	return map[Obstacle]string{
		Unacked:      "group " + blocker.String() + " has yet to read or acknowledge the oldest entry",
		NoGroups:     "protect_unacked keeps everything until there is a consumer group",
		IDsNotTime:   "its IDs are not times, so no age applies",
		AheadOfClock: "its last ID is ahead of the clock, so its newer entries will outlive the rule",
		Observing:    "the rule only observes",
		Errored:      "it could not be swept",
	}[o]
}

// A Failure is a stream, a database or a server that was passed over.
type Failure struct {
	Ref
	Server string `json:"server"`
	Cause  Cause  `json:"cause"`
	Error  string `json:"error"`
}

// A Cause is the kind of a Failure.
type Cause string

// The causes, as weir_sweep_errors_total spells them.
const (
	Deleted     Cause = "deleted" // or replaced
	Retyped     Cause = "retyped"
	Moved       Cause = "moved" // to another cluster node
	Denied      Cause = "denied"
	Suspended   Cause = "suspended" // the sweeper lacks something that the rule needs
	Refused     Cause = "refused"   // any other error reply, or a reply that cannot be read
	Unreachable Cause = "unreachable"
	Missing     Cause = "missing" // a key that was asked for by name is not a stream
)

// Routine reports whether the cause is a race that any busy Redis has, and so no fault.
func (c Cause) Routine() bool { return c == Deleted || c == Retyped || c == Moved }

func newReport(set *rules.Set) *Report {
	r := &Report{ // no list is null in JSON
		Started: time.Now(), Rules: []*Totals{}, Largest: []Stream{}, OverLimit: []Stream{}, NearLoss: []Backlog{}, Failures: []Failure{},
	}
	for _, rule := range set.Rules() {
		r.Rules = append(r.Rules, &Totals{Rule: rule.Name})
	}
	return r
}

func (r *Report) totals(rule string) *Totals {
	if i := slices.IndexFunc(r.Rules, func(t *Totals) bool { return t.Rule == rule }); i >= 0 {
		return r.Rules[i]
	}
	return &r.Uncovered
}

func (r *Report) addStream(s Stream) {
	t := r.totals(s.Rule)
	t.Trimmed += s.Trimmed
	if s.Expired {
		t.Expired++
		return
	}
	t.Streams++
	t.Unopened = t.Unopened || s.Unopened
	t.Entries += s.Length
	t.Excess += s.Excess
	t.OldestAge = max(t.OldestAge, s.OldestAge)

	s.Ref, s.Blocker, s.Lost = s.clipped(), s.Blocker.clipped(), nil
	r.Largest = rank(r.Largest, s, func(a, b Stream) int {
		return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Length, b.Length))
	})
	if s.Obstacle != "" {
		if t.OverLimit == nil {
			t.OverLimit = make(map[Obstacle]int64)
		}
		t.OverLimit[s.Obstacle]++
		r.OverLimit = rank(r.OverLimit, s, func(a, b Stream) int { return cmp.Compare(a.Excess, b.Excess) })
	}
}

func (r *Report) addBacklog(b Backlog) {
	if b.Ratio > 0 {
		b.Ref, b.Group = b.clipped(), b.Group.clipped()
		r.NearLoss = rank(r.NearLoss, b, func(a, b Backlog) int { return cmp.Compare(a.Ratio, b.Ratio) })
	}
}

func (r *Report) addFailure(f Failure) {
	f.Ref = f.clipped()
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

// rank adds item to a list of the greatest items so far, if it is one of them.
func rank[T any](list []T, item T, compare func(a, b T) int) []T {
	place := len(list)
	for place > 0 && compare(item, list[place-1]) > 0 {
		place--
	}
	if place == maxRanked {
		return list
	}
	return slices.Insert(list[:min(len(list), maxRanked-1)], place, item)
}

func newRef(db int, key string, rule *rules.Rule) Ref {
	ref := Ref{DB: db, Key: Name(key), KeyBytes: Name(key).binary()}
	if rule != nil {
		ref.Rule = rule.Name
	}
	return ref
}

func (r Ref) clipped() Ref {
	r.Key = r.Key.clipped()
	r.KeyBytes = r.Key.binary()
	return r
}
