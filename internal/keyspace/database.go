package keyspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/upstream"
	"weir/rules"
)

// pipelineBytes bounds the replies that one pipeline makes Redis buffer, unless a single stream's are larger.
const pipelineBytes = 4 << 20

// A Database is one database of one primary, reached at a pace.
type Database struct {
	Node  *upstream.Node
	Index int
	Pacer *Pacer
}

type command []any

// Server returns what is known of the primary now.
func (d *Database) Server() rules.Server { return d.Node.Server(time.Now()) }

// ask sends commands in one pipeline. It fails only if Redis does not answer
// them all; an error reply is in its summary.
func (d *Database) ask(ctx context.Context, commands ...command) ([]summary, error) {
	replies := make([]summary, len(commands))
	return replies, d.askInto(ctx, replies, commands...)
}

func (d *Database) askInto(ctx context.Context, replies []summary, commands ...command) error {
	if err := d.Pacer.wait(ctx); err != nil {
		return err
	}
	d.Pacer.charge(len(commands))
	return d.send(ctx, replies, commands)
}

func (d *Database) send(ctx context.Context, replies []summary, commands []command) error {
	pipe := d.Node.Client(d.Index).Pipeline()
	for i, args := range commands {
		_ = pipe.Process(ctx, redis.NewRawWriteToCmd(ctx, &replies[i], args...)) // only queues
	}
	_, err := pipe.Exec(ctx)
	return d.narrow(ctx, err)
}

// narrow tells a failed exchange from a failed server. Redis drops the connection over
// one reply that passes its output limit, which must not cost the other streams their turn.
func (d *Database) narrow(ctx context.Context, err error) error {
	if err == nil || CauseOf(err) != Unreachable || ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	if d.Node.Client(d.Index).Do(ctx, "HELLO").Err() != nil { // no ACL can deny it
		return err
	}
	return badReply{fmt.Errorf("no whole reply came, though Redis is up; see its log and its client-output-buffer-limit: %w", err)}
}

// do sends one command, and fails on an error reply too.
func (d *Database) do(ctx context.Context, args ...any) (*summary, error) {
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
func (d *Database) inspect(ctx context.Context, streams []*Stream, each func(*Stream, error) error) error {
	var commands []command
	for _, s := range streams {
		commands = append(commands, command{"MEMORY", "USAGE", s.Key})
	}
	sizes, err := d.ask(ctx, commands...)
	if err != nil {
		return err
	}
	var batch []*Stream
	var load int64
	for i, s := range streams {
		s.Bytes, s.measured = sizes[i].number(), false
		if s.Unopened {
			if err := each(s, nil); err != nil {
				return err
			}
			continue
		}
		batch, load = append(batch, s), load+s.Bytes
		if sizes[i].err != nil {
			load += pipelineBytes / 8
		}
		if load >= pipelineBytes {
			if err := d.describe(ctx, batch, each); err != nil {
				return err
			}
			batch, load = nil, 0
		}
	}
	return d.describe(ctx, batch, each)
}

// describe reads a stream before its groups, and not in a transaction, which Redis
// refuses when it is full. A group that moves in between only seems to have lost less.
func (d *Database) describe(ctx context.Context, streams []*Stream, each func(*Stream, error) error) error {
	var commands []command
	for _, s := range streams {
		commands = append(commands, command{"XINFO", "STREAM", s.Key}, command{"XINFO", "GROUPS", s.Key})
	}
	asked := time.Now()
	replies, err := d.ask(ctx, commands...)
	if _, bad := errors.AsType[badReply](err); bad {
		return d.describeApart(ctx, streams, each, err)
	}
	if err != nil {
		return err
	}
	for i, s := range streams {
		info, groups := &replies[2*i], &replies[2*i+1]
		err := cmp.Or(info.err, groups.err)
		if err == nil {
			s.update(splitFields(slices.Concat(info.words, groups.words), &err), asked)
		}
		if err := each(s, err); err != nil {
			return err
		}
	}
	return nil
}

// describeApart finds out which of the streams made their pipeline fail.
func (d *Database) describeApart(ctx context.Context, streams []*Stream, each func(*Stream, error) error, failure error) error {
	if len(streams) == 1 {
		return each(streams[0], failure)
	}
	for alone := range slices.Chunk(streams, 1) {
		if err := d.describe(ctx, alone, each); err != nil {
			return err
		}
	}
	return nil
}
