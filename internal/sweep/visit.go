package sweep

import (
	"context"
	"errors"

	"weir/rules"
)

// maxRounds bounds the work on a stream that keeps changing. One that stands still needs three at most.
const maxRounds = 4

var errReplaced = errors.New("the key kept turning into another stream")

// A visit is the trimming of one stream by one sweep.
type visit struct {
	pass   *pass
	db     *database
	stream *stream
	traits *traits
	now    int64
	result *Stream
}

// enforce trims the stream until another sweep would remove nothing.
func (v *visit) enforce(ctx context.Context) error {
	for round := 1; ; round++ {
		again, err := v.round(ctx)
		if errors.Is(err, errReplaced) && round < maxRounds {
			again, err = true, v.db.refresh(ctx, v.stream)
			v.pass.watch(v.db, v.stream)
		}
		if err != nil || !again || round == maxRounds {
			return err
		}
	}
}

// round applies each limit once, and reports whether that may have cleared the way for an earlier one.
func (v *visit) round(ctx context.Context) (again bool, err error) {
	s, result := v.stream, v.result
	result.Obstacle, result.Blocker = "", ""
	wasTimed, cuts := s.timed(), s.cuts(v.now)
	if len(cuts) == 0 && s.mayHaveEmptyNode() && v.traits.scripts {
		cuts = []cut{{Below: "0-0"}} // takes no entry, but any step drops that node
	}
	for _, c := range cuts {
		if err := v.cut(ctx, c); err != nil || result.Expired {
			return false, err
		}
	}
	trimmed := result.Trimmed
	err = v.cutByReading(ctx)
	wantsAge := s.rule.MaxAge > 0 || s.rule.ExpireIdle > 0
	fewerRecords := s.rule.References == rules.DelRef && result.Trimmed > trimmed // they hide less of the entries' size
	return wantsAge && !wasTimed && s.timed() || fewerRecords, err
}

// cut takes steps until one limit is met, or something stands in the way.
func (v *visit) cut(ctx context.Context, c cut) error {
	s, result := v.stream, v.result
	takeStep := v.db.scriptStep
	if !v.traits.scripts { // any rule that needs them has been suspended
		takeStep = v.db.plainStep
	}
	for {
		step, err := takeStep(ctx, s, &c)
		if step.removed > 0 {
			result.Trimmed += step.removed
			v.pass.counters.Trimmed.WithLabelValues(s.rule.Name).Add(float64(step.removed))
		}
		if err != nil {
			return err
		}
		v.pass.countLoss(v.db, s, v.traits, result)
		switch step.outcome {
		case more:
			continue
		case done:
		case unlinked:
			result.Expired, s.bytes = true, 0
		default:
			result.Obstacle, result.Blocker = Obstacle(step.outcome), Name(step.blocker)
		}
		return nil
	}
}

// cutByReading meets max_bytes where the records of groups or producers hide the size
// of the entries. No sample can justify a trim, so it reads those that are to stay.
func (v *visit) cutByReading(ctx context.Context) error {
	s := v.stream
	if !s.worthReading() || s.mark == "" || v.result.Obstacle != "" {
		return nil
	}
	s.mark = "" // the first page rests on nothing earlier
	keep, oldest, err := s.newestToFill(unlimited, func(from string, count, bytes int64) (span, error) {
		c := s.baseCut()
		c.Measured, c.Resume, c.Read, c.ReadBytes = true, from, count, bytes
		step, err := v.db.scriptStep(ctx, s, &c)
		return step.read, err
	})
	if err != nil || oldest.IsZero() {
		return err
	}
	c := s.baseCut()
	c.Below, c.Keep = oldest.String(), keep // the count guards against deletions since, the ID against additions
	c.Measured, c.Exact = true, true
	return v.cut(ctx, c)
}
