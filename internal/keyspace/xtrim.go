package keyspace

import (
	"context"

	"weir/internal/retention"
)

// applyPlainly needs no script. It serves maxlen and minid, whose XTRIM
// is right whatever has happened to the key since it was read.
func (t *Trimmer) applyPlainly(ctx context.Context, cut retention.Cut) error {
	s := t.Stream
	for {
		removed, err := t.trimOnce(ctx, cut)
		if err != nil {
			return err
		}
		before, first := s.Length, s.First
		s.took(removed, before)
		s.DB.Pacer.chargeWork(removed)
		err = s.DB.describe(ctx, []*Stream{s}, func(_ *Stream, err error) error { return err })
		t.Stepped(Step{Removed: removed, From: first})
		if err != nil || removed == 0 || cut.Keep > 0 && before-removed <= cut.Keep {
			return err
		}
	}
}

func (t *Trimmer) trimOnce(ctx context.Context, cut retention.Cut) (removed int64, err error) {
	s := t.Stream
	most, below := nodesPerStep*s.PerNode(), cut.Below.String()
	var clauses []command // tried in order, until one removes something
	switch {
	case cut.Limit == retention.Floor && !s.DB.Server().ExactMinID:
		clauses = []command{{"MINID", "~", below, "LIMIT", most}}
	case cut.Limit == retention.Floor:
		clauses = []command{{"MINID", "~", below, "LIMIT", most}, {"MINID", "=", below}}
	case s.Length-cut.Keep > most:
		clauses = []command{{"MAXLEN", "~", cut.Keep, "LIMIT", most}, {"MAXLEN", "=", s.Length - most}}
	case cut.Exact:
		clauses = []command{{"MAXLEN", "=", cut.Keep}}
	default:
		clauses = []command{{"MAXLEN", "~", cut.Keep, "LIMIT", most}}
	}
	for _, clause := range clauses {
		if err := t.proceed(ctx); err != nil {
			return 0, err
		}
		reply, err := s.DB.do(ctx, append(command{"XTRIM", s.Key}, clause...)...)
		if err != nil {
			return 0, err
		}
		if reply.number() > 0 {
			return reply.number(), nil
		}
	}
	return 0, nil
}
