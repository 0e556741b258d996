package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

var rulesTable = table{
	[]column{{"Idle", "%.2f%% of a core"}, {"A reload", "%.2f s"}, {"A scrape", "%.2f MB"}, {"Peak memory", "%.0f MB"}},
	[]row{{name: "Rules: 10,000 suffixes", run: idleRules}},
}

// idleRules measures a weir with no traffic over more than one sweep, and then changes every rule.
// Idle is its CPU time over -window, and a reload lasts from SIGHUP to the log line.
func idleRules(t trial) ([]float64, error) {
	d, err := t.startDaemon(t.build, true, defaultSweeper+suffixRules(manyRules, maxLen))
	if err != nil {
		return nil, err
	}
	_, err1 := t.awaitSweep(d)
	before, err2 := cpuTime(d.PID())
	time.Sleep(t.options.window)
	after, err3 := cpuTime(d.PID())
	size, err4 := d.scrapeSize()
	reload, err5 := t.timeReload(d, defaultSweeper+suffixRules(manyRules, maxLen+1))
	peak, err6 := peakMegabytes(d.PID())
	if err := errors.Join(err1, err2, err3, err4, err5, err6); err != nil {
		return nil, err
	}
	return []float64{100 * (after - before).Seconds() / t.options.window.Seconds(), reload.Seconds(), float64(size) / 1e6, peak}, nil
}

// timeReload returns once weir has logged the outcome.
func (l *lab) timeReload(d *daemon, hcl string) (time.Duration, error) {
	known, started := len(d.Log()), time.Now()
	if err := d.reload(hcl); err != nil {
		return 0, err
	}
	err := l.poll(5*time.Millisecond, func() (bool, error) {
		log := d.Log()[known:]
		if strings.Contains(log, "reload refused") {
			return true, fmt.Errorf("weir logged %.300q", log)
		}
		return strings.Contains(log, "msg=reloaded"), nil
	})
	return time.Since(started), err
}
