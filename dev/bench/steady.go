package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	minWindow       = 5 * time.Second
	headroom        = 2 * steadyRate // how far below its limit a stream starts, at most
	protectedLength = 10_000
)

// steadyTable writes one stream for -window, and asks its XLEN every 5 ms. The
// overshoot is the most entries beyond those that fit the limit, in seconds of writes.
var steadyTable = table{[]column{{"Greatest overshoot", "%.2f s"}, {"Entries/s", "%.0f"}, {"Sweeper's share of Redis's time", "%.1f%%"}}, []row{
	{name: "Steady: max_bytes 1 MiB, through weir", run: steady{maxBytes: 1 << 20}.run},
	{name: "Steady: max_bytes 1 MiB, from Lua", run: steady{maxBytes: 1 << 20, lua: true}.run},
	{name: "Steady: max_bytes 32 MiB, through weir", run: steady{maxBytes: 32 << 20}.run},
	{name: "Steady: max_bytes 32 MiB, from Lua", run: steady{maxBytes: 32 << 20, lua: true}.run},
	{name: "Steady: max_bytes 1 MiB, with 1,000 idle groups", run: steady{maxBytes: 1 << 20, groups: 1000}.run},
	{name: "Steady: protect_unacked, through weir", run: steady{}.run},
	{name: "Steady: protect_unacked, from Lua", run: steady{lua: true}.run},
	{name: "Steady: max_bytes 1 MiB, during a scan of 100,000 streams", run: steady{maxBytes: 1 << 20, quiet: 100_000}.run},
}}

// steady is one stream that is written at steadyRate, under a limit that only the sweeper can apply.
type steady struct {
	maxBytes int64 // if 0, the limit is maxlen with protect_unacked, and two consumers keep up
	lua      bool  // write straight to Redis, from before weir starts; otherwise through weir, to a stream that it has not seen
	groups   int   // that never read
	quiet    int64 // other streams, which the first sweep is still scanning
}

func (s steady) run(t trial) ([]float64, error) {
	fits, err := s.entriesThatFit(t)
	if err := errors.Join(err, t.fillStreams(s.quiet), t.client.ConfigResetStat(t.ctx).Err()); err != nil {
		return nil, err
	}
	var d *daemon
	addr := t.redis.Addr
	if !s.lua {
		if d, err = s.startWeir(t); err != nil {
			return nil, err
		}
		addr = d.addr
	}
	w := &writer{client: t.connect(addr), rate: steadyRate, lua: s.lua}
	history := max(0, fits-headroom)
	if err := s.createStream(t, w, history); err != nil {
		return nil, err
	}

	var perSecond float64
	var longest, length int64
	shortest := fits // since it first reached its limit
	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() (err error) {
		defer stop()
		perSecond, err = w.write(ctx, t.options.window)
		return err
	})
	work.Go(func() error {
		return t.poll(5*time.Millisecond, func() (done bool, err error) {
			done = ctx.Err() != nil
			length, err = t.client.XLen(t.ctx, sweptKey).Result()
			longest = max(longest, length)
			if longest >= fits {
				shortest = min(shortest, length)
			}
			return done, err
		})
	})
	if s.maxBytes == 0 {
		work.Go(func() error { return w.consume(ctx, "one") })
		work.Go(func() error { return w.consume(ctx, "two") })
	}
	if s.lua {
		work.Go(func() (err error) {
			for w.written.Load() == 0 && ctx.Err() == nil { // the first scan must find the stream
				time.Sleep(writeEvery)
			}
			d, err = s.startWeir(t)
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return nil, err
	}

	busy, err := t.sweeperTime()
	figures := []float64{float64(max(0, longest-fits)) / steadyRate, perSecond, 100 * busy.Seconds() / t.options.window.Seconds()}
	if perSecond < 0.99*steadyRate {
		err = errors.Join(err, errors.New("the writer fell behind"))
	}
	if length >= history+w.written.Load() {
		err = errors.Join(err, errors.New("the stream was never trimmed"))
	}
	shortest = min(shortest, length)
	if shortest < fits*9/10 {
		err = errors.Join(err, fmt.Errorf("the stream was down to %d entries, though %d fit", shortest, fits))
	}
	return figures, errors.Join(err, s.checkConditions(w, d))
}

// entriesThatFit returns the limit as a length, so that XLEN can stand in for the much slower MEMORY USAGE.
func (s steady) entriesThatFit(t trial) (int64, error) {
	if s.maxBytes == 0 {
		return protectedLength, nil
	}
	const key, entries = "calibration", 50_000
	err1 := t.fillStream(key, entries, int64(len(smallValue)), time.Now(), steadyRate/1000)
	size, err2 := t.client.MemoryUsage(t.ctx, key, 0).Result()
	return s.maxBytes * entries / max(1, size), errors.Join(err1, err2, t.client.Del(t.ctx, key).Err())
}

// startWeir returns after the first sweep, unless the row is about what happens during that.
func (s steady) startWeir(t trial) (*daemon, error) {
	limits := fmt.Sprint("max_bytes = ", s.maxBytes)
	if s.maxBytes == 0 {
		limits = fmt.Sprint("protect_unacked = true\nmaxlen = ", protectedLength)
	}
	d, err := t.startDaemon(t.build, true, defaultSweeper+rule("s", limits))
	if err == nil && !s.lua && s.quiet == 0 {
		_, err = t.awaitSweep(d)
	}
	return d, err
}

// createStream spares a large limit the wait for it to fill, with entries whose IDs are those that the writer would have left.
func (s steady) createStream(t trial, w *writer, history int64) error {
	if s.maxBytes == 0 {
		return w.client.XGroupCreateMkStream(t.ctx, sweptKey, group, "$").Err()
	}
	for i := range s.groups {
		if err := t.client.XGroupCreateMkStream(t.ctx, sweptKey, fmt.Sprint(group, i), "0").Err(); err != nil {
			return err
		}
	}
	first := time.Now().Add(-time.Duration(history) * time.Second / steadyRate)
	return t.fillStream(sweptKey, history, int64(len(smallValue)), first, steadyRate/1000)
}

// checkConditions fails if the run was not what the row's name says.
func (s steady) checkConditions(w *writer, d *daemon) error {
	if behind := w.written.Load() - w.acked.Load(); s.maxBytes == 0 && behind > steadyRate/4 {
		return fmt.Errorf("the consumers have yet to acknowledge %d entries", behind)
	}
	seconds, err := d.sweepSeconds()
	if s.quiet > 0 && seconds > 0 && seconds < minWindow.Seconds() {
		return fmt.Errorf("the scan was over in %.1f s", seconds)
	}
	return err
}

// sweeperTime returns Redis's time in all commands but those that the benchmark sends in a steady row. It errs
// upwards, since Redis counts a command inside the sweeper's script both by itself and as part of EVALSHA.
func (l *lab) sweeperTime() (total time.Duration, err error) {
	own := []string{"xadd", "eval", "xreadgroup", "xack", "xlen"}
	info, err := l.client.InfoMap(l.ctx, "commandstats").Result()
	for name, stats := range info["Commandstats"] {
		var calls, micros int64
		if _, err := fmt.Sscanf(stats, "calls=%d,usec=%d", &calls, &micros); err != nil {
			return 0, fmt.Errorf("INFO has %s:%s: %w", name, stats, err)
		}
		if !slices.Contains(own, strings.TrimPrefix(name, "cmdstat_")) {
			total += time.Duration(micros) * time.Microsecond
		}
	}
	return total, err
}
