package keyspace

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// RollCall lists the consumers of the stream's groups, if the rule needs that. It sends only commands that read.
// What takes more than one look is left for the caller to fill in.
func (s *Stream) RollCall(ctx context.Context) (*retention.RollCall, error) {
	status := s.DB.Node.Status()
	rollCall := &retention.RollCall{Now: s.DB.Server().Now, SeesPolls: status.AtLeast(7, 2)}
	if !status.Promoted && !status.Started.IsZero() {
		rollCall.Serving = time.Since(status.Started)
	}
	if !retention.NeedsRollCall(s.Rule, &s.Stream) {
		return rollCall, nil
	}
	if err := s.listGroups(ctx, rollCall); err != nil || s.Rule.ExpireGroups == 0 {
		return rollCall, err
	}
	return rollCall, s.findOldestUnread(ctx, rollCall.Groups)
}

// Members lists the consumers of the stream's groups, whatever its rule.
func (s *Stream) Members(ctx context.Context) ([]retention.Activity, error) {
	var rollCall retention.RollCall
	err := s.listGroups(ctx, &rollCall)
	return rollCall.Groups, err
}

// listGroups fills in the groups with their members, and the time.
func (s *Stream) listGroups(ctx context.Context, rollCall *retention.RollCall) error {
	for _, g := range s.Groups {
		rollCall.Groups = append(rollCall.Groups, retention.Activity{Group: g})
	}
	for i, batch := range slices.Collect(slices.Chunk(rollCall.Groups, s.DB.Pacer.batch())) {
		now, err := s.listMembers(ctx, batch)
		if err != nil {
			return err
		}
		if i == 0 {
			rollCall.Now = now
		}
	}
	return nil
}

// listMembers returns Redis's time from just before.
func (s *Stream) listMembers(ctx context.Context, groups []retention.Activity) (now int64, err error) {
	commands := []command{{"TIME"}}
	for _, g := range groups {
		commands = append(commands, command{"XINFO", "CONSUMERS", s.Key, g.Name})
	}
	replies, err := s.DB.ask(ctx, commands...)
	if err != nil {
		return 0, err
	}
	clock, number := replies[0], fields{err: &err}.parseNumber
	if len(clock.words) != 2 {
		return 0, cmp.Or[error](clock.err, badReply{errors.New("TIME gave no time")})
	}
	now = number(clock.words[0])*1000 + number(clock.words[1])/1000
	for i, reply := range replies[1:] {
		if reply.err != nil && CauseOf(reply.err) != Deleted { // a group that has just gone has no consumers
			return 0, reply.err
		}
		for _, f := range splitFields(reply.words, &err)[1:] {
			groups[i].Members = append(groups[i].Members, retention.Member{Name: f.byName["name"], Pending: f.number("pending", 0), Seen: now - f.number("idle", 0)})
		}
		s.DB.Pacer.chargeWork(int64(len(groups[i].Members)))
	}
	return now, err
}

func (s *Stream) findOldestUnread(ctx context.Context, groups []retention.Activity) error {
	c := &Counter{Stream: s}
	after := make(map[rules.ID]rules.ID) // groups often stand at the same place
	for i, g := range groups {
		_, known := after[g.Delivered]
		switch {
		case known || s.Length == 0 || g.Delivered.Compare(s.Last) >= 0:
		case s.Behind(g.Group):
			after[g.Delivered] = s.First
		default:
			entries, err := c.entries(ctx, "XRANGE", "("+g.Delivered.String(), s.Last.String(), 1)
			if err != nil {
				return err
			}
			after[g.Delivered] = append(entries, retention.Entry{})[0].ID
		}
		groups[i].OldestUnread = after[g.Delivered]
	}
	return nil
}

// Readers is what a server as a whole shows of its consumers.
type Readers struct {
	Blocked bool   // some client is, or the server will not say
	Calls   string // its statistics for XREADGROUP, which change with each; empty if there has been none
}

var readCalls = regexp.MustCompile(`cmdstat_xreadgroup:\S+`)

// Readers asks the database's server.
func (d *Database) Readers(ctx context.Context) (Readers, error) {
	replies, err := d.ask(ctx, command{"INFO", "clients"}, command{"INFO", "commandstats"})
	if err != nil {
		return Readers{}, err
	}
	clients, stats := strings.Join(replies[0].words, ""), strings.Join(replies[1].words, "")
	return Readers{
		Blocked: !strings.Contains(clients, "\nblocked_clients:0\r") || !strings.Contains(stats, "cmdstat_"),
		Calls:   readCalls.FindString(stats),
	}, nil
}

// Without returns the stream as it would be once the groups had expired.
func (s *Stream) Without(dead []retention.DeadGroup) *Stream {
	gone := make(map[string]bool)
	for _, g := range dead {
		gone[g.Name] = true
	}
	rest := *s
	rest.Groups = slices.DeleteFunc(slices.Clone(s.Groups), func(g retention.Group) bool { return gone[g.Name] })
	rest.Released = s.Released || len(dead) > 0
	return &rest
}

// UnfinishedBy says what each of some groups has not finished of the whole stream.
func (s *Stream) UnfinishedBy(ctx context.Context, dead []retention.DeadGroup, pages int) ([]Unfinished, error) {
	theirs := *s
	theirs.Groups = nil
	for _, g := range dead {
		theirs.Groups = append(theirs.Groups, g.Group)
	}
	return (&Counter{Stream: &theirs, Pages: pages}).Unfinished(ctx, Count{N: s.Length})
}
