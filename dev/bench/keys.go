package main

import (
	"errors"
	"time"
)

var keysTable = table{[]column{{"Of Redis's time", "%.1f%%"}, {"Sampled for", "%.1f s"}, {"Streams trimmed by then", "%.0f"}}, []row{
	{name: "Keys: 50 streams among 5,000,000 other keys", run: amongOtherKeys},
}}

// amongOtherKeys measures Redis's CPU time during the first sweep of `weir run`. It stops
// when that sweep ends or, provided that a stream has been trimmed, after 15 seconds.
func amongOtherKeys(t trial) ([]float64, error) {
	const streams, keys, enough = 50, 5_000_000, 15 * time.Second
	err := t.client.Do(t.ctx, "DEBUG", "POPULATE", keys).Err()
	if err != nil {
		err = t.forEach(keys, `redis.call('SET', 'key:' .. i, 'v')`)
	}
	if err := errors.Join(err, t.fillStreams(streams)); err != nil {
		return nil, err
	}
	d, err := t.startDaemon(t.build, true, defaultSweeper+rule("s", keepOne))
	if err != nil {
		return nil, err
	}

	var sweepSeconds float64
	var trimmed int64
	started := time.Now()
	cpuBefore, err1 := cpuTime(t.redis.PID())
	err2 := t.poll(pollEvery, func() (done bool, err error) {
		sweepSeconds, err = d.sweepSeconds()
		if err != nil || sweepSeconds == 0 && time.Since(started) < enough {
			return false, err
		}
		trimmed, err = t.countTrimmed(streams)
		return sweepSeconds > 0 || trimmed > 0, err
	})
	cpuAfter, err3 := cpuTime(t.redis.PID())
	sampled := time.Since(started).Seconds()
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	if sweepSeconds > 0 {
		err = expect("the number of streams trimmed by a whole sweep", trimmed, streams, streams)
	}
	return []float64{100 * (cpuAfter - cpuBefore).Seconds() / sampled, sampled, float64(trimmed)}, err
}
