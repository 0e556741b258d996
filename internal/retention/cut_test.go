package retention

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"weir/rules"
)

const now = 2_000_000_000_000

func ago(d time.Duration) rules.ID { return rules.ID{Ms: uint64(now - d.Milliseconds())} }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestCuts(t *testing.T) {
	old := Stream{Length: 500, Nodes: 5, First: ago(3 * time.Hour), Last: ago(2 * time.Hour)}
	counters := Stream{Length: 500, Nodes: 5, First: rules.ID{Ms: 1}, Last: old.Last}
	grouped, active, small := old, old, old
	grouped.Groups, active.Active, small.Nodes = []Group{{}}, true, 1
	end := After(old.Last)
	for name, c := range map[string]struct {
		rule   rules.Rule
		stream Stream
		want   []Cut
	}{
		"within its limits":       {rules.Rule{MaxLen: 500, MaxAge: 3 * time.Hour, ExpireIdle: 2 * time.Hour}, old, nil},
		"maxlen":                  {rules.Rule{MaxLen: 499}, old, []Cut{{Limit: Length, Below: end, Keep: 499}}},
		"an age is always exact":  {rules.Rule{MaxAge: 150 * time.Minute}, old, []Cut{{Limit: Floor, Below: ago(150 * time.Minute), Exact: true}}},
		"it ends at the last ID":  {rules.Rule{MaxAge: time.Hour}, old, []Cut{{Limit: Floor, Below: end, Exact: true}}},
		"no age for counters":     {rules.Rule{MaxAge: time.Hour, ExpireIdle: time.Hour}, counters, nil},
		"minid for counters":      {rules.Rule{MinID: rules.ID{Ms: 2}}, counters, []Cut{{Limit: Floor, Below: rules.ID{Ms: 2}, Exact: true}}},
		"idle, whatever the hold": {rules.Rule{ExpireIdle: time.Hour, ProtectUnacked: true}, old, []Cut{{Limit: Idle, Below: end, Exact: true}}},
		"not with a group":        {rules.Rule{ExpireIdle: time.Hour}, grouped, nil},
		"not while in use":        {rules.Rule{ExpireIdle: time.Hour}, active, nil},
		"one node is never cut":   {rules.Rule{MaxBytes: 1}, small, nil},
		"delref is exact": {rules.Rule{MaxLen: 1, References: rules.DelRef}, old, []Cut{
			{Limit: Length, Below: end, Keep: 1, Exact: true, References: rules.DelRef},
		}},
		"the ceiling passes the hold": {rules.Rule{MaxLen: 5, MaxBytes: 9, ProtectUnacked: true, HardMaxLen: 50}, grouped, []Cut{
			{Limit: Ceiling, Below: end, Keep: 50},
			{Limit: Length, Below: end, Keep: 5, Protect: true},
			{Limit: Size, Below: end, Keep: 1, Bytes: 9, Exact: true, Protect: true},
		}},
	} {
		equal(t, name, Cuts(&c.rule, &c.stream, now), c.want)
	}
}

func TestEnforce(t *testing.T) {
	rule := &rules.Rule{MaxLen: 10, MaxAge: time.Hour, MaxBytes: 1}
	held, refused := Outcome{Obstacle: Unacked, Blocker: "g"}, errors.New("refused")
	for name, c := range map[string]struct {
		byLength func(*Stream) (Outcome, error)
		applied  []Limit
		outcome  Outcome
		err      error
	}{
		"one cut opens the way for an earlier one": {
			func(s *Stream) (Outcome, error) { s.First = ago(2 * time.Hour); return Outcome{}, nil }, []Limit{Length, Floor, Size}, Outcome{}, nil,
		},
		"a producer cannot keep it going": {func(s *Stream) (Outcome, error) { s.Length *= 2; return Outcome{}, nil }, []Limit{Length, Size}, Outcome{}, nil},
		"an obstacle outlasts later cuts": {func(*Stream) (Outcome, error) { return held, nil }, []Limit{Length, Size}, held, nil},
		"an error ends it":                {func(*Stream) (Outcome, error) { return Outcome{}, refused }, []Limit{Length}, Outcome{}, refused},
	} {
		s := &Stream{Length: 500, Nodes: 5, First: rules.ID{Ms: 1}, Last: ago(0)}
		var applied []Limit
		outcome, err := Enforce(rule, s, now, func(cut Cut) (Outcome, error) {
			applied = append(applied, cut.Limit)
			if cut.Limit == Length {
				return c.byLength(s)
			}
			return Outcome{}, nil
		})
		equal(t, name, []any{applied, outcome, errors.Is(err, c.err)}, []any{c.applied, c.outcome, true})
	}
}

func TestNeighbouringIDs(t *testing.T) {
	const top = math.MaxUint64
	for id, next := range map[rules.ID]rules.ID{{}: {Seq: 1}, {Ms: 4, Seq: top}: {Ms: 5}, {Ms: top, Seq: top - 1}: {Ms: top, Seq: top}} {
		equal(t, "after and before", []rules.ID{After(id), Before(next)}, []rules.ID{next, id})
	}
	equal(t, "after the highest", After(rules.ID{Ms: top, Seq: top}), rules.ID{Ms: top, Seq: top})
}
