package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// seeded returns the generator that WEIR_SEED asks for.
func seeded(t *testing.T) *rand.Rand {
	t.Helper()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("WEIR_SEED"), "1"), 10, 64)
	must(t, err)
	t.Logf("WEIR_SEED=%d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// An actor is a client that repeats one step on a connection of its own.
type actor struct {
	addr  string
	resp3 bool
	step  step

	// An actor stops once it has made its steps and has lasted its time, so a slow machine gets less traffic but never none.
	// One with no steps goes on until all the others have stopped.
	steps int
	lasts time.Duration
}

// A step returns how long to rest before the next. Time lost to a stall is never made up.
type step func(*conn, *rand.Rand) (time.Duration, error)

// act runs actors side by side. Each finishes its last step, so no reply goes unrecorded.
func act(t *testing.T, random *rand.Rand, actors ...actor) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var counted, others sync.WaitGroup
	for _, a := range actors {
		running, own := &others, rand.New(rand.NewPCG(random.Uint64(), 0))
		if a.steps > 0 {
			running = &counted
		}
		running.Go(func() {
			if err := a.run(ctx, own); err != nil {
				t.Error(err)
				stop()
			}
		})
	}
	counted.Wait()
	stop()
	others.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

func (a actor) run(ctx context.Context, random *rand.Rand) error {
	c, err := tryDial(a.addr)
	if err != nil {
		return err
	}
	defer c.Close()
	if a.resp3 {
		if _, err := c.pipeline("HELLO 3"); err != nil {
			return err
		}
	}
	end := time.Now().Add(a.lasts)
	for done := 0; ctx.Err() == nil && (a.steps == 0 || done < a.steps || time.Now().Before(end)); done++ {
		rest, err := a.step(c, random)
		if err != nil {
			return err
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
	return nil
}

// pipeline sends commands in one write and returns their replies. An error reply, inside EXEC too, is an error.
func (c *conn) pipeline(commands ...string) ([]string, error) {
	if err := c.send(commands...); err != nil {
		return nil, err
	}
	replies := make([]string, len(commands))
	for i, command := range commands {
		reply, err := c.receive()
		if err != nil {
			return nil, fmt.Errorf("%.100s: %w", command, err)
		}
		if reply[0] == '-' || command == "EXEC" && strings.Contains(reply, "\r\n-") {
			return nil, fmt.Errorf("%.100s = %.200q", command, reply)
		}
		replies[i] = reply
	}
	return replies, nil
}

// trafficTime is how long a test's writers write.
const trafficTime = 3 * time.Second

func writer(addr string, step step) actor {
	return actor{addr: addr, step: step, steps: 40, lasts: trafficTime}
}

func between(r *rand.Rand, least, most int) int { return least + r.IntN(most-least+1) }

func millis(r *rand.Rand, least, most int) time.Duration {
	return time.Duration(between(r, least, most)) * time.Millisecond
}

// write adds n entries in one pipeline.
func (s *stream) write(c *conn, n int, options string) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	replies, err := c.pipeline(s.xadds(n, options)...)
	s.noteAdded(replies)
	return err
}

// unevenLimit is what the streams of uneven writers are meant to keep.
const unevenLimit = 300

// uneven writes about 2,000 entries a second, with lulls, and with bursts that turn the whole stream over.
func (s *stream) uneven(options string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		n, rest := between(r, 1, 80), millis(r, 5, 35)
		switch r.IntN(40) {
		case 0, 1:
			n = between(r, unevenLimit, 2*unevenLimit)
		case 2:
			rest = millis(r, 100, 400)
		}
		return rest, s.write(c, n, options)
	}
}

// paced writes a batch and rests. It first waits until every group has finished all but one batch, so
// no entry that is unread or pending is more than two batches from the end, however the machine stalls.
func (s *stream) paced(batch int, rest time.Duration) step {
	return func(c *conn, _ *rand.Rand) (time.Duration, error) {
		for deadline := time.Now().Add(patience); !s.finishedBut(batch); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				return 0, fmt.Errorf("the readers of %s have stopped", s.key)
			}
		}
		return rest, s.write(c, batch, "")
	}
}

// trimming cuts the stream well below its rule, now and then.
func (s *stream) trimming(c *conn, r *rand.Rand) (time.Duration, error) {
	_, err := c.pipeline(fmt.Sprintf("XTRIM %s MAXLEN %d", s.key, r.IntN(unevenLimit)))
	return millis(r, 50, 500), err
}

// deleting XDELs recent entries, whether or not they have been read.
func (s *stream) deleting(c *conn, r *rand.Rand) (time.Duration, error) {
	s.mu.Lock()
	recent := s.added[max(0, len(s.added)-unevenLimit):]
	s.mu.Unlock()
	if len(recent) == 0 {
		return time.Millisecond, nil
	}
	var ids []string
	for range between(r, 1, 10) {
		ids = append(ids, recent[r.IntN(len(recent))])
	}
	return millis(r, 10, 300), s.remove(c, ids)
}

func (s *stream) remove(c *conn, ids []string) error {
	var commands []string
	for _, id := range ids {
		commands = append(commands, "XDEL "+s.key+" "+id)
	}
	replies, err := c.pipeline(commands...)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, reply := range replies {
		if reply == integer(1) {
			s.deleted[ids[i]] = true
		}
	}
	return err
}

// xreadgroup returns a command that asks for new entries.
func (g *group) xreadgroup(consumer string, count int, options string) string {
	return fmt.Sprintf("XREADGROUP GROUP %s %s COUNT %d %s STREAMS %s >", g.name, consumer, count, options, g.key)
}

// read sends commands, and returns the IDs that they delivered.
func (g *group) read(c *conn, commands ...string) ([]string, error) {
	replies, err := c.pipeline(commands...)
	return g.noteGiven(replies), err
}

// consume is read, and then ack.
func (g *group) consume(c *conn, commands ...string) error {
	ids, err := g.read(c, commands...)
	return cmp.Or(err, g.ack(c, ids))
}

func (g *group) xack(ids []string) string {
	return fmt.Sprintf("XACK %s %s %s", g.key, g.name, strings.Join(ids, " "))
}

func (g *group) ack(c *conn, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := c.pipeline(g.xack(ids))
	g.noteFinished(ids)
	return err
}

// A style is a way to read. All of those in styles are too slow for an uneven writer.
type style struct {
	name string
	step func(g *group, consumer string) step
}

var styles = []style{
	{"slow", (*group).slow},
	{"bursty", (*group).bursty},
	{"blocked", (*group).blocked},
	{"noack", (*group).noAck},
	{"transactional", (*group).transactional},
}

func (g *group) slow(consumer string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		return millis(r, 10, 60), g.consume(c, g.xreadgroup(consumer, between(r, 1, 40), ""))
	}
}

// bursty sleeps for long, and then takes all there is in one pipeline.
func (g *group) bursty(consumer string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		return millis(r, 100, 900), g.consume(c, slices.Repeat([]string{g.xreadgroup(consumer, unevenLimit/2, "")}, 4)...)
	}
}

// blocked keeps up between bursts, and so mostly waits in Redis.
func (g *group) blocked(consumer string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		return millis(r, 0, 10), g.consume(c, g.xreadgroup(consumer, between(r, 20, 100), "BLOCK 150"))
	}
}

func (g *group) noAck(consumer string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		_, err := g.read(c, g.xreadgroup(consumer, between(r, 1, 60), "NOACK"))
		return millis(r, 10, 60), err
	}
}

// transactional reads twice in a transaction, among other commands, and discards some.
func (g *group) transactional(consumer string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		read, end := g.xreadgroup(consumer, between(r, 1, 25), ""), "EXEC"
		if r.IntN(5) == 0 {
			end = "DISCARD"
		}
		return millis(r, 10, 60), g.consume(c, "MULTI", "XLEN "+g.key, read, "PING", read, end)
	}
}

// rereading goes over its pending entries between reads. Those are no new deliveries.
func (g *group) rereading(consumer string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		read := g.xreadgroup(consumer, between(r, 1, 30), "")
		return millis(r, 10, 60), g.consume(c, read, strings.TrimSuffix(read, ">")+"0")
	}
}

// claiming leaves some entries pending, so that CLAIM mixes them into later replies with the new ones.
func (g *group) claiming(consumer string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		ids, err := g.read(c, g.xreadgroup(consumer, between(r, 5, 40), "CLAIM 5"))
		return millis(r, 10, 60), cmp.Or(err, g.ack(c, ids[:len(ids)*2/3]))
	}
}

// across reads groups of one name, on several streams, with one command.
func across(groups []*group) step {
	var keys string
	for _, g := range groups {
		keys += " " + g.key
	}
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		replies, err := c.pipeline(fmt.Sprintf("XREADGROUP GROUP %s one COUNT %d BLOCK 50 STREAMS%s%s",
			groups[0].name, between(r, 1, 40), keys, strings.Repeat(" >", len(groups))))
		for _, g := range groups {
			err = cmp.Or(err, g.ack(c, g.noteGiven(replies)))
		}
		return millis(r, 10, 60), err
	}
}

// seeking reads slowly, and now and then moves the group with SETID: ahead, or back if it rewinds.
// It must be the group's only reader, on a stream that only XADD trims.
func (g *group) seeking(consumer string, rewinds bool) step {
	slow := g.slow(consumer)
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		if r.IntN(20) > 0 {
			return slow(c, r)
		}
		g.writing.Lock()
		defer g.writing.Unlock()
		replies, err := c.pipeline("XRANGE " + g.key + " - +")
		held := g.entries(strings.Join(replies, ""))
		g.mu.Lock()
		choices := slices.DeleteFunc(held, func(id string) bool { return (g.given[id] || g.skipped[id]) != rewinds })
		if len(choices) > 0 {
			choices = choices[:1+r.IntN(len(choices))]
		}
		for _, id := range choices {
			g.skipped[id] = !rewinds
		}
		g.mu.Unlock()
		if len(choices) > 0 {
			_, err = c.pipeline(fmt.Sprintf("XGROUP SETID %s %s %s", g.key, g.name, choices[len(choices)-1]))
		}
		return 0, err
	}
}

// eager takes entries as fast as they come, in every way that a group can.
func (g *group) eager(consumer string) step {
	return func(c *conn, r *rand.Rand) (_ time.Duration, err error) {
		switch count := between(r, 20, 200); r.IntN(4) {
		case 0:
			var ids []string
			ids, err = g.read(c, g.xreadgroup(consumer, count, "BLOCK 50 NOACK"))
			g.noteFinished(ids)
		case 1:
			err = g.consume(c, "MULTI", g.xreadgroup(consumer, count, ""), "EXEC")
		default:
			err = g.consume(c, g.xreadgroup(consumer, count, "BLOCK 50"))
		}
		return 0, err
	}
}

// worker is as fast, and XDELs each entry that it has finished.
func (g *group) worker(consumer string) step {
	return func(c *conn, r *rand.Rand) (time.Duration, error) {
		ids, err := g.read(c, g.xreadgroup(consumer, between(r, 5, 100), "BLOCK 50"))
		if len(ids) == 0 {
			return 0, err
		}
		_, err = c.pipeline(g.xack(ids))
		defer g.noteFinished(ids)
		return 0, cmp.Or(err, g.remove(c, ids))
	}
}
