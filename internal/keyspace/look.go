package keyspace

import (
	"context"
	"errors"
	"slices"

	"weir/internal/loss"
	"weir/internal/retention"
	"weir/rules"
)

// maxBodiless is how many IDs of one group's pending records a look keeps. It only counts the rest.
const maxBodiless = 100_000

// Look reads all that package loss needs, and brings the stream up to date. before is the last look, or nil.
// A stream that has no group is taken as it was inspected. rechecks are those of [loss.Book.Rechecks].
func (s *Stream) Look(ctx context.Context, before *loss.Look, rechecks map[string]rules.ID) (look *loss.Look, err error) {
	for range max(3, 12-len(s.Groups)/10) { // a group at the very start of a busy stream is often overtaken
		if look, err = s.look(ctx, before, rechecks); !errors.Is(err, errOvertaken) {
			return look, err
		}
	}
	return look, nil // with bounds for the counts that it lacks
}

func (s *Stream) look(ctx context.Context, before *loss.Look, rechecks map[string]rules.ID) (*loss.Look, error) {
	listed := s.Consumers() <= retention.MostConsumers
	var details []Detail
	var head []rules.ID
	var err error
	switch {
	case len(s.Groups) == 0:
	case listed:
		details, head, err = s.inspectFull(ctx, s.headToRead(before))
	default:
		err = s.DB.describe(ctx, []*Stream{s}, func(_ *Stream, err error) error { return err })
	}
	if err != nil {
		return nil, err
	}
	status := s.DB.Node.Status()
	look := loss.NewLook(&s.Stream, loss.Server{Epoch: s.Epoch, Reads: readCounter(status), Promoted: status.Promoted}, before)
	look.Asked, look.Now = s.Asked, s.AskedAt()
	if before != nil && !look.Follows(before) {
		before = nil
	}

	countInHead(look, head)
	overtaken := s.countUnread(ctx, look, before)
	if overtaken != nil && !errors.Is(overtaken, errOvertaken) {
		return nil, overtaken
	}
	for i, state := range s.Groups {
		g := look.Group(state.Name)
		g.Unlisted = !listed
		if details != nil {
			g.OldestPending, g.Active = details[i].Oldest.ID, activeSince(details[i].Consumers, before)
		}
		if err := s.readPending(ctx, look, g, before, rechecks[g.Name]); err != nil {
			return nil, err
		}
	}
	return look, overtaken
}

// activeSince does not go by Active, which a read with NOACK leaves as it was.
func activeSince(consumers []Consumer, before *loss.Look) (names []string) {
	for _, c := range consumers {
		if before == nil || c.Seen >= before.Now {
			names = append(names, c.Name)
		}
	}
	return names
}

// readPending finds the group's records that the stream's start has passed since the look before, and the first one above those.
func (s *Stream) readPending(ctx context.Context, look *loss.Look, g *loss.Group, before *loss.Look, recheck rules.ID) error {
	start, oldest := look.Start(), g.OldestPending
	g.Rechecked = !recheck.IsZero()
	if g.Pending == 0 || oldest.Compare(start) >= 0 {
		return nil
	}
	var from rules.ID
	if before != nil {
		from = before.Start()
	}
	g.OldestPending = rules.ID{}
	switch was := before.Group(g.Name); {
	case g.Rechecked:
		from = retention.Lower(from, recheck)
	case was == nil || was.PendingUnknown:
	case was.Pending == g.Pending && was.Delivered == g.Delivered && (was.OldestPending.IsZero() || was.OldestPending.Compare(start) >= 0):
		g.OldestPending = was.OldestPending // the same records, and the start has passed none
		return nil
	}
	return s.listPending(ctx, g, from, start, oldest)
}

// listPending reads the group's records from an ID up to the first at or above start. If XPENDING is denied, it has only the oldest.
func (s *Stream) listPending(ctx context.Context, g *loss.Group, from, start, oldest rules.ID) error {
	for size := int64(16); ; size = retention.PageEntries { // as a rule there are few
		reply, err := s.DB.do(ctx, "XPENDING", s.Key, g.Name, from.String(), "+", size)
		switch {
		case err == nil:
		case CauseOf(err) == Denied:
			g.PendingUnknown = true
			if !oldest.IsZero() && oldest.Compare(from) >= 0 {
				g.Bodiless = []rules.ID{oldest}
			}
			return nil
		case CauseOf(err) == Deleted: // the next look tells what has gone
			return nil
		default:
			return err
		}
		s.DB.Pacer.chargeWork(int64(len(reply.words) / wordsPerPending))
		for record := range slices.Chunk(reply.words, wordsPerPending) {
			id := fields{err: &err}.parseID(record[0])
			switch {
			case err != nil:
				return err
			case id.Compare(start) >= 0:
				g.OldestPending = id
				return nil
			case len(g.Bodiless) < maxBodiless:
				g.Bodiless = append(g.Bodiless, id)
			default:
				g.More++
			}
			from = retention.After(id)
		}
		if int64(len(reply.words)) < size*wordsPerPending {
			return nil
		}
	}
}
