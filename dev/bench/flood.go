package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const smallStreams, smallEntries = 1000, 100

// floodTable goes by Redis's used_memory_peak and its count of OOM errors, and by the small streams' lengths.
var floodTable = table{[]column{{"maxmemory", "%.0f MiB"}, {"Written", "%.0f MiB/s"}, {"Peak share of maxmemory", "%.0f%%"}, {"OOM errors", "%.0f"}, {"Small streams that lost entries", "%.0f"}}, []row{
	{name: "Flood: 40 streams, 100-byte values", run: tenant{maxMemory: 256 << 20, streams: 40, valueSize: 100}.run},
	{name: "Flood: 40 streams, 1 KiB values", run: tenant{maxMemory: 256 << 20, streams: 40, valueSize: 1 << 10}.run},
	{name: "Flood: 2,000 new streams, 1 KiB values", run: tenant{maxMemory: 512 << 20, streams: 2000, valueSize: 1 << 10}.run},
}}

// A tenant has total_bytes = "40%", and writes some of its streams as fast as it can, beside many small ones.
type tenant struct{ maxMemory, streams, valueSize int }

func (f tenant) run(t trial) ([]float64, error) {
	err := t.client.ConfigSet(t.ctx, "maxmemory", strconv.Itoa(f.maxMemory)).Err()
	for i := 0; i < smallStreams && err == nil; i++ {
		err = t.fillStream(fmt.Sprint("t:small:", i), smallEntries, 100, time.Now(), 1)
	}
	if err != nil {
		return nil, err
	}
	d, err := t.startDaemon(t.build, true, defaultSweeper+rule("t", `total_bytes = "40%"`))
	if err != nil {
		return nil, err
	}
	if _, err := t.awaitSweep(d); err != nil {
		return nil, err
	}

	began := time.Now()
	written, err := f.write(t, d)
	took := time.Since(began)
	if err != nil {
		return nil, err
	}
	info, err := t.client.InfoMap(t.ctx, "everything").Result()
	if err != nil {
		return nil, err
	}
	peak, _ := strconv.ParseFloat(info["Memory"]["used_memory_peak"], 64)
	refused, _ := strconv.ParseFloat(strings.TrimPrefix(info["Errorstats"]["errorstat_OOM"], "count="), 64) // 0 if there is no such line
	var cut float64
	for i := range smallStreams {
		if t.client.XLen(t.ctx, fmt.Sprint("t:small:", i)).Val() != smallEntries {
			cut++
		}
	}
	if refused > 0 || cut > 0 {
		err = errors.New("the budget did not hold")
	}
	return []float64{float64(f.maxMemory >> 20), written / (1 << 20) / took.Seconds(), 100 * peak / float64(f.maxMemory), refused, cut}, err
}

// write has ten clients send pipelines of 100 XADDs, with values of three times maxmemory in all. It returns the bytes of the values that Redis took.
func (f tenant) write(t trial, d *daemon) (float64, error) {
	const clients, depth = 10, 100
	client, value := t.connect(d.addr), strings.Repeat("x", f.valueSize)
	var writers errgroup.Group
	var added [clients]int
	for c := range clients {
		writers.Go(func() error {
			n := c * f.streams / clients
			for range 3 * f.maxMemory / (clients * depth * f.valueSize) {
				pipe := client.Pipeline()
				for range depth {
					pipe.Do(t.ctx, "XADD", fmt.Sprint("t:large:", n%f.streams), "*", "f", value)
					n++
				}
				replies, _ := pipe.Exec(t.ctx)
				for _, reply := range replies {
					switch err := reply.Err(); {
					case err == nil:
						added[c]++
					case !strings.HasPrefix(err.Error(), "OOM"):
						return err
					}
				}
			}
			return nil
		})
	}
	err, total := writers.Wait(), 0
	for _, n := range added {
		total += n
	}
	return float64(total * f.valueSize), err
}
