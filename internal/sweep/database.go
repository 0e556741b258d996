package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/display"
	"weir/internal/upstream"
	"weir/rules"
)

// pipelineBytes bounds the replies that one pipeline makes Redis buffer, unless a single stream's are larger.
const pipelineBytes = 4 << 20

// A database is one database of one primary, reached at a pace.
type database struct {
	node  *upstream.Node
	index int
	pacer *pacer
}

type command []any

func (d *database) server() rules.Server { return d.node.Server(time.Now()) }

// ask sends commands in one pipeline. It fails only if Redis does not answer
// them all; an error reply is in its outline.
func (d *database) ask(ctx context.Context, commands ...command) ([]outline, error) {
	if err := d.pacer.wait(ctx, len(commands)); err != nil {
		return nil, err
	}
	replies := make([]outline, len(commands))
	pipe := d.node.Client(d.index).Pipeline()
	for i, args := range commands {
		_ = pipe.Process(ctx, redis.NewRawWriteToCmd(ctx, &replies[i], args...)) // only queues
	}
	_, err := pipe.Exec(ctx)
	return replies, d.narrow(ctx, err)
}

// A badReply is the failure of one exchange with a server that answers others.
type badReply struct{ error }

// narrow tells a failed exchange from a failed server. Redis drops the connection over
// one reply that passes its output limit, which must not cost the other streams their turn.
func (d *database) narrow(ctx context.Context, err error) error {
	if err == nil || causeOf(err) != Unreachable || ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	if d.node.Client(d.index).Do(ctx, "HELLO").Err() != nil { // no ACL can deny it
		return err
	}
	return badReply{fmt.Errorf("no whole reply came, though Redis is up; see its log and its client-output-buffer-limit: %w", err)}
}

// do sends one command, and fails on an error reply too.
func (d *database) do(ctx context.Context, args ...any) (*outline, error) {
	replies, err := d.ask(ctx, args)
	if err != nil {
		return nil, err
	}
	return &replies[0], replies[0].err
}

// inspect fills in each stream and passes it on, with its error if Redis refused it.
//
// XINFO STREAM returns two whole entries. Even a sampled MEMORY USAGE counts the
// first and the last node, so it tells how many streams may share a pipeline.
func (d *database) inspect(ctx context.Context, streams []*stream, visit func(*stream, error) error) error {
	var commands []command
	for _, s := range streams {
		commands = append(commands, command{"MEMORY", "USAGE", s.key})
	}
	sizes, err := d.ask(ctx, commands...)
	if err != nil {
		return err
	}
	var batch []*stream
	var load int64
	for i, s := range streams {
		s.bytes = sizes[i].number()
		if s.unopened {
			if err := visit(s, nil); err != nil {
				return err
			}
			continue
		}
		batch, load = append(batch, s), load+s.bytes
		if sizes[i].err != nil {
			load += pipelineBytes / 8
		}
		if load >= pipelineBytes {
			if err := d.describe(ctx, batch, visit); err != nil {
				return err
			}
			batch, load = nil, 0
		}
	}
	return d.describe(ctx, batch, visit)
}

// refresh reads one stream again.
func (d *database) refresh(ctx context.Context, s *stream) error {
	return d.inspect(ctx, []*stream{s}, func(_ *stream, err error) error { return err })
}

// describe reads a stream before its groups, and not in a transaction, which Redis
// refuses when it is full. A group that moves in between only seems to have lost less.
func (d *database) describe(ctx context.Context, streams []*stream, visit func(*stream, error) error) error {
	var commands []command
	for _, s := range streams {
		commands = append(commands, command{"XINFO", "STREAM", s.key}, command{"XINFO", "GROUPS", s.key})
	}
	replies, err := d.ask(ctx, commands...)
	if _, bad := errors.AsType[badReply](err); bad {
		return d.describeApart(ctx, streams, visit, err)
	}
	if err != nil {
		return err
	}
	for i, s := range streams {
		info, groups := &replies[2*i], &replies[2*i+1]
		err := cmp.Or(info.err, groups.err)
		if err == nil {
			s.update(splitFields(slices.Concat(info.words, groups.words), &err))
		}
		if err := visit(s, err); err != nil {
			return err
		}
	}
	return nil
}

// describeApart finds out which of the streams made their pipeline fail.
func (d *database) describeApart(ctx context.Context, streams []*stream, visit func(*stream, error) error, failure error) error {
	if len(streams) == 1 {
		return visit(streams[0], failure)
	}
	for alone := range slices.Chunk(streams, 1) {
		if err := d.describe(ctx, alone, visit); err != nil {
			return err
		}
	}
	return nil
}

// measure replaces the sampled size, which can be off by orders of magnitude.
func (d *database) measure(ctx context.Context, s *stream) error {
	const sampledNodes = 5
	if s.nodes <= sampledNodes || s.bytes == 0 {
		return nil
	}
	reply, err := d.do(ctx, "MEMORY", "USAGE", s.key, "SAMPLES", 0)
	if err != nil {
		return err
	}
	d.pacer.charge(s.nodes)
	s.bytes = reply.number()
	return nil
}

// causeOf sorts an error. Scripts wrap the errors of their commands, in words that vary by server.
func causeOf(err error) Cause {
	if _, ok := errors.AsType[Problem](err); ok {
		return Suspended
	}
	if _, ok := errors.AsType[badReply](err); ok {
		return Refused
	}
	if errors.Is(err, errReplaced) {
		return Deleted
	}
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return Unreachable
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	says := func(words string) bool { return strings.Contains(reply.Error(), words) }
	switch {
	case code == "MOVED" || code == "ASK" || code == "TRYAGAIN":
		return Moved
	case code == "NOPERM" || code == "NOAUTH" || code == "WRONGPASS" || says("ACL failure") || says("user executing the script"):
		return Denied
	case says("WRONGTYPE"):
		return Retyped
	case code == "NOGROUP" || says("no such key"):
		return Deleted
	}
	return Refused
}

// failure describes an error. Redis may quote a key in it, so it is made printable.
func (d *database) failure(ref Ref, err error) Failure {
	return Failure{Ref: ref, Server: d.node.Addr(), Cause: causeOf(err), Error: display.Printable(display.Clip(err.Error(), maxNameLen))}
}
