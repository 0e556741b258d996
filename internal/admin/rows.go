package admin

import (
	"cmp"
	"slices"
	"time"

	"weir/internal/budget"
	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/retention"
	"weir/internal/sweep"
	"weir/rules"
)

// A name is someone else's bytes made printable: as they are if they are one plain
// word, else quoted with Go's escapes. Different bytes give different names.
type name string

func nameOf[T ~string](raw T) name { return name(keyspace.Name(raw).String()) }

// optionalName is nameOf for a name that is empty when there is none.
func optionalName[T ~string](raw T) name {
	if raw == "" {
		return ""
	}
	return nameOf(raw)
}

type streamRef struct {
	DB   int    `json:"db"` // -1 if it was not certain
	Key  name   `json:"key"`
	Rule string `json:"rule,omitempty"`
}

func newStreamRef(r keyspace.Ref) streamRef { return streamRef{r.DB, nameOf(r.Key), r.Rule} }

type streamRow struct {
	streamRef
	Length    int64              `json:"length"`
	Unopened  bool               `json:"length_unknown,omitempty"`
	Bytes     int64              `json:"bytes,omitempty"`
	OldestAge float64            `json:"oldest_age_seconds,omitempty"`
	Fullness  float64            `json:"fullness"`
	Excess    int64              `json:"excess"`
	Obstacle  retention.Obstacle `json:"obstacle,omitempty"`
	Blocker   name               `json:"blocking_group,omitempty"`
	Why       string             `json:"why,omitempty"`
}

func newStreamRow(s sweep.Stream) streamRow {
	return streamRow{
		streamRef: newStreamRef(s.Ref),
		Length:    s.Length, Unopened: s.Unopened, Bytes: s.Bytes, OldestAge: s.OldestAge, Fullness: s.Fullness, Excess: s.Excess,
		Obstacle: s.Obstacle, Blocker: optionalName(s.Blocker), Why: s.Obstacle.Explain(string(s.Blocker)),
	}
}

type budgetRow struct {
	Rule    string        `json:"rule"`
	Server  string        `json:"server"`
	Budget  int64         `json:"total_bytes"`
	Bytes   int64         `json:"bytes"`
	Streams int64         `json:"streams"`
	Cause   budget.Cause  `json:"cause"`
	Largest []foundStream `json:"largest"`
	Why     string        `json:"why"`
}

func newBudgetRow(o budget.Overrun) budgetRow {
	largest := convert(o.Largest, func(f budget.Filler) foundStream { return foundStream{newStreamRef(f.Ref), f.Bytes} })
	return budgetRow{o.Rule, o.Server, o.Budget, o.Bytes, o.Streams, o.Cause, largest, o.String()}
}

type backlogRow struct {
	streamRef
	Group   name    `json:"group"`
	Unread  int64   `json:"unread"`
	Pending int64   `json:"pending"`
	Ratio   float64 `json:"ratio"`

	PendingRatio float64 `json:"pending_ratio"`
}

func newBacklogRow(b sweep.Backlog) backlogRow {
	return backlogRow{newStreamRef(b.Ref), nameOf(b.Group), b.Unread, b.Pending, b.Ratio, b.PendingRatio}
}

type failureRow struct {
	DB     int            `json:"db"`
	Key    name           `json:"key,omitempty"` // empty if a whole database or server failed
	Server string         `json:"server"`
	Cause  keyspace.Cause `json:"cause"`
	Error  string         `json:"error"`
}

func newFailureRow(f keyspace.Failure) failureRow {
	return failureRow{f.DB, optionalName(f.Key), f.Server, f.Cause, f.Error}
}

type lossRow struct {
	streamRef
	Time     time.Time `json:"time"`
	Kind     string    `json:"kind"`
	Group    name      `json:"group"`
	Consumer name      `json:"consumer,omitempty"`
	Count    int64     `json:"count"`
	Since    time.Time `json:"since"`
	State    lossState `json:"state"`
	From     string    `json:"from,omitempty"`
	Below    string    `json:"below,omitempty"`
	Why      string    `json:"why,omitempty"`

	kind      metrics.LossKind
	recovered bool
}

func newLossRow(l metrics.Loss, state lossState) lossRow {
	row := lossRow{
		streamRef: streamRef{l.DB, nameOf(l.Stream), l.Rule}, Time: l.Time, Kind: l.Kind.String(), Group: nameOf(l.Group), Consumer: optionalName(l.Consumer),
		Count: l.Count, Since: l.Since, State: state, Why: l.Why, kind: l.Kind, recovered: l.Recovered,
	}
	if !l.Below.IsZero() {
		row.From, row.Below = l.From.String(), l.Below.String()
	}
	return row
}

// byGravity puts proven losses before bounds, and then the largest first.
func byGravity(a, b lossRow) int {
	switch {
	case a.kind.Proven() == b.kind.Proven():
		return cmp.Compare(b.Count, a.Count)
	case a.kind.Proven():
		return -1
	}
	return 1
}

type refusedRow struct {
	streamRef
	XAdds    int64     `json:"xadds"`
	LastSeen time.Time `json:"last_seen"`
}

func newRefusedRow(r metrics.Ranked[metrics.FullStream]) refusedRow {
	return refusedRow{streamRef{DB: r.Item.DB, Key: nameOf(r.Item.Key), Rule: r.Item.Rule}, r.Count, r.LastSeen}
}

type groupRow struct {
	Rule        string `json:"rule"`
	Group       name   `json:"group"`
	Delivered   int64  `json:"delivered"`
	Lost        int64  `json:"lost"`
	Unaccounted int64  `json:"unaccounted"`
	Pending     int64  `json:"pending_trimmed"`
}

func newGroupRow(t metrics.GroupTotals) groupRow {
	return groupRow{t.Rule, nameOf(t.Group), t.Delivered, t.Lost, t.Unaccounted, t.Pending}
}

type uncoveredRow struct {
	streamRef
	XAdds    int64     `json:"xadds"`
	LastSeen time.Time `json:"last_seen"`
}

func newUncoveredRow(r metrics.Ranked[metrics.Stream]) uncoveredRow {
	return uncoveredRow{streamRef{DB: r.Item.DB, Key: nameOf(r.Item.Key)}, r.Count, r.LastSeen}
}

// stillUncovered drops the streams that a reload has since given a rule.
func stillUncovered(ranked []metrics.Ranked[metrics.Stream], set *rules.Set) []metrics.Ranked[metrics.Stream] {
	return slices.DeleteFunc(ranked, func(r metrics.Ranked[metrics.Stream]) bool {
		return set.Match([]byte(r.Item.Key), r.Item.DB) != nil
	})
}

type producerRow struct {
	Address  name      `json:"address"`
	Name     name      `json:"name,omitempty"`
	Rule     string    `json:"rule"`
	Loosened bool      `json:"loosened"`
	XAdds    int64     `json:"xadds"`
	LastSeen time.Time `json:"last_seen"`
}

func newProducerRow(r metrics.Ranked[metrics.Producer]) producerRow {
	p := r.Item
	return producerRow{optionalName(p.Address), optionalName(p.Name), p.Rule, p.Loosened, r.Count, r.LastSeen}
}
