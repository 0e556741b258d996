package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
)

func connect(addr, name string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, ClientName: name, PoolSize: 1})
}

// add appends n made-up entries in one pipeline.
func add(ctx context.Context, client *redis.Client, args redis.XAddArgs, n int) error {
	pipe := client.Pipeline()
	for range n {
		args.Values = []any{"customer", rand.IntN(1e6), "token", fmt.Sprintf("%016x", rand.Uint64())}
		pipe.XAdd(ctx, &args)
	}
	_, err := pipe.Exec(ctx)
	return err
}

// take reads up to n new entries for a group, which it creates if need be, and returns their IDs.
func take(ctx context.Context, client *redis.Client, stream, group string, n int64) ([]string, error) {
	read := &redis.XReadGroupArgs{Group: group, Consumer: client.Options().ClientName, Streams: []string{stream, ">"}, Count: n, Block: -1}
	reply, err := client.XReadGroup(ctx, read).Result()
	if redis.HasErrorPrefix(err, "NOGROUP") {
		if err = client.XGroupCreateMkStream(ctx, stream, group, "0").Err(); err == nil {
			reply, err = client.XReadGroup(ctx, read).Result()
		}
	}
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, message := range reply[0].Messages {
		ids = append(ids, message.ID)
	}
	return ids, nil
}

// finish takes up to n new entries, acknowledges them, and returns how many there were.
func finish(ctx context.Context, client *redis.Client, stream, group string, n int64) (int64, error) {
	ids, err := take(ctx, client, stream, group, n)
	if len(ids) == 0 {
		return 0, err
	}
	return int64(len(ids)), client.XAck(ctx, stream, group, ids...).Err()
}

// entries returns all of a stream as Redis gives it. go-redis's own XRange would lose the order of the fields.
func entries(ctx context.Context, client *redis.Client, stream string) ([]any, error) {
	return client.Do(ctx, "XRANGE", stream, "-", "+").Slice()
}

// A claim counts what one XAUTOCLAIM returned.
type claim struct {
	recovered int64
	lost      int64 // nil entries on Redis 6.2, and deleted IDs from 7.0 on
}

// autoclaim reads the raw reply, as go-redis's own XAutoClaim cannot read Redis 6.2's nil entries.
func autoclaim(ctx context.Context, client *redis.Client, stream, group string, minIdle time.Duration) (c claim, err error) {
	reply, err := client.Do(ctx, "XAUTOCLAIM", stream, group, client.Options().ClientName, minIdle.Milliseconds(), "0").Slice()
	if err != nil {
		return c, err
	}
	for _, entry := range reply[1].([]any) {
		if entry == nil {
			c.lost++
		} else {
			c.recovered++
		}
	}
	if len(reply) > 2 {
		c.lost += int64(len(reply[2].([]any)))
	}
	return c, nil
}
