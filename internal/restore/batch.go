package restore

import (
	"cmp"
	"context"

	"github.com/redis/go-redis/v9"

	"weir/internal/archive"
	"weir/internal/keyspace"
	"weir/internal/retention"
)

// A batch is sent as a transaction. In a pipeline, an XADD could succeed after one that
// a full Redis has refused, and no later run could add that one.
type batch struct {
	target   *keyspace.Stream
	added    *int64
	commands [][]any
	bytes    int
}

func (b *batch) client() *redis.Client { return b.target.DB.Node.Client(b.target.DB.Index) }

// tryTransaction comes first, since XADDs behind a MULTI that is denied would run all the same.
func (b *batch) tryTransaction(ctx context.Context) error {
	pipe := b.client().Pipeline()
	pipe.Do(ctx, "MULTI")
	pipe.Do(ctx, "EXEC")
	_, err := pipe.Exec(ctx)
	return brokenOff(err)
}

// add sends the batch once it is full.
func (b *batch) add(ctx context.Context, e archive.Entry) error {
	args := []any{"XADD", b.target.Key, e.ID.String()}
	for _, text := range e.Fields {
		args, b.bytes = append(args, text), b.bytes+len(text)
	}
	b.commands, b.bytes = append(b.commands, args), b.bytes+len(b.target.Key)
	if len(b.commands) < retention.PageEntries && b.bytes < retention.PageBytes {
		return nil
	}
	return b.send(ctx)
}

func (b *batch) send(ctx context.Context) error {
	replies, err := b.client().TxPipelined(ctx, func(tx redis.Pipeliner) error {
		for _, args := range b.commands {
			tx.Do(ctx, args...)
		}
		return nil
	})
	b.commands, b.bytes = nil, 0
	var first error // says more than EXECABORT does
	for _, reply := range replies {
		first = cmp.Or(first, reply.Err())
		if reply.Err() == nil {
			*b.added++
		}
	}
	return cmp.Or(first, err)
}
