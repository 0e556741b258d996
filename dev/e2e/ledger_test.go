package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// A ledger is what some producers sent to one stream, and what they were told.
type ledger struct {
	stream    string
	producers []*producer

	acknowledged, disconnects atomic.Int64
}

// A producer numbers its entries and never sends one twice.
type producer struct {
	name   string
	random *rand.Rand
	ids    []string // by number; empty if no ID came back
}

// run writes through any of addrs until ctx ends. It fails only if weir leaves it hanging.
func (p *producer) run(ctx context.Context, l *ledger, addrs []string) error {
	for ; ctx.Err() == nil; pause(ctx) {
		c, err := tryDial(addrs[p.random.IntN(len(addrs))])
		if err != nil {
			continue
		}
		for err == nil && ctx.Err() == nil {
			err = p.writeBatch(c, l)
		}
		c.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("%s got neither a reply nor a closed connection: %w", p.name, err)
		}
		if err != nil && !errors.Is(err, errWalkedAway) {
			l.disconnects.Add(1)
		}
	}
	return nil
}

var errWalkedAway = errors.New("the producer left without reading")

// writeBatch sends a pipeline that takes each of weir's paths: small XADDs, one too
// large to buffer, and other commands between them.
func (p *producer) writeBatch(c *conn, l *ledger) error {
	const unnumbered = -1
	var commands []string
	var numbers []int
	for range 1 + p.random.IntN(8) {
		padding := "x"
		switch roll := p.random.IntN(500); {
		case roll == 0:
			padding = strings.Repeat("x", 200_000)
		case roll < 10:
			commands, numbers = append(commands, "XLEN "+l.stream), append(numbers, unnumbered)
		case roll < 50:
			commands, numbers = append(commands, "XADD capped * f v"), append(numbers, unnumbered)
		}
		commands = append(commands, fmt.Sprintf("XADD %s * entry %s padding %s", l.stream, p.entry(len(p.ids)), padding))
		numbers = append(numbers, len(p.ids))
		p.ids = append(p.ids, "")
	}
	if err := c.send(commands...); err != nil {
		return err
	}
	if p.random.IntN(200) == 0 {
		return errWalkedAway
	}
	for _, number := range numbers {
		reply, err := c.receive()
		switch {
		case err != nil:
			return err
		case reply[0] == '-': // Redis is loading, or weir cannot reach it
			return errors.New(reply)
		case number != unnumbered:
			p.ids[number] = reply
			l.acknowledged.Add(1)
		}
	}
	return nil
}

func (p *producer) entry(number int) string { return fmt.Sprintf("%s/%d", p.name, number) }

// audit compares the stream with what the producers, who have stopped, were told.
func (l *ledger) audit(t *testing.T, direct *redis.Client) {
	t.Helper()
	stream, err := direct.XRange(t.Context(), l.stream, "-", "+").Result()
	must(t, err)
	positions := map[any]int{}
	for position, message := range stream {
		entry := message.Values["entry"]
		if _, seen := positions[entry]; seen {
			t.Fatalf("%v is in %s twice", entry, l.stream)
		}
		positions[entry] = position
	}
	for _, p := range l.producers {
		previous := -1
		for number, reply := range p.ids {
			position, stored := positions[p.entry(number)]
			delete(positions, p.entry(number))
			switch {
			case reply == "":
				continue
			case !stored:
				t.Fatalf("%s was acknowledged with %q and is not in %s", p.entry(number), reply, l.stream)
			case stream[position].ID != bulk(reply):
				t.Fatalf("%s was acknowledged with %q and has the ID %s", p.entry(number), reply, stream[position].ID)
			case position < previous:
				t.Fatalf("%s overtook an earlier entry of its producer", p.entry(number))
			}
			previous = position
		}
	}
	if len(positions) > 0 {
		t.Fatalf("%s holds entries that no one sent: %v", l.stream, positions)
	}
}

// pause keeps a loop that retries from taking a whole core.
func pause(ctx context.Context) {
	select {
	case <-time.After(5 * time.Millisecond):
	case <-ctx.Done():
	}
}
