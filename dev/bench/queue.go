package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/gomodule/redigo/redis"
	"golang.org/x/sync/errgroup"
)

// jobs has no rule, so that nothing is trimmed however far the consumers fall behind.
const jobs = "app:jobs"

// runAcks acknowledges pending entries at random, so that about two XACKs in three find theirs.
func (l *lab) runAcks(ld load, t target) (sample, error) {
	defer l.client.Del(l.ctx, jobs)
	const addPending = `redis.call('XADD', ARGV[1], i .. '-1', 'f', 'v') redis.call('XREADGROUP', 'GROUP', ARGV[2], 'c', 'STREAMS', ARGV[1], '>')`
	if err := errors.Join(l.client.XGroupCreateMkStream(l.ctx, jobs, group, "0").Err(), l.forEach(int64(ld.requests), addPending, jobs, group)); err != nil {
		return sample{}, err
	}
	s, err1 := l.benchmark(t, ld, []string{"-r", strconv.Itoa(ld.requests), "XACK", jobs, group, randomWord + "-1"})
	pending, err2 := l.client.XPending(l.ctx, jobs, group).Result()
	if err := errors.Join(err1, err2); err != nil {
		return sample{}, err
	}
	return s, expect("the number of entries still pending", pending.Count, 0, int64(ld.requests/2))
}

// runQueue has half of the clients add jobs, while the others read and acknowledge them one at a time.
// A job is three commands, and the run lasts until the last is acknowledged. The latencies are the producers'.
func (l *lab) runQueue(ld load, t target) (sample, error) {
	defer l.client.Del(l.ctx, jobs)
	if err := l.client.XGroupCreateMkStream(l.ctx, jobs, group, "0").Err(); err != nil {
		return sample{}, err
	}
	conns := make([]redis.Conn, ld.clients)
	for i := range conns {
		conn, err := dial(t.addr)
		if err != nil {
			return sample{}, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	pairs := ld.clients / 2
	each, took := ld.requests/3/pairs, make([][]time.Duration, pairs)
	s, err := l.withCPU(t, ld.requests, func() (sample, error) {
		var work errgroup.Group
		before, err1 := cpuTime(os.Getpid())
		started := time.Now()
		for i := range pairs {
			work.Go(func() (err error) {
				took[i], err = produce(conns[i], jobs, func(added int) bool { return added < each })
				return err
			})
			work.Go(func() error { return consume(conns[pairs+i], fmt.Sprint("c", i), each) })
		}
		err2 := work.Wait()
		perSecond := float64(ld.requests) / time.Since(started).Seconds()
		after, err3 := cpuTime(os.Getpid())
		all := slices.Concat(took...)
		return sample{perSecond: perSecond, p50: percentile(all, 50), p99: percentile(all, 99), clientCPU: micros(after-before) / float64(ld.requests)},
			errors.Join(err1, err2, err3)
	})
	pending, err2 := l.client.XPending(l.ctx, jobs, group).Result()
	if err := errors.Join(err, err2); err != nil {
		return sample{}, err
	}
	return s, expect("the number of jobs still pending", pending.Count, 0, 0)
}

// dial returns a connection with no pool, no handshake and little cost for each command.
func dial(addr string) (redis.Conn, error) { return redis.Dial("tcp", addr) }

// produce adds one entry at a time for as long as more says so, and returns how long each took.
func produce(conn redis.Conn, key string, more func(added int) bool) (took []time.Duration, err error) {
	for err == nil && more(len(took)) {
		started := time.Now()
		_, err = conn.Do("XADD", key, "*", "f", smallValue)
		took = append(took, time.Since(started))
	}
	return took, err
}

func consume(conn redis.Conn, consumer string, entries int) error {
	for range entries {
		reply, err := conn.Do("XREADGROUP", "GROUP", group, consumer, "COUNT", 1, "BLOCK", 10_000, "STREAMS", jobs, ">")
		for _, index := range []int{0, 1, 0, 0} { // [[key, [[id, fields]]]]
			list, listErr := redis.Values(reply, err)
			if listErr != nil {
				return listErr
			}
			reply = list[index]
		}
		if _, err := conn.Do("XACK", jobs, group, reply); err != nil {
			return err
		}
	}
	return nil
}

// percentile sorts took, and returns microseconds.
func percentile(took []time.Duration, percent int) float64 {
	if len(took) == 0 {
		return 0
	}
	slices.Sort(took)
	return micros(took[(len(took)-1)*percent/100])
}
