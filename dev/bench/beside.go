package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// besideTable shows what weir's work in the background does to a client's round trips.
var besideTable = table{
	[]column{{"p99", "%.0f µs"}, {"HAProxy's p99", "%.0f µs"}, {"Ratio", "%.2f"}, {"Slowest", "%.1f ms"}, {"HAProxy's slowest", "%.1f ms"}},
	[]row{
		{name: "Beside: nothing", run: beside(nothing)},
		{name: "Beside: a sweep that trims 5,000 streams", run: beside(sweeping)},
		{name: "Beside: archiving a backlog", run: beside(archiving(1))},
		{name: "Beside: archiving eight backlogs", run: beside(archiving(8))},
		{name: "Beside: reloads of 10,000 rules", run: beside(reloading)},
		{name: "Beside: scrapes with 10,000 rules", run: beside(scraping)},
	},
}

// A chore starts a weir, and returns the function that has it work and waits for the end.
type chore func(trial) (d *daemon, work func() error, err error)

// beside has two producers each send an XADD every millisecond while weir works: one through
// that weir and one through HAProxy, so that both meet the same Redis and the same busy cores.
func beside(start chore) func(trial) ([]float64, error) {
	return func(t trial) ([]float64, error) {
		haproxy, err1 := t.startHAProxy()
		d, work, err2 := start(t)
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		var took [2][]time.Duration
		var producers errgroup.Group
		done := make(chan struct{})
		for i, addr := range []string{d.addr, haproxy.addr} {
			producers.Go(func() error {
				conn, err := dial(addr)
				if err != nil {
					return err
				}
				defer conn.Close()
				took[i], err = produce(conn, stream, func(int) bool {
					select {
					case <-done:
						return false
					case <-time.After(time.Millisecond):
						return true
					}
				})
				return err
			})
		}
		err := work()
		close(done)
		if err := errors.Join(err, producers.Wait()); err != nil {
			return nil, err
		}
		own, other := percentile(took[0], 99), percentile(took[1], 99)
		return []float64{own, other, own / other, percentile(took[0], 100) / 1000, percentile(took[1], 100) / 1000}, nil
	}
}

func nothing(t trial) (*daemon, func() error, error) {
	d, err := t.startDaemon(t.build, true, defaultSweeper+suffixRules(1, maxLen))
	return d, func() error { time.Sleep(3 * time.Second); return nil }, err
}

func sweeping(t trial) (*daemon, func() error, error) {
	const streams = 5000
	if err := errors.Join(t.fillStreams(streams), t.forEach(streams, `redis.call('XGROUP', 'CREATE', 's:' .. i, 'g', '$')`)); err != nil {
		return nil, nil, err
	}
	d, err := t.startDaemon(t.build, true, defaultSweeper+suffixRules(1, maxLen)+rule("s", keepOne))
	return d, func() error {
		_, err1 := t.awaitSweep(d)
		trimmed, err2 := t.countTrimmed(streams)
		return errors.Join(err1, err2, expect("the number of streams trimmed", trimmed, streams, streams))
	}, err
}

// archiving spreads 2,000,000 entries over the streams. Those that the sweep has no time for are archived side by side.
func archiving(streams int64) chore {
	const entries, left = 2_000_000, 1000
	return func(t trial) (*daemon, func() error, error) {
		for i := range streams {
			if err := t.fillRandom(fmt.Sprint("s:", i), entries/streams); err != nil {
				return nil, nil, err
			}
		}
		block, _ := t.archiveBlock(0)
		d, err := t.startDaemon(t.build, true, defaultSweeper+block+suffixRules(1, maxLen)+rule("s", fmt.Sprint("archive = true\nmaxlen = ", left)))
		return d, func() error {
			var done int64
			return t.poll(pollEvery, func() (bool, error) {
				length, err := t.client.XLen(t.ctx, fmt.Sprint("s:", done)).Result()
				if length <= left+nodeEntries {
					done++
				}
				return done == streams, err
			})
		}, err
	}
}

func reloading(t trial) (*daemon, func() error, error) {
	d, err := t.startDaemon(t.build, true, defaultSweeper+suffixRules(manyRules, maxLen))
	return d, func() (err error) {
		for i := 1; i <= 5 && err == nil; i++ {
			_, err = t.timeReload(d, defaultSweeper+suffixRules(manyRules, maxLen+i))
		}
		return err
	}, err
}

func scraping(t trial) (*daemon, func() error, error) {
	d, err := t.startDaemon(t.build, true, defaultSweeper+suffixRules(manyRules, maxLen))
	return d, func() (err error) {
		for started := time.Now(); time.Since(started) < 3*time.Second && err == nil; {
			_, err = d.scrapeSize()
		}
		return err
	}, err
}

// scrapeSize returns the bytes of a scrape, once unpacked.
func (d *daemon) scrapeSize() (int64, error) {
	response, err := http.Get("http://" + d.adminAddr + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return io.Copy(io.Discard, response.Body)
}
