package main

import (
	"errors"
	"fmt"
	"math"
	"time"

	"weir/internal/redistest"
)

var reloadTable = table{[]column{{"Reloads", "%.0f"}, {"Streams trimmed", "%.0f"}, {"Half by", "%.1f s"}, {"All by", "%.1f s"}}, []row{
	{name: "Reload: another rule is edited every 2 s, 3,000 streams", run: underReloads},
}}

// underReloads counts the streams trimmed, for up to a minute, by a sweep that its low budget
// draws out. Meanwhile a rule that matches none of its streams keeps changing.
func underReloads(t trial) ([]float64, error) {
	const streams, editEvery, patience = 3000, 2 * time.Second, time.Minute
	config := func(edits int) string {
		return "sweeper { commands_per_second = 1000 }\n" + rule("s", keepOne) + rule("other", fmt.Sprint("maxlen = ", 1000+edits))
	}
	if err := t.fillStreams(streams); err != nil {
		return nil, err
	}
	d, err := t.startDaemon(t.build, true, config(0))
	if err != nil {
		return nil, err
	}

	var trimmed int64
	edits, hashes := 0, make(map[string]bool)
	half, all := math.NaN(), math.NaN()
	started := time.Now()
	err = t.poll(2*pollEvery, func() (done bool, err error) {
		if trimmed, err = t.countTrimmed(streams); err != nil {
			return false, err
		}
		elapsed := time.Since(started)
		if trimmed >= streams/2 && math.IsNaN(half) {
			half = elapsed.Seconds()
		}
		if trimmed == streams {
			all = elapsed.Seconds()
		}
		done = trimmed == streams || elapsed > patience
		if done || int(elapsed/editEvery) == edits {
			return done, nil
		}
		hash, err := d.rulesHash()
		hashes[hash] = true
		edits++
		return false, errors.Join(err, d.reload(config(edits)))
	})
	if err != nil {
		return nil, err
	}
	if edits < 2 {
		err = errors.New("the sweep was too quick for the edits to matter")
	}
	return []float64{float64(edits), float64(trimmed), half, all}, errors.Join(err,
		expect("the number of different rule sets in force", int64(len(hashes)), int64(edits), int64(edits)),
		expect("the number of streams trimmed", trimmed, streams, streams))
}

// rulesHash identifies the rules in force.
func (d *daemon) rulesHash() (string, error) {
	metrics, err := redistest.Scrape(d.adminAddr)
	for _, sample := range metrics {
		if sample.Metric["__name__"] == "weir_config_info" {
			return string(sample.Metric["hash"]), nil
		}
	}
	return "", err
}
