package main

import (
	"fmt"
	"strings"
	"time"
)

// The sweeper's rows keep their streams under the rule "s".
const sweptKey = "s:main"

// forEach runs Lua statements in Redis for each i from 0 to n-1, in scripts short enough for Redis to stay responsive.
// args are ARGV[1] and on.
func (l *lab) forEach(n int64, statements string, args ...any) error {
	const chunk = 20_000
	for from := int64(0); from < n; from += chunk {
		script := fmt.Sprintf("for i = %d, %d do %s end return 0", from, min(from+chunk, n)-1, statements)
		if err := l.client.Eval(l.ctx, script, nil, args...).Err(); err != nil {
			return fmt.Errorf("filling Redis: %w", err)
		}
	}
	return nil
}

// fillStream adds n entries with values of size bytes, perMs of them to each millisecond from first on.
func (l *lab) fillStream(key string, n, size int64, first time.Time, perMs int) error {
	const add = `redis.call('XADD', ARGV[1], string.format('%.0f-%d', ARGV[2] + math.floor(i / ARGV[3]), i % ARGV[3]), 'f', ARGV[4])`
	return l.forEach(n, add, key, first.UnixMilli(), perMs, strings.Repeat("v", int(size)))
}

// fillStreams makes the streams s:0, s:1 and so on, each with three entries that are an hour old.
func (l *lab) fillStreams(n int64) error {
	const add = `for seq = 1, 3 do redis.call('XADD', 's:' .. i, ARGV[1] .. '-' .. seq, 'f', 'v') end`
	return l.forEach(n, add, time.Now().Add(-time.Hour).UnixMilli())
}

// keepOne is limits that each stream of fillStreams is over.
const keepOne = "maxlen = 1\nexact = true"

// countTrimmed returns how many of the n streams of fillStreams are down to one entry.
func (l *lab) countTrimmed(n int64) (int64, error) {
	const count = `
		local trimmed = 0
		for i = 0, ARGV[1] - 1 do
			if redis.call('XLEN', 's:' .. i) == 1 then trimmed = trimmed + 1 end
		end
		return trimmed`
	return l.client.Eval(l.ctx, count, nil, n).Int64()
}

func (l *lab) expectLength(least, most int64) error {
	length, err := l.client.XLen(l.ctx, sweptKey).Result()
	if err != nil {
		return err
	}
	return expect("the stream's length", length, least, most)
}

func expect(what string, got, least, most int64) error {
	switch {
	case least <= got && got <= most:
		return nil
	case least == most:
		return fmt.Errorf("%s is %d, not %d", what, got, least)
	}
	return fmt.Errorf("%s is %d, not from %d to %d", what, got, least, most)
}
