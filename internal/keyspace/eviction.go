package keyspace

import (
	"context"
	"regexp"
	"strings"

	"weir/internal/upstream"
)

// An Exposure says that to read a stream on a server makes it seem in use, so that Redis may
// evict other keys in its place. A sweep or a plan then opens only the streams that a rule limits.
type Exposure struct {
	Policy  string // the maxmemory-policy; empty if the server will not say
	noTouch upstream.NoTouch
}

var policyLine = regexp.MustCompile(`(?m)^maxmemory_policy:([a-z-]+)`)

// ExposureOf returns nil if weir's reads do not change what the server evicts.
// It fails only if the server does not answer.
func ExposureOf(ctx context.Context, node *upstream.Node) (*Exposure, error) {
	noTouch, err := node.NoTouch(ctx)
	if err != nil || noTouch == upstream.NoTouchOn {
		return nil, err
	}
	info, err := node.Client(0).Info(ctx, "memory").Result()
	if err != nil && CauseOf(err) == Unreachable {
		return nil, err
	}
	match := policyLine.FindStringSubmatch(info)
	switch {
	case match == nil:
		return &Exposure{noTouch: noTouch}, nil
	case strings.HasSuffix(match[1], "-lru") || strings.HasSuffix(match[1], "-lfu"):
		return &Exposure{Policy: match[1], noTouch: noTouch}, nil
	}
	return nil, nil
}

// openUnevictable clears Unopened for the streams that the server would never evict.
func (d *Database) openUnevictable(ctx context.Context, streams []*Stream) error {
	switch d.Node.Status().Memory.Eviction() {
	case upstream.EvictsNothing:
		for _, s := range streams {
			s.Unopened = false
		}
	case upstream.EvictsWithTTL:
		const noTTL = -1
		var commands []command
		for _, s := range streams {
			commands = append(commands, command{"PTTL", s.Key}) // which does not count as a use
		}
		replies, err := d.ask(ctx, commands...)
		for i, s := range streams {
			s.Unopened = replies[i].number() != noTTL
		}
		return err
	case upstream.EvictsAny, upstream.EvictionUnknown:
	}
	return nil
}

// Cause says why reading is a use.
func (e *Exposure) Cause() string {
	if e.Policy == "" {
		return "Redis does not say whether it evicts by use and weir cannot use CLIENT NO-TOUCH"
	}
	return "Redis evicts by use (" + e.Policy + ") and weir cannot use CLIENT NO-TOUCH"
}

// Fix says what would end it.
func (e *Exposure) Fix() string {
	switch {
	case e.noTouch == upstream.NoTouchDenied:
		return grant("+client|no-touch")
	case e.Policy == "":
		return "let it say with ACL SETUSER <user> +info, or use Redis 7.2 or later"
	}
	return "use Redis 7.2 or later, or a maxmemory-policy that is neither LRU nor LFU"
}

// String says what harm remains in a sweep or a plan, and the fix.
func (e *Exposure) String() string {
	return e.Cause() + ": each sweep or plan makes the streams that a rule limits " +
		"seem in use, and leaves the others unread, so that their length and their losses are unknown; " + e.Fix()
}
