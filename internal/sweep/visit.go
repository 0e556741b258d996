package sweep

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"weir/internal/journal"
	"weir/internal/keyspace"
	"weir/internal/loss"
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
	still   *stillWatch                 // nil if the visit leaves the expiries to the sweep

	handsOver bool // it can leave archiving to a prompt visit
	late      bool // the sweep has no time left for an expiry that needs a copy

	set  *rules.Set // that stream.Rule is from
	able *keyspace.Abilities
	now  int64 // Redis's clock when the rule was taken up, in Unix milliseconds

	account *account   // nil if the ledger has no room
	looked  *loss.Look // the account's latest
	outcome retention.Outcome
	trimmed int64
	use     retention.Use           // of its rule's total_bytes
	lost    map[keyspace.Name]int64 // by group

	archived, unarchived int64
	copying              time.Duration // spent on that, with what the sweep had spent before
	handedOver           bool          // it has left the archiving to a prompt visit
	cutShort             bool          // its last cuts left new entries to the next visit, so the outcome is an estimate
	backlogged           bool          // it has left entries that are due, and not only to wait for flush_after
	flushAt              time.Time     // when entries that it has left are to be archived; zero if it has left none

	cleared   Cleared
	unexpired retention.Obstacle // why the stream, or a part of it, has not expired
}

// run looks at the stream after it has trimmed it, and at first sight before that too.
func (v *visit) run(ctx context.Context) error {
	v.account = v.ledger.open(v.stream)
	if v.account != nil && v.account.last == nil {
		if err := v.look(ctx); err != nil {
			return err
		}
	}
	v.account.noteLength(v.stream.Rule, v.stream.Length)
	err := v.trim(ctx)
	switch {
	case v.outcome.Expired:
		v.counters.Expired(v.stream.Rule.Name, metrics.ExpiredStream, 1)
		v.publish(v.ledger.vanish(keyOf(v.stream), v.stream.Rule))
	case v.account == nil:
	case err == nil:
		return v.look(ctx)
	case keyspace.CauseOf(err) != keyspace.Unreachable: // others may be trimming where the sweeper cannot
		_ = v.look(ctx)
	}
	return err
}

func (v *visit) look(ctx context.Context) error {
	settled, err := v.ledger.look(ctx, v.account, v.stream)
	v.looked = v.account.last
	v.publish(settled)
	for _, s := range settled {
		for _, f := range s.Findings {
			v.noteLoss(f)
		}
	}
	return err
}

func (v *visit) noteLoss(f loss.Finding) {
	if f.Kind == loss.Unread {
		if v.lost == nil {
			v.lost = make(map[keyspace.Name]int64)
		}
		v.lost[keyspace.Name(f.Group)] += f.Count
	}
}

// trim enforces the rule, and starts again if the rule changes or the key gets another stream meanwhile.
func (v *visit) trim(ctx context.Context) error {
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
		return err
	}
}

// takeUpRule gives the stream its rule of the moment. It fails if the server cannot serve that.
func (v *visit) takeUpRule(ctx context.Context) (err error) {
	s := v.stream
	v.set = v.current()
	s.Rule = v.set.Match([]byte(s.Key), s.DB.Index)
	v.able, err = v.abilities.of(ctx, s.DB.Node, s.DB.Pacer, v.set)
	if err != nil || !s.Limited() {
		return err
	}
	if err := v.able.Lacks(s); err != nil {
		return err
	}
	v.now = s.DB.Server().Now
	v.markActive()
	return nil
}

// enforce makes the expiries, then the cuts to the stream's own limits, and then the cut for its budget.
func (v *visit) enforce(ctx context.Context) error {
	s := v.stream
	err := v.takeUpRule(ctx)
	if err != nil || !s.Limited() {
		return err
	}
	s.Level = 0 // its own limits come first, since what they remove counts against no budget
	if err := v.expire(ctx); err != nil || v.outcome.Expired {
		return err
	}
	s.Released = v.cleared.released(s)

	t := keyspace.Trimmer{Stream: s, Scripts: v.able.Scripts, Proceed: v.checkRule}
	pass := func() (err error) {
		v.outcome, err = retention.Enforce(inForce(s.Rule), &s.Stream, v.now, func(c retention.Cut) (retention.Outcome, error) { return v.apply(ctx, &t, c) })
		return err
	}
	cut := pass
	if inForce(s.Rule).Archive {
		cut = func() error { return v.cutCopied(ctx, &t, hasteOf(s), pass) }
	}
	err = cut()
	if err == nil && s.Budgeted() {
		err = v.share(ctx, cut)
	}
	if err != nil || !s.Rule.Enforced() {
		return err
	}
	t.Stepped = func(keyspace.Step) {} // it removes no entry
	return t.DropEmptyNode(ctx)
}

// markActive says whether expire_idle must spare the stream as it was last inspected.
func (v *visit) markActive() { v.stream.Active = v.stream.Rule.ExpireIdle > 0 && v.inUse(v.stream) }

// checkRule stops a cut as soon as a reload has given the stream another rule.
func (v *visit) checkRule() error {
	s, set := v.stream, v.current()
	if set != v.set && !reflect.DeepEqual(set.Match([]byte(s.Key), s.DB.Index), s.Rule) {
		return errRuleChanged
	}
	v.set = set
	return nil
}

// apply makes a cut, and reports what that has removed, and which groups had not read it, even if it fails halfway.
func (v *visit) apply(ctx context.Context, t *keyspace.Trimmer, cut retention.Cut) (retention.Outcome, error) {
	s := v.stream
	var removed loss.Entries
	unread := make(map[string]loss.Finding) // by group
	t.Stepped = func(step keyspace.Step) {
		v.account.noteLength(s.Rule, s.Length+step.Removed)
		if step.Removed == 0 {
			return
		}
		v.trimmed += step.Removed
		v.counters.Trimmed.WithLabelValues(s.Rule.Name).Add(float64(step.Removed))
		below := s.Start()
		if cut.Thins() && below == step.From { // it has gone on behind a pending entry
			below = cut.Below
		}
		removed.Add(loss.Entries{Count: step.Removed, From: step.From, Below: below})
		for i, n := range step.Unread {
			if g := s.Groups[i]; n > 0 {
				f := loss.Finding{Kind: loss.Unread, Group: g.Name, Entries: unread[g.Name].Entries, Live: v.account.hasMoved(g)}
				f.Add(loss.Entries{Count: n, From: retention.Higher(step.From, retention.After(g.Delivered)), Below: below})
				unread[g.Name] = f
			}
		}
		if v.account != nil {
			v.account.noteStep(s, step, cut, t.Scripts)
		}
	}
	outcome, err := t.Apply(ctx, cut)

	by := attribution{journal.Sweeper, cut.Setting(s.Rule), cut.Archive}
	if s.Rule.Archive && !cut.Archive && removed.Count > 0 {
		defer v.countUnarchived(s.Ref(), by, removed)
	}
	if outcome.Expired {
		v.journalRemoval(journal.Expiry, s.Ref(), by, removed)
	} else if removed.Count > 0 {
		v.journalRemoval(journal.Trim, s.Ref(), by, removed)
	}
	for _, f := range unread {
		v.publishLoss(s.Ref(), f, by)
		v.noteLoss(f)
	}
	return outcome, err
}

// result returns what the visit has done.
func (v *visit) result() Stream {
	result := Stream{
		Ref: v.stream.Ref(), Limits: v.stream.Rule, Unopened: v.stream.Unopened, Trimmed: v.trimmed, Cleared: v.cleared,
		Archived: v.archived, Unarchived: v.unarchived,
		Expired: v.outcome.Expired, Obstacle: v.outcome.Obstacle, Blocker: keyspace.Name(v.outcome.Blocker),
	}
	for _, group := range slices.Sorted(maps.Keys(v.lost)) {
		result.Lost = append(result.Lost, Loss{group, v.lost[group]})
	}
	return result
}
