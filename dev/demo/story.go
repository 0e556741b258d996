package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	orders     = "orders:eu"
	billing    = "billing"
	shipping   = "shipping"
	maxLen     = 1000   // of the rule in policy.hcl
	abandoned  = 50     // orders that the consumer takes with it
	flood      = 20_000 // orders added after that
	floodBatch = 5000
	slowBatch  = 500 // what shipping reads for each floodBatch
)

// An outcome is what Redis holds and says at the end of the story.
type outcome struct {
	length, bytes int64
	missed        int64 // orders that shipping was never given, by its own count
	claim

	taken     []any  // the orders that the dead consumer took, as Redis had them
	lastTaken string // the last one's ID
}

// play tells the story: a consumer dies holding some orders, a producer that never trims goes on
// adding more, faster than a second group reads them, and another consumer claims what the first one left.
// After each batch it waits until the stream is no longer than limit, so that every run loses the same orders.
func play(ctx context.Context, addr string, limit int64) (o outcome, err error) {
	client := connect(addr, "checkout")
	defer client.Close()
	slow := connect(addr, "shipping-1")
	defer slow.Close()

	for _, group := range []string{billing, shipping} {
		if err := client.XGroupCreateMkStream(ctx, orders, group, "$").Err(); err != nil {
			return o, err
		}
	}
	if err := add(ctx, client, redis.XAddArgs{Stream: orders}, abandoned); err != nil {
		return o, err
	}
	if o.taken, err = entries(ctx, client, orders); err != nil {
		return o, err
	}
	if o.lastTaken, err = takeAndDie(ctx, addr); err != nil {
		return o, err
	}
	o.missed = abandoned + flood
	ship := func(n int64) error {
		got, err := finish(ctx, slow, orders, shipping, n)
		o.missed -= got
		return err
	}
	for range flood / floodBatch {
		if err := add(ctx, client, redis.XAddArgs{Stream: orders}, floodBatch); err != nil {
			return o, err
		}
		if err := awaitTrim(ctx, client, limit); err != nil {
			return o, err
		}
		if err := ship(slowBatch); err != nil {
			return o, err
		}
	}
	if err := ship(flood); err != nil {
		return o, err
	}
	if o.claim, err = autoclaim(ctx, client, orders, billing, 0); err != nil {
		return o, err
	}
	if o.length, err = client.XLen(ctx, orders).Result(); err != nil {
		return o, err
	}
	o.bytes, err = client.MemoryUsage(ctx, orders, 0).Result()
	return o, err
}

// rehearse plays the story straight to Redis, and leaves no stream behind.
func rehearse(ctx context.Context, redisAddr string) (outcome, error) {
	o, err := play(ctx, redisAddr, math.MaxInt64)
	if err != nil {
		return o, err
	}
	client := connect(redisAddr, "stagehand")
	defer client.Close()
	return o, client.Del(ctx, orders).Err()
}

func awaitTrim(ctx context.Context, client *redis.Client, limit int64) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		length, err := client.XLen(ctx, orders).Result()
		if err != nil || length <= limit {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the sweeper has left %d orders, not %d", length, limit)
		}
	}
}

func takeAndDie(ctx context.Context, addr string) (lastID string, err error) {
	consumer := connect(addr, "doomed")
	defer consumer.Close()
	ids, err := take(ctx, consumer, orders, billing, abandoned)
	if err != nil {
		return "", err
	}
	if len(ids) != abandoned {
		return "", fmt.Errorf("the consumer got %d orders, not %d", len(ids), abandoned)
	}
	return ids[len(ids)-1], nil
}
