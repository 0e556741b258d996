package sweep

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/retention"
	"weir/rules"
)

// maxReplacements bounds the work on a key that keeps turning into another stream.
const maxReplacements = 3

var errRuleChanged = errors.New("the stream's rule has changed")

// A visit counts what one stream's groups have lost, and brings the stream within its limits.
type visit struct {
	*Sweeper
	stream  *keyspace.Stream // inspected already
	current func() *rules.Set
	inUse   func(*keyspace.Stream) bool // whether expire_idle must spare it

	set  *rules.Set // that stream.Rule is from
	able *keyspace.Abilities
	now  int64

	outcome retention.Outcome
	trimmed int64
	lost    map[keyspace.Name]int64 // by group
}

func (v *visit) run(ctx context.Context) error {
	for replacements := 0; ; {
		err := v.enforce(ctx)
		switch {
		case errors.Is(err, errRuleChanged):
			continue
		case errors.Is(err, keyspace.ErrReplaced) && replacements < maxReplacements:
			replacements++
			err = v.stream.Inspect(ctx)
			if err == nil {
				continue
			}
		}
		if err != nil {
			v.ledger.keep(v.stream)
		}
		return err
	}
}

func (v *visit) enforce(ctx context.Context) (err error) {
	s := v.stream
	v.set = v.current()
	s.Rule = v.set.Match([]byte(s.Key), s.DB.Index)
	v.able, err = v.abilities.of(ctx, s.DB.Node, s.DB.Pacer, v.set)
	if err != nil {
		return err
	}
	v.countLoss(nil)
	if !s.Limited() {
		return nil
	}
	if err := v.able.Lacks(s); err != nil {
		return err
	}
	v.now, s.Active = s.DB.Server().Now, s.Rule.ExpireIdle > 0 && v.inUse(s)
	if !s.Rule.Enforced() {
		return nil
	}

	t := keyspace.Trimmer{Stream: s, Scripts: v.able.Scripts, Proceed: v.checkRule, Stepped: v.countStep}
	outcome, err := retention.Enforce(s.Rule, &s.Stream, v.now, func(cut retention.Cut) (retention.Outcome, error) { return t.Apply(ctx, cut) })
	if err != nil {
		return err
	}
	v.outcome = outcome
	return t.DropEmptyNode(ctx)
}

// checkRule stops a cut as soon as a reload has given the stream another rule.
func (v *visit) checkRule() error {
	s, set := v.stream, v.current()
	if set != v.set && !reflect.DeepEqual(set.Match([]byte(s.Key), s.DB.Index), s.Rule) {
		return errRuleChanged
	}
	v.set = set
	return nil
}

func (v *visit) countStep(step keyspace.Step) {
	v.trimmed += step.Removed
	v.counters.Trimmed.WithLabelValues(v.stream.Rule.Name).Add(float64(step.Removed))
	v.countLoss(step.Unread)
}

func (v *visit) countLoss(unread []int64) {
	ref := v.stream.Ref()
	for _, loss := range v.ledger.settle(v.stream, unread, v.able.SkipsGaps) {
		group := string(loss.Group)
		v.counters.Unread(ref.Rule, group, loss.Entries)
		if loss.Entries == 0 {
			continue
		}
		v.Metrics.Activity.RecordLoss(metrics.Loss{
			Time: time.Now(), Kind: metrics.Unread,
			Rule: ref.Rule, DB: ref.DB, Stream: v.stream.Key, Group: group, Count: loss.Entries,
		})
		if v.lost == nil {
			v.lost = make(map[keyspace.Name]int64)
		}
		v.lost[loss.Group] += loss.Entries
	}
}

// result returns what the visit has done.
func (v *visit) result() Stream {
	result := Stream{
		Ref: v.stream.Ref(), Limits: v.stream.Rule, Unopened: v.stream.Unopened, Trimmed: v.trimmed,
		Expired: v.outcome.Expired, Obstacle: v.outcome.Obstacle, Blocker: keyspace.Name(v.outcome.Blocker),
	}
	for _, group := range slices.Sorted(maps.Keys(v.lost)) {
		result.Lost = append(result.Lost, Loss{group, v.lost[group]})
	}
	return result
}
