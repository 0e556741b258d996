package sweep

import (
	"context"
	_ "embed"
	"encoding/json"

	"github.com/redis/go-redis/v9"
)

//go:embed trim.lua
var trimSource string

var trimScript = redis.NewScript(trimSource)

// The work of one step, in nodes of the stream. Dropping a node is cheap; reading one is not.
const (
	nodesPerStep = 100
	nodesPerPage = 8
)

// A cut is one limit of one stream, as trim.lua reads it: the oldest entries go
// while they are below an ID, more than Keep are left, and MaxBytes is exceeded.
type cut struct {
	Below      string       `json:"below"`
	Keep       int64        `json:"keep"`
	MaxBytes   int64        `json:"max_bytes,omitempty"`
	Unlink     bool         `json:"unlink,omitempty"`   // instead, the key goes if it has not grown and has no group
	Aged       bool         `json:"aged,omitempty"`     // nothing goes unless the oldest ID is a time
	Measured   bool         `json:"measured,omitempty"` // it rests on the entries' sizes, so steps know the stream by its contents too
	Exact      bool         `json:"exact,omitempty"`
	Protect    bool         `json:"protect,omitempty"`
	References string       `json:"references,omitempty"`
	Bounds     recordBounds `json:"bounds"`

	// If set, nothing goes: the step reads back from Resume, until it has this many entries or bytes.
	Read      int64 `json:"read,omitempty"`
	ReadBytes int64 `json:"read_bytes,omitempty"`

	Tidy bool  `json:"tidy,omitempty"` // first drop a first node that is empty
	Step int64 `json:"step"`           // the most entries to remove
	Page int64 `json:"page"`           // the most entries to read

	// Where the step before left off.
	Seen    seen   `json:"seen"`
	Surplus int64  `json:"surplus"`
	Resume  string `json:"resume,omitempty"`
}

// seen is the stream that a step expects to find, but for what was added or removed since.
type seen struct {
	First  string `json:"first"`
	Last   string `json:"last"`
	Length int64  `json:"length"`
	Nodes  int64  `json:"nodes"`
	Added  int64  `json:"added"`
	Mark   string `json:"mark,omitempty"`
}

// A step is what came of one command that works towards a cut.
type step struct {
	outcome outcome
	removed int64
	blocker string // the group, if the outcome is Unacked
	read    span   // for a cut that only reads
}

// An outcome is one of these, or else an [Obstacle].
type outcome string

const (
	done     outcome = "done"
	more     outcome = "more"
	unlinked outcome = "unlinked"
	replaced outcome = "replaced"
)

// cuts returns the limits that the stream may exceed. No cut reaches past the
// entries that are there now, so a fast producer cannot keep a sweep from ending.
// hard_maxlen comes first, since it may take the entry that holds the others back.
func (s *stream) cuts(now int64) []cut {
	rule, end := s.rule, after(s.last)
	var cuts []cut
	if s.expired(now) {
		cuts = append(cuts, cut{Below: s.idleBelow(now).String(), Unlink: true, Aged: true})
	}
	base := s.baseCut()
	if rule.HardMaxLen > 0 && s.length > rule.HardMaxLen {
		c := base
		c.Keep, c.Protect = rule.HardMaxLen, false
		cuts = append(cuts, c)
	}
	if floor := s.floor(now); s.length > 0 && s.first.Compare(floor) < 0 {
		c := base
		c.Below, c.Exact, c.Aged = lower(floor, end).String(), true, rule.MaxAge > 0
		cuts = append(cuts, c)
	}
	if rule.MaxLen > 0 && s.length > rule.MaxLen {
		c := base
		c.Keep = rule.MaxLen
		cuts = append(cuts, c)
	}
	if rule.MaxBytes > 0 && s.nodes > 1 {
		c := base
		c.Keep, c.MaxBytes, c.Exact, c.Measured = 1, rule.MaxBytes, true, true
		cuts = append(cuts, c)
	}
	return cuts
}

// baseCut returns a cut that would take every entry that the rule's groups allow.
func (s *stream) baseCut() cut {
	return cut{
		Below:      after(s.last).String(),
		Exact:      s.rule.Exact || s.rule.References.NeedsExact(),
		Protect:    s.rule.ProtectUnacked,
		References: s.rule.References.String(),
		Bounds:     bounds,
	}
}

// mayHaveEmptyNode reports whether the stream may start with a node that has no entry, which
// an exact MINID can leave and Redis 8.8.0 cannot load. XINFO does not show one, and no counter
// rules one out: those of data from Redis 6.2 show no deletions, and ACKED leaves no trace in them.
func (s *stream) mayHaveEmptyNode() bool { return s.nodes > min(s.length, 1) }

// scriptStep takes one step with trim.lua, and brings the stream and the cut up to date.
func (d *database) scriptStep(ctx context.Context, s *stream, c *cut) (step, error) {
	c.Step, c.Page = nodesPerStep*s.perNode(), nodesPerPage*s.perNode()
	c.Seen = seen{s.first.String(), s.last.String(), s.length, s.nodes, s.added, s.mark}
	c.Tidy = !s.stepped && s.mayHaveEmptyNode()
	argument, err := json.Marshal(c)
	if err != nil {
		return step{}, err
	}
	if err := d.pacer.wait(ctx, 1); err != nil {
		return step{}, err
	}
	words, err := trimScript.Run(ctx, d.node.Client(d.index), []string{s.key}, argument).StringSlice()
	if err != nil {
		return step{}, d.narrow(ctx, err)
	}

	all := splitFields(words, &err)
	f, before := all[0], s.length
	s.update(all)
	result := step{outcome(f.byName["outcome"]), f.number("removed", 0), f.byName["blocker"], span{
		tally: tally{n: f.number("read", 0)}, last: f.id("read-to"), bytes: f.number("read-bytes", 0),
	}}
	c.Surplus, c.Resume = f.number("surplus", 0), f.byName["resume"]
	s.bytes = f.number("bytes", s.bytes)
	s.shrink(result.removed, before)
	d.pacer.charge(result.removed + f.number("work", 0))
	if result.outcome == replaced {
		return result, errReplaced
	}
	return result, err
}

// plainStep takes one step without a script. It serves only maxlen and minid, whose
// XTRIM is right whatever has happened to the key since it was read.
func (d *database) plainStep(ctx context.Context, s *stream, c *cut) (step, error) {
	most, before := nodesPerStep*s.perNode(), s.length
	var clauses []command // tried in order, until one removes something
	switch {
	case c.Keep == 0 && !d.server().ExactMinID:
		clauses = []command{{"MINID", "~", c.Below, "LIMIT", most}}
	case c.Keep == 0:
		clauses = []command{{"MINID", "~", c.Below, "LIMIT", most}, {"MINID", "=", c.Below}}
	case s.length-c.Keep > most:
		clauses = []command{{"MAXLEN", "~", c.Keep, "LIMIT", most}, {"MAXLEN", "=", s.length - most}}
	case c.Exact:
		clauses = []command{{"MAXLEN", "=", c.Keep}}
	default:
		clauses = []command{{"MAXLEN", "~", c.Keep, "LIMIT", most}}
	}
	result := step{outcome: done}
	for _, clause := range clauses {
		reply, err := d.do(ctx, append(command{"XTRIM", s.key}, clause...)...)
		if err != nil {
			return result, err
		}
		if result.removed = reply.number(); result.removed > 0 {
			break
		}
	}
	if result.removed > 0 && (c.Keep == 0 || before-result.removed > c.Keep) {
		result.outcome = more
	}
	d.pacer.charge(result.removed)
	s.shrink(result.removed, before)
	return result, d.describe(ctx, []*stream{s}, func(_ *stream, err error) error { return err })
}

// shrink keeps the size roughly right without asking for it again.
func (s *stream) shrink(removed, of int64) {
	if removed > 0 {
		s.bytes -= int64(float64(s.bytes) * min(1, float64(removed)/float64(max(1, of))))
	}
}
