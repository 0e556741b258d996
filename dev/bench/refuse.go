package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// overshootTable shows how far a refusing stream's final length passes hard_maxlen, through one weir or three.
var overshootTable = table{
	columns: []column{{"hard_maxlen", "%.0f"}, {"Most entries", "%.0f"}, {"Over", "%.2f%%"}},
	rows: []row{
		{name: "Refuse at 10,000, one weir", run: overshoot(1, 1, 10_000)},
		{name: "Refuse at 10,000, one weir, pipelines of 32", run: overshoot(1, 32, 10_000)},
		{name: "Refuse at 10,000, three weirs", run: overshoot(3, 1, 10_000)},
		{name: "Refuse at 10,000, three weirs, pipelines of 32", run: overshoot(3, 32, 10_000)},
		{name: "Refuse at 100,000, three weirs, pipelines of 32", run: overshoot(3, 32, 100_000)},
	},
}

// roomTable shows what a refusing rule costs while its stream has room. The ratio is the median of those of neighbouring runs.
var roomTable = table{
	columns: []column{{"Plain rule", "%.0f/s"}, {"Refusing rule", "%.0f/s"}, {"Ratio", "%.2f"}},
	rows: []row{
		{name: "Refuse with room, 50 clients", run: withRoom(load{clients: 50, pipeline: 1, requests: 100_000})},
		{name: "Refuse with room, pipelines of 32", run: withRoom(load{clients: 50, pipeline: 32, requests: 400_000})},
		{name: "Refuse with room, pipelines of 32, to 250 streams", run: withRoom(load{clients: 50, pipeline: 32, requests: 400_000, streams: 250})},
	},
}

func holdingRule(ceiling int64, onFull string) string {
	return defaultSweeper + rule("s", fmt.Sprintf("maxlen = %d\nprotect_unacked = true\nhard_maxlen = %d\non_full = %q", maxLen, ceiling, onFull))
}

// overshoot has 50 producers fill a stream that no one reads, several times, and reports the worst.
func overshoot(weirs, pipeline int, ceiling int64) func(trial) ([]float64, error) {
	const producers, rounds = 50, 10
	return func(t trial) ([]float64, error) {
		var clients []*redis.Client
		for range weirs {
			d, err := t.startDaemon(t.build, true, holdingRule(ceiling, "refuse"))
			if err != nil {
				return nil, err
			}
			client := redis.NewClient(&redis.Options{Addr: d.addr, PoolSize: producers, PipelinePoolSize: -1, MaxRetries: -1})
			t.cleanups, clients = append(t.cleanups, func() { client.Close() }), append(clients, client)
		}
		var most int64
		for round := range rounds {
			key := sweptKey + strconv.Itoa(round)
			var running errgroup.Group
			for i := range producers {
				running.Go(func() error { return t.writeUntilRefused(clients[i%weirs], key, pipeline) })
			}
			err1 := running.Wait()
			length, err2 := t.client.XLen(t.ctx, key).Result()
			if err := errors.Join(err1, err2); err != nil {
				return nil, err
			}
			if length < ceiling {
				return nil, fmt.Errorf("a stream of %d entries refused writes", length)
			}
			most = max(most, length)
		}
		figures := []float64{float64(ceiling), float64(most), 100 * float64(most-ceiling) / float64(ceiling)}
		if weirs == 1 && most > ceiling+ceiling/100 {
			return figures, errors.New("the stream passed its ceiling by over 1%")
		}
		return figures, nil
	}
}

func (t trial) writeUntilRefused(client *redis.Client, key string, pipeline int) (err error) {
	for err == nil {
		pipe := client.Pipeline()
		for range pipeline {
			pipe.Do(t.ctx, "XADD", key, "*", "f", smallValue)
		}
		_, err = pipe.Exec(t.ctx)
	}
	if redis.IsOOMError(err) {
		return nil
	}
	return err
}

// withRoom runs a load in turns under a plain maxlen and under a refusing rule. Neither is reached, so Redis trims for neither.
func withRoom(ld load) func(trial) ([]float64, error) {
	const ceiling = 1_000_000
	return func(t trial) ([]float64, error) {
		plain, err1 := t.startDaemon(t.build, true, defaultSweeper+rule("s", fmt.Sprint("maxlen = ", ceiling)))
		refusing, err2 := t.startDaemon(t.build, true, holdingRule(ceiling, "refuse"))
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		args := []string{"XADD", sweptKey, "*", "f", smallValue}
		if ld.streams > 0 {
			args = []string{"-r", strconv.Itoa(ld.streams), "XADD", sweptKey + randomWord, "*", "f", smallValue}
		}
		weirs, pairs, run := []*daemon{plain, refusing}, make([][2]float64, t.options.runs), 0
		for i := range turns(t.options.runs, len(weirs)) {
			err1 := t.client.FlushAll(t.ctx).Err()
			s, err2 := t.benchmark(target{addr: weirs[i].addr, pid: weirs[i].PID()}, ld, args)
			if err := errors.Join(err1, err2); err != nil {
				return nil, err
			}
			pairs[run/len(weirs)][i] = s.perSecond
			run++
		}
		return []float64{
			medianOf(pairs, func(p [2]float64) float64 { return p[0] }),
			medianOf(pairs, func(p [2]float64) float64 { return p[1] }),
			medianOf(pairs, func(p [2]float64) float64 { return p[1] / p[0] }),
		}, nil
	}
}
