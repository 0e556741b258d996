package keyspace

import (
	"context"
	"crypto/rand"
	_ "embed"
	"slices"

	"github.com/redis/go-redis/v9"

	"weir/internal/loss"
	"weir/internal/retention"
)

//go:embed expire.lua
var expireSource string

var expireHash = redis.NewScript(expireSource).Hash()

// A step that lists all the groups, or all of a group's consumers, takes a share of
// them where there are many: else the work would grow with their square.
const (
	groupsPerStep    = 100
	mostSteps        = 8
	consumersPerStep = 1000
)

// An Expirer is the executor of [retention.Expiries]. expire.lua checks each step and makes
// it atomically, so it spares whatever has shown a sign of life since the roll call.
type Expirer struct {
	Stream  *Stream
	Now     int64        // of the roll call
	Silence *Readers     // as the server was found, if it does not see polls
	Proceed func() error // as in [Trimmer]
}

// Wake has Redis look again at the clients that are blocked on the stream, so that the next roll call shows them.
func (e *Expirer) Wake(ctx context.Context) error {
	_, err := e.step(ctx, "wake", "weir-wake-"+rand.Text())
	return err
}

// DeleteConsumers returns how many have gone, even if it fails halfway.
func (e *Expirer) DeleteConsumers(ctx context.Context, idle retention.IdleConsumers) (deleted int64, err error) {
	step, listing, size := "consumers", idle.Of, max(consumersPerStep, int(idle.Of)/mostSteps)
	if idle.Of > retention.MostConsumers && !idle.Vital {
		step, listing, size = "crowd", 2*workPerGroup*int64(len(e.Stream.Groups)), consumersPerStep
	}
	for names := range slices.Chunk(idle.Names, size) {
		args := command{step, e.Now - e.Stream.Rule.ExpireConsumers.Milliseconds(), idle.Group}
		for _, name := range names {
			args = append(args, name)
		}
		reply, err := e.step(ctx, args...)
		if err != nil {
			return deleted, err
		}
		e.Stream.DB.Pacer.chargeWork(listing + workPerGroup*int64(len(names)))
		deleted += reply.number()
	}
	return deleted, nil
}

// A Destroyed is a group that has expired, and what it had not finished.
type Destroyed struct {
	retention.DeadGroup
	Findings []loss.Finding
}

// DestroyGroups returns those that have gone, even if it fails halfway. Their
// findings cover all that they had to do in the stream's state, and all that has been added since.
func (e *Expirer) DestroyGroups(ctx context.Context, dead []retention.DeadGroup) (gone []Destroyed, err error) {
	s := e.Stream
	unfinished, err := s.UnfinishedBy(ctx, dead, AllPages)
	if err != nil {
		return nil, err
	}
	index := make(map[string]int)
	for i, g := range dead {
		index[g.Name] = i
	}
	for batch := range slices.Chunk(dead, max(groupsPerStep, len(s.Groups)/mostSteps)) {
		args := e.header("groups")
		for _, g := range batch {
			args = e.appendGroup(args, g.Activity)
		}
		reply, err := e.step(ctx, args...)
		if err != nil {
			return gone, err
		}
		s.DB.Pacer.chargeWork(workPerGroup * int64(len(s.Groups)))
		all, then := splitFields(reply.words, &err), Stream{DB: s.DB}
		then.update(all[:1], s.Asked)
		if err != nil {
			return gone, err
		}
		for _, f := range all[1:] {
			i := index[f.byName["name"]]
			left := loss.Left{Unread: unfinished[i].Unread, Pending: unfinished[i].Unacked, Unsure: unfinished[i].Estimated}
			gone = append(gone, Destroyed{dead[i], loss.OfDestroyed(dead[i].Group, left, &s.Stream, &then.Stream)})
		}
	}
	return gone, nil
}

// Unlink removes the key, if it has the same last ID and just these groups, and under a rule that archives, no entry.
// It returns the entries that went with it.
func (e *Expirer) Unlink(ctx context.Context, groups []retention.Activity) (entries int64, unlinked bool, err error) {
	s, args := e.Stream, e.header("stream")
	if s.Rule.Archive {
		args = e.header("empty_stream")
	}
	for _, g := range groups {
		args = e.appendGroup(args, g)
	}
	reply, err := e.step(ctx, args...)
	if err != nil || reply.number() < 0 {
		return 0, false, err
	}
	s.DB.Pacer.chargeWork(workPerGroup*int64(len(groups)) + reply.number())
	return reply.number(), true, nil
}

func (e *Expirer) header(step string) command {
	calls := "-"
	if e.Silence != nil {
		calls = e.Silence.Calls
	}
	return command{step, e.Now - e.Stream.Rule.ExpireGroups.Milliseconds(), e.Stream.Last.String(), calls}
}

func (e *Expirer) appendGroup(args command, g retention.Activity) command {
	e.Stream.DB.Pacer.chargeWork(g.Consumers)
	return append(args, g.Name, g.Delivered.String(), g.Pending, len(g.Members), g.OldestUnread.String())
}

func (e *Expirer) step(ctx context.Context, args ...any) (*summary, error) {
	d := e.Stream.DB
	if err := d.Pacer.wait(ctx); err != nil {
		return nil, err
	}
	if err := e.Proceed(); err != nil {
		return nil, err
	}
	return d.eval(ctx, expireSource, expireHash, e.Stream.Key, args...)
}
