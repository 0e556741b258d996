package keyspace

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/retention"
	"weir/rules"
)

//go:embed trim.lua
var trimBody string

// The script gets the constants of package retention ahead of its first line, so that its line numbers stand.
var (
	trimSource = fmt.Sprintf("local SPARE, GROUP_BYTES, CONSUMER_BYTES, PENDING_BYTES, NAME_BYTES, MOST_CONSUMERS, PAGE_BYTES, COMPARED = %d, %d, %d, %d, %d, %d, %d, %d ",
		retention.Spare, retention.GroupBytes, retention.ConsumerBytes, retention.PendingBytes, retention.NameBytes, retention.MostConsumers, retention.PageBytes,
		comparedPerStep) + trimBody
	trimHash = redis.NewScript(trimSource).Hash()
)

// The work of one step on a stream with few groups. Redis serves no other client during
// a step, so each must be short. Dropping a node is cheap; reading one is not.
const (
	nodesPerStep = 100
	nodesPerPage = 8
	trimsPerStep = 3
	trimsForSize = 40
)

// A request is a [retention.Cut] as trim.lua reads it, and how far the steps have come.
type request struct {
	Below    string `json:"below"`
	Keep     int64  `json:"keep"`
	MaxBytes int64  `json:"max_bytes,omitempty"`
	Idle     bool   `json:"idle,omitempty"` // it ends if the stream is written
	Unlink   bool   `json:"unlink,omitempty"`
	Measured bool   `json:"measured,omitempty"` // it rests on the entries' sizes, so steps know the stream by its contents too
	Exact    bool   `json:"exact,omitempty"`
	Protect  bool   `json:"protect,omitempty"`
	Held     bool   `json:"held,omitempty"`
	Thins    bool   `json:"thins,omitempty"`
	DelRef   bool   `json:"delref,omitempty"`
	Archive  bool   `json:"archive,omitempty"`

	Copy *copyRequest `json:"copy,omitempty"` // what can go under Archive

	Read int64 `json:"read,omitempty"` // if set, nothing goes: the step returns up to so many entries, from Resume down

	Tidy  bool  `json:"tidy,omitempty"` // first drop a first node that is empty
	Step  int64 `json:"step"`           // the most entries to remove
	Page  int64 `json:"page"`           // the most entries to read
	Trims int64 `json:"trims"`          // the most XTRIMs to run

	// Where the step before left off.
	Seen    seen   `json:"seen"`
	Surplus int64  `json:"surplus"`
	Resume  string `json:"resume,omitempty"`
	removed int64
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

func newRequest(c retention.Cut) request {
	return request{
		Below: c.Below.String(), Keep: c.Keep, MaxBytes: c.Bytes, Measured: c.Limit == retention.Size,
		Idle: c.Limit == retention.Idle, Unlink: c.Limit == retention.Idle && !c.Protect, Archive: c.Archive,
		Exact: c.Exact, Protect: c.Protect, Held: c.Held(), Thins: c.Thins(), DelRef: c.References == rules.DelRef,
	}
}

// A stepReply is how one step ended.
type stepReply struct {
	retention.Outcome
	more    bool
	entries []retention.Entry // those that the request was to read
}

// step runs the script once, and brings the stream and the request up to date.
func (t *Trimmer) step(ctx context.Context, r *request) (stepReply, error) {
	s := t.Stream
	t.prepare(r)
	if err := t.proceed(ctx); err != nil {
		return stepReply{}, err
	}
	asked := time.Now()
	raw, err := s.DB.runScript(ctx, s.Key, r)
	if err != nil {
		return stepReply{}, err
	}

	all := splitFields(raw.words, &err)
	f, before, first := all[0], s.Length, s.First
	removed := f.number("removed", 0)
	s.update(all, asked)
	s.Bytes, s.measured = f.number("bytes", s.Bytes), s.measured || f.byName["bytes"] != ""
	early := f.number("measured_at", 0) // so many went before it measured
	s.took(removed-early, before-early)
	work := f.number("work", 0)
	if !r.Archive { // else the reading has paid for them
		work += removed
	}
	s.DB.Pacer.chargeWork(work)
	t.started, t.mark = true, f.byName["mark"]
	r.Surplus, r.Resume, r.removed = f.number("surplus", 0), f.byName["resume"], r.removed+removed

	var reply stepReply
	var trims []trim
	for i := 0; i+1 < len(raw.words); i += 2 {
		switch raw.words[i] {
		case "entry":
			reply.entries = append(reply.entries, raw.entry(i+1, &err))
		case "trim-from":
			trims = append(trims, trim{from: f.parseID(raw.words[i+1])})
		case "trimmed":
			trims[len(trims)-1].n, _ = strconv.ParseInt(raw.words[i+1], 10, 64)
		}
	}
	step := Step{Removed: removed, From: first}
	if len(trims) > 0 {
		step.From = trims[0].from
	}
	if err == nil && removed > 0 { // zeros would say that no one else has overtaken the groups either
		step.Unread = unread(s.Groups, trims)
	}
	t.Stepped(step)

	switch outcome := f.byName["outcome"]; outcome {
	case "done":
	case "more":
		reply.more = true
	case "unlinked":
		reply.Expired, s.Bytes = true, 0
	case "replaced":
		err = ErrReplaced
	case string(retention.Unarchived):
		reply.Obstacle = retention.Unarchived
		t.Wanted.add(r, f, s)
	default:
		reply.Obstacle, reply.Blocker = retention.Obstacle(outcome), f.byName["blocker"]
	}
	return reply, err
}

// prepare sizes the next step. Every step must read all the groups, so it
// does more where there are many: else the work would grow with their square.
// A cut by size may have to read what it removes, so trim.lua ends its step at about Page entries.
func (t *Trimmer) prepare(r *request) {
	s, groups := t.Stream, int64(len(t.Stream.Groups))
	r.Step, r.Page, r.Trims = (nodesPerStep+groups/10)*s.PerNode(), (nodesPerPage+groups/200)*s.PerNode(), trimsPerStep+groups/25
	if r.MaxBytes > 0 { // it takes many small trims, and must keep up with a flood of large entries
		r.Page, r.Trims = max(r.Page, min(r.Step, retention.PageEntries)), max(r.Trims, trimsForSize)
	}
	r.Seen = seen{s.First.String(), s.Last.String(), s.Length, s.Nodes, s.Added, t.mark}
	r.Tidy = t.mayHaveEmptyNode() || r.MaxBytes > 0 // an empty node would hide the size of the next
	r.Protect = r.Protect && !s.Released            // Held still spares what a new group needs
	if r.Archive {
		r.Copy = t.Copy.request(s, r.Step)
	}
}

func (d *Database) runScript(ctx context.Context, key string, r *request) (*summary, error) {
	argument, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return d.eval(ctx, trimSource, trimHash, key, append([]any{argument}, r.Copy.args()...)...)
}

func (d *Database) eval(ctx context.Context, source, hash, key string, args ...any) (*summary, error) {
	reply, err := d.do(ctx, append(command{"EVALSHA", hash, 1, key}, args...)...)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		return d.do(ctx, append(command{"EVAL", source, 1, key}, args...)...)
	}
	return reply, err
}

// A trim is n entries that went together, from an ID on. No group's position lies among them.
type trim struct {
	from rules.ID
	n    int64
}

// unread returns how many entries of the trims, which are in order, each group had not read.
func unread(groups []retention.Group, trims []trim) []int64 {
	rest := make([]int64, len(trims)+1) // the entries of the trims from each on
	for i, t := range slices.Backward(trims) {
		rest[i] = rest[i+1] + t.n
	}
	counts := make([]int64, len(groups))
	for i, g := range groups {
		first, _ := slices.BinarySearchFunc(trims, retention.After(g.Delivered), func(t trim, id rules.ID) int { return t.from.Compare(id) })
		counts[i] = rest[first]
	}
	return counts
}
