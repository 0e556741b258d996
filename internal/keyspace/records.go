package keyspace

import (
	"context"

	"weir/internal/retention"
)

// RecordsObstacle says whether records keep the stream above max_bytes, once it has been cut as far as
// it may be. trimmed says that the cut removed entries, after which Bytes is a guess.
func (s *Stream) RecordsObstacle(ctx context.Context, trimmed bool) (retention.Outcome, error) {
	limit := s.Rule.MaxBytes
	if limit == 0 || len(s.Groups) == 0 && !s.Idempotent {
		return retention.Outcome{}, nil
	}
	if trimmed {
		reply, err := s.DB.do(ctx, "MEMORY", "USAGE", s.Key, "SAMPLES", 0)
		if err != nil {
			return retention.Outcome{}, err
		}
		s.DB.Pacer.chargeWork(s.Nodes)
		s.Bytes = reply.number()
	}
	return s.BlameRecords(limit, func() (int64, error) { return s.nameBytes(ctx) })
}

// nameBytes returns the length of the names of all groups and consumers. It leaves s as it is.
func (s *Stream) nameBytes(ctx context.Context) (n int64, err error) {
	for _, g := range s.Groups {
		n += int64(len(g.Name))
	}
	if s.Consumers() == 0 {
		return n, nil
	}
	fresh := *s
	details, err := fresh.InspectFull(ctx)
	if err != nil {
		return 0, err
	}
	for _, d := range details {
		for _, c := range d.Consumers {
			n += int64(len(c.Name))
		}
	}
	return n, nil
}
