package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// An actor is a named client that repeats one step.
type actor struct {
	name  string
	pause time.Duration
	step  step
}

type step func(context.Context, *redis.Client) error

const tick = 200 * time.Millisecond

// cast gives each rule of policy.hcl, and each kind of trouble, something to show.
func cast() []actor {
	return []actor{
		// Billing keeps up, but never acknowledges some orders. They are claimed again and again until they are trimmed.
		{"checkout", tick, produce(redis.XAddArgs{Stream: orders}, 20)},
		{"billing-1", tick, consume(orders, billing, 100)},
		{"billing-2", time.Second, abandon(orders, billing)},
		{"billing-rescue", 2 * time.Second, rescue(orders, billing)},
		// Shipping is too slow, so orders are trimmed before it reads them.
		{"shipping-1", 5 * time.Second, consume(orders, shipping, 50)},

		{"web-eu", tick, produce(redis.XAddArgs{Stream: "clicks:eu"}, 8)},
		{"web-us", tick, produce(redis.XAddArgs{Stream: "clicks:us"}, 5)},
		{"analytics-1", tick, consume("clicks:eu", "analytics", 50)},

		// The logger's own MAXLEN is replaced. The indexer reads in rare batches, and comes close to losing entries.
		{"legacy-logger", tick, produce(redis.XAddArgs{Stream: "logs:api", MaxLen: 1_000_000, Approx: true}, 6)},
		{"indexer-1", 12 * time.Second, consume("logs:api", "indexer", 1000)},

		// The ledger pauses for long, and protect_unacked lets the stream outgrow its limit meanwhile.
		{"gateway", tick, produce(redis.XAddArgs{Stream: "payments:card"}, 6)},
		{"ledger-1", 30 * time.Second, consume("payments:card", "ledger", 2000)},

		{"sensors", tick, produce(redis.XAddArgs{Stream: "telemetry:fleet"}, 4)},
		{"auditor", time.Second, produce(redis.XAddArgs{Stream: "audit:logins"}, 1)},
		{"signup-service", tick, produce(redis.XAddArgs{Stream: "signups"}, 2)}, // no rule covers it

		// Redis refuses these two.
		{"replayer", 5 * time.Second, produce(redis.XAddArgs{Stream: orders, ID: "1-1"}, 1)},
		{"refunds-rescue", 5 * time.Second, rescue(orders, "refunds")},
	}
}

// keepBusy runs the cast through weir until ctx ends or weir cannot be reached.
func keepBusy(ctx context.Context, addr string) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, a := range cast() {
		group.Go(func() error { return a.run(ctx, addr) })
	}
	return group.Wait()
}

func (a actor) run(ctx context.Context, addr string) error {
	client := connect(addr, a.name)
	defer client.Close()
	for {
		// Error replies are expected, and whoever plays with the demo may cause more.
		var reply redis.Error
		if err := a.step(ctx, client); err != nil && !errors.As(err, &reply) {
			return fmt.Errorf("%s: %w", a.name, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(a.pause):
		}
	}
}

// produce adds about n entries a step, in slow waves.
func produce(args redis.XAddArgs, n int) step {
	phase := float64(n)
	return func(ctx context.Context, client *redis.Client) error {
		phase += 0.05
		return add(ctx, client, args, int(math.Round(float64(n)*(1+0.3*math.Sin(phase)))))
	}
}

func consume(stream, group string, n int64) step {
	return func(ctx context.Context, client *redis.Client) error {
		_, err := finish(ctx, client, stream, group, n)
		return err
	}
}

// abandon adds an entry and takes it in one transaction, so that no other consumer gets there first.
func abandon(stream, group string) step {
	return func(ctx context.Context, client *redis.Client) error {
		_, err := client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
			tx.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []any{"customer", "unknown"}})
			tx.Do(ctx, "XREADGROUP", "GROUP", group, client.Options().ClientName, "COUNT", 1, "STREAMS", stream, ">")
			return nil
		})
		return err
	}
}

// rescue goes over its own pending entries, as a consumer does when it restarts, and then claims the others'.
func rescue(stream, group string) step {
	return func(ctx context.Context, client *redis.Client) error {
		own := client.Do(ctx, "XREADGROUP", "GROUP", group, client.Options().ClientName, "COUNT", 100, "STREAMS", stream, "0")
		_, err := autoclaim(ctx, client, stream, group, time.Second)
		return errors.Join(err, own.Err())
	}
}
