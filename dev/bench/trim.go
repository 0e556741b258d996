package main

import (
	"errors"
	"fmt"
	"time"
)

const backlogUnread = 1000

// trimTable runs `weir sweep` on many small streams, or on one long one.
var trimTable = table{commandColumns, []row{
	{name: "Trim: 10,000 streams", run: manyStreams(10_000)},
	{name: "Trim: 100,000 streams", run: manyStreams(100_000)},
	{name: "Trim: a backlog, by exact maxlen", run: backlog("maxlen = 333\nexact = true", 333, 333)},
	{name: "Trim: a backlog, by max_age", run: backlog(`max_age = "1d"`, 0, 0)},
	{name: "Trim: a backlog, under protect_unacked", run: backlog("maxlen = 1\nprotect_unacked = true", backlogUnread, backlogUnread)},
	{name: "Trim: a backlog, by max_bytes", run: backlog(`max_bytes = "1MB"`, 20_000, 40_000)},
}}

// manyStreams sweeps n streams that each have a consumer group and need a trim.
func manyStreams(n int64) func(trial) ([]float64, error) {
	return func(t trial) ([]float64, error) {
		if err := errors.Join(t.fillStreams(n), t.forEach(n, `redis.call('XGROUP', 'CREATE', 's:' .. i, 'g', '$')`)); err != nil {
			return nil, err
		}
		figures, _, err := t.runCommand(keepOne, "sweep")
		if err != nil {
			return nil, err
		}
		trimmed, err := t.countTrimmed(n)
		return figures, errors.Join(err, expect("the number of streams trimmed", trimmed, n, n))
	}
}

// backlog sweeps 5,000,000 old entries, of which a group has read all but the newest few. From least to most must stay.
func backlog(limits string, least, most int64) func(trial) ([]float64, error) {
	const entries = 5_000_000
	return func(t trial) ([]float64, error) {
		first := time.Now().Add(-48 * time.Hour)
		if err := t.fillStream(sweptKey, entries, 16, first, 1); err != nil {
			return nil, err
		}
		lastRead := fmt.Sprintf("%d-0", first.UnixMilli()+entries-backlogUnread-1)
		if err := t.client.XGroupCreate(t.ctx, sweptKey, "g", lastRead).Err(); err != nil {
			return nil, err
		}
		figures, _, err := t.runCommand(limits, "sweep")
		if err != nil {
			return nil, err
		}
		return figures, t.expectLength(least, most)
	}
}
