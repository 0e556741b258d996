package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"weir/internal/redistest"
)

// The archive's rows write to a directory, and count its files. After a backlog
// and a busy stream, `weir archive list` must find every entry that has left Redis.
var (
	archiveBacklogTable = table{
		[]column{{"Archived a second", "%.0f"}, {"Read by XRANGE", "%.0f"}, {"Ratio", "%.2f"}, {"Peak memory", "%.0f MB"}, {"Longest hold", "%.1f ms"}, {"On disk", "%.0f MB"}},
		[]row{
			{name: "Archive: a backlog", run: archiveBacklog(false)},
			{name: "Archive: a backlog, beside RENAMEs", run: archiveBacklog(true)},
		},
	}
	archiveBusyTable = table{
		[]column{{"XADDs a second", "%.0f"}, {"Most over the limit", "%.2f s"}, {"Peak memory", "%.0f MB"}, {"Segments a second", "%.1f"}},
		[]row{{name: "Archive: a busy stream", run: archiveBusy}},
	}
	archiveSlowTable = table{
		[]column{{"Periods of flush_after", "%.1f"}, {"Fewest segments", "%.0f"}, {"Most segments", "%.0f"}, {"Peak memory", "%.0f MB"}},
		[]row{{name: "Archive: 10,000 slow streams", run: archiveSlow}},
	}
)

// archiveBlock returns a block for a new directory, which goes when the lab closes.
func (t trial) archiveBlock(flushAfter time.Duration) (hcl, dir string) {
	dir = filepath.Join(t.dir, "archive")
	t.cleanups = append(t.cleanups, func() { _ = os.RemoveAll(dir) })
	return fmt.Sprintf("archive {\ndir = %q\nflush_after = %q\n}\n", dir, flushAfter), dir
}

// archiveBacklog sweeps 5,000,000 entries whose values are 100 random hex digits.
// A RENAME could have put another stream under the key, so beside those each entry is compared with its copy.
func archiveBacklog(renames bool) func(trial) ([]float64, error) {
	const entries, left = 5_000_000, 1000
	return func(t trial) ([]float64, error) {
		if err := t.fillRandom(sweptKey, entries); err != nil {
			return nil, err
		}
		plain, err := t.pageThrough()
		if err != nil {
			return nil, err
		}
		block, dir := t.archiveBlock(0)
		ctx, stop := context.WithCancel(t.ctx)
		var renaming errgroup.Group
		if renames {
			renaming.Go(func() error { return t.keepRenaming(ctx) })
		}
		figures, _, err := t.runWith(block+rule("s", fmt.Sprint("archive = true\nmaxlen = ", left)), "sweep")
		stop()
		if err := errors.Join(err, renaming.Wait()); err != nil {
			return nil, err
		}
		_, bytes, err := segmentsIn(dir)
		archived, read := (entries-left)/figures[0], entries/plain.Seconds()
		return []float64{archived, read, archived / read, figures[1], figures[4], float64(bytes) / 1e6},
			errors.Join(err, t.expectLength(left, left), t.expectArchived(filepath.Join(t.dir, "proxy.hcl"), entries-left))
	}
}

func (l *lab) fillRandom(key string, entries int64) error {
	const add = `local h = redis.sha1hex
		redis.call('XADD', ARGV[1], '*', 'f', h(i) .. h(-i) .. h(i + 0.5):sub(1, 20))`
	return l.forEach(entries, add, key)
}

// pageThrough returns how long go-redis takes to read the stream, a thousand entries at a time.
func (l *lab) pageThrough() (time.Duration, error) {
	started := time.Now()
	for from := "-"; ; {
		page, err := l.client.XRangeN(l.ctx, sweptKey, from, "+", 1000).Result()
		if len(page) == 0 {
			return time.Since(started), err
		}
		from = "(" + page[len(page)-1].ID
	}
}

func (l *lab) keepRenaming(ctx context.Context) error {
	return l.poll(5*time.Millisecond, func() (bool, error) {
		return ctx.Err() != nil, errors.Join(l.client.Set(l.ctx, "draft", "", 0).Err(), l.client.Rename(l.ctx, "draft", "final").Err())
	})
}

// expectArchived has weir read and check all segments.
func (t trial) expectArchived(config string, entries int64) error {
	out, err := exec.CommandContext(t.ctx, t.build.binary, "archive", "list", sweptKey, "--config", config).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "\n"+humanize.Comma(entries)+" entries") {
		return errors.Join(err, fmt.Errorf("the archive should have %d entries: %s", entries, out[max(0, len(out)-200):]))
	}
	return nil
}

// segmentsIn returns how many segments each stream has, and the size of all.
func segmentsIn(dir string) (counts []int, bytes int64, err error) {
	folders, _ := filepath.Glob(filepath.Join(dir, "v1", "0", "*"))
	for _, folder := range folders {
		files, err := os.ReadDir(folder)
		if err != nil {
			return nil, 0, err
		}
		counts = append(counts, len(files))
		for _, f := range files {
			if info, err := f.Info(); err == nil {
				bytes += info.Size()
			}
		}
	}
	if len(counts) == 0 {
		err = errors.New("nothing was archived")
	}
	return counts, bytes, err
}

// archiveBusy writes one stream through weir for -window, with a ceiling that is never to be reached.
// Its overshoot is measured as in steadyTable.
func archiveBusy(t trial) ([]float64, error) {
	const rate, limit = 50_000, 100_000
	block, dir := t.archiveBlock(time.Second)
	d, err := t.startDaemon(t.build, true, defaultSweeper+block+rule("s", fmt.Sprintf("archive = true\nmaxlen = %d\nhard_maxlen = %d", limit, 3*limit)))
	if err != nil {
		return nil, err
	}
	w := &writer{client: t.connect(d.addr), rate: rate}
	var perSecond float64
	var longest int64
	ctx, stop := context.WithCancel(t.ctx)
	var work errgroup.Group
	work.Go(func() (err error) {
		defer stop()
		perSecond, err = w.write(ctx, t.options.window)
		return err
	})
	work.Go(func() error {
		return t.poll(5*time.Millisecond, func() (bool, error) {
			length, err := t.client.XLen(t.ctx, sweptKey).Result()
			longest = max(longest, length)
			return ctx.Err() != nil && length <= limit, err
		})
	})
	if err := work.Wait(); err != nil {
		return nil, err
	}
	peak, err1 := peakMegabytes(d.PID())
	counts, _, err2 := segmentsIn(dir)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	if perSecond < 0.99*rate {
		err = errors.New("the writer fell behind")
	}
	return []float64{perSecond, float64(longest-limit) / rate, peak, float64(counts[0]) / t.options.window.Seconds()},
		errors.Join(err, t.expectArchived(d.ConfigPath, w.written.Load()-limit))
}

// archiveSlow adds an entry to each stream every five seconds, through weir. Each is over both of its limits.
func archiveSlow(t trial) ([]float64, error) {
	const streams, perPipeline, flushAfter, window = 10_000, 100, 30 * time.Second, 2 * time.Minute
	if err := t.fillStreams(streams); err != nil {
		return nil, err
	}
	block, dir := t.archiveBlock(flushAfter)
	started := time.Now()
	d, err := t.startDaemon(t.build, true, "sweeper { interval = \"5s\" }\n"+block+rule("s", "archive = true\nmaxlen = 2\nmax_age = \"1m\"\nhard_maxlen = 1000"))
	if err != nil {
		return nil, err
	}
	client, next := t.connect(d.addr), 0
	err = t.poll(5*time.Second*perPipeline/streams, func() (bool, error) {
		pipe := client.Pipeline()
		for range perPipeline {
			pipe.Do(t.ctx, "XADD", fmt.Sprint("s:", next%streams), "*", "f", smallValue)
			next++
		}
		_, err := pipe.Exec(t.ctx)
		return time.Since(started) > window, err
	})
	peak, err1 := peakMegabytes(d.PID())
	metrics, err2 := redistest.Scrape(d.adminAddr)
	counts, _, err3 := segmentsIn(dir)
	periods := time.Since(started).Seconds() / flushAfter.Seconds()
	if err := errors.Join(err, err1, err2, err3); err != nil {
		return nil, err
	}
	return []float64{periods, float64(slices.Min(counts)), float64(slices.Max(counts)), peak}, errors.Join(
		expect("the number of streams archived", int64(len(counts)), streams, streams),
		expect("the most segments of a stream", int64(slices.Max(counts)), 1, int64(periods)),
		expect("the number of errors", int64(metrics.Sum("weir_archive_errors_total")), 0, 0),
	)
}
