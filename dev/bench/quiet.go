package main

import (
	"errors"

	"weir/internal/redistest"
)

const (
	quietLimits = "maxlen = 1000"
	idleLimits  = quietLimits + "\nexpire_idle = \"30d\""
)

var quietTable = table{[]column{{"One sweep", "%.1f s"}, {"Peak memory", "%.0f MB"}}, []row{
	{name: "Quiet: 100,000 streams, maxlen", run: quiet(100_000, quietLimits)},
	{name: "Quiet: 100,000 streams, expire_idle", run: quiet(100_000, idleLimits)},
	{name: "Quiet: 1,000,000 streams, maxlen", run: quiet(1_000_000, quietLimits), long: true},
	{name: "Quiet: 1,000,000 streams, expire_idle", run: quiet(1_000_000, idleLimits), long: true},
}}

// quiet measures the first sweep of `weir run`, which unlike `weir sweep` keeps records, over n streams that need nothing.
func quiet(n int64, limits string) func(trial) ([]float64, error) {
	return func(t trial) ([]float64, error) {
		if err := t.fillStreams(n); err != nil {
			return nil, err
		}
		d, err := t.startDaemon(t.build, true, defaultSweeper+rule("s", limits))
		if err != nil {
			return nil, err
		}
		seconds, err := t.awaitSweep(d)
		if err != nil {
			return nil, err
		}
		peak, err1 := peakMegabytes(d.PID())
		metrics, err2 := redistest.Scrape(d.adminAddr)
		keys, err3 := t.client.DBSize(t.ctx).Result()
		if err := errors.Join(err1, err2, err3); err != nil {
			return nil, err
		}
		return []float64{seconds, peak}, errors.Join(
			expect("weir_streams", int64(metrics.Sum("weir_streams")), n, n),
			expect("weir_stream_entries", int64(metrics.Sum("weir_stream_entries")), 3*n, 3*n),
			expect("the number of keys", keys, n, n))
	}
}
