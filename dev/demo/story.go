package main

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

const (
	orders     = "orders:eu"
	billing    = "billing"
	abandoned  = 50     // orders that the consumer takes with it
	flood      = 20_000 // orders added after that
	floodBatch = 500
)

// An outcome is what Redis holds and says at the end of the story.
type outcome struct {
	length, bytes int64
	claim
}

// play tells the story: a consumer dies holding some orders,
// a producer that never trims goes on adding more, and another consumer claims what was left.
func play(ctx context.Context, addr string) (o outcome, err error) {
	client := connect(addr, "checkout")
	defer client.Close()

	if err := add(ctx, client, redis.XAddArgs{Stream: orders}, abandoned); err != nil {
		return o, err
	}
	if err := takeAndDie(ctx, addr); err != nil {
		return o, err
	}
	for range flood / floodBatch {
		if err := add(ctx, client, redis.XAddArgs{Stream: orders}, floodBatch); err != nil {
			return o, err
		}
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
	o, err := play(ctx, redisAddr)
	if err != nil {
		return o, err
	}
	client := connect(redisAddr, "stagehand")
	defer client.Close()
	return o, client.Del(ctx, orders).Err()
}

func takeAndDie(ctx context.Context, addr string) error {
	consumer := connect(addr, "doomed")
	defer consumer.Close()
	ids, err := take(ctx, consumer, orders, billing, abandoned)
	if err == nil && len(ids) != abandoned {
		return fmt.Errorf("the consumer got %d orders, not %d", len(ids), abandoned)
	}
	return err
}
