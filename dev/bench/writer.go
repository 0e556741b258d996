package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	steadyRate = 10_000 // entries a second
	writeEvery = 2 * time.Millisecond
	group      = "workers"
)

// A writer adds entries to sweptKey at a steady rate. If it is held up, it catches up.
type writer struct {
	client  *redis.Client
	rate    int64 // entries a second
	lua     bool  // add from a script, in which no proxy would see an XADD
	written atomic.Int64
	acked   atomic.Int64 // by consume
}

// write returns the rate that it achieved, once it has written for the given time.
func (w *writer) write(ctx context.Context, window time.Duration) (perSecond float64, err error) {
	started := time.Now()
	for elapsed := time.Duration(0); elapsed < window && err == nil; elapsed = time.Since(started) {
		// The cap keeps a writer that has fallen behind from making up for it in one burst.
		if due := min(int64(elapsed.Seconds()*float64(w.rate))-w.written.Load(), w.rate/20); due > 0 {
			err = w.add(ctx, due)
			w.written.Add(due)
		}
		time.Sleep(writeEvery)
	}
	return float64(w.written.Load()) / time.Since(started).Seconds(), err
}

func (w *writer) add(ctx context.Context, n int64) error {
	if w.lua {
		const script = `for _ = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'f', ARGV[2]) end return 0`
		return w.client.Eval(ctx, script, []string{sweptKey}, n, smallValue).Err()
	}
	pipe := w.client.Pipeline()
	for range n {
		pipe.Do(ctx, "XADD", sweptKey, "*", "f", smallValue)
	}
	_, err := pipe.Exec(ctx)
	return err
}

// consume reads and acknowledges entries as one of the group's consumers, until ctx ends.
func (w *writer) consume(ctx context.Context, consumer string) error {
	args := &redis.XReadGroupArgs{Group: group, Consumer: consumer, Streams: []string{sweptKey, ">"}, Count: 1000, Block: pollEvery}
	for {
		streams, err := w.client.XReadGroup(ctx, args).Result()
		if err == nil {
			var ids []string
			for _, entry := range streams[0].Messages {
				ids = append(ids, entry.ID)
			}
			err = w.client.XAck(ctx, sweptKey, group, ids...).Err()
			w.acked.Add(int64(len(ids)))
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
	}
}
