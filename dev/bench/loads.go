package main

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	stream = "app:events"

	// redis-benchmark puts a number of 12 digits in the place of this word.
	randomWord, firstRandom = "__rand_int__", "000000000000"
)

var smallValue = strings.Repeat("v", 100)

// A load is one invocation of redis-benchmark, unless it has a run of its own.
type load struct {
	name                        string
	clients, pipeline, requests int
	command                     func(target) []string
	run                         func(*lab, load, target) (sample, error)

	streams   int  // if set, each command goes to one of so many, at random
	manyRules bool // also run against a weir with that many
	flooded   bool // one more client sends the command without waiting for replies
	secure    bool // clients speak TLS to a proxy, though not to Redis itself
	reconnect bool // for each command
}

const manyRules = 10_000

// loads are the proxy's speed rows. weir has a sweeper block in them, so they include what the proxy does for the sweeper.
var loads = []load{
	{name: "XADD, 50 clients", clients: 50, pipeline: 1, requests: 100_000, command: xadd(smallValue), manyRules: true},
	{name: "XADD, 500 clients", clients: 500, pipeline: 1, requests: 150_000, command: xadd(smallValue)},
	{name: "XADD, 50 clients, pipelines of 32", clients: 50, pipeline: 32, requests: 640_000, command: xadd(smallValue), manyRules: true},
	{name: "XADD, pipelines of 32, to 250 streams", clients: 50, pipeline: 32, requests: 640_000, command: xadd(smallValue), streams: 250},
	{name: "XADD, 1 client", clients: 1, pipeline: 1, requests: 6_000, command: xadd(smallValue)},
	{name: "XADD, 1 client beside a flood", clients: 1, pipeline: 1, requests: 3_000, command: xadd(smallValue), flooded: true},
	{name: "XADD over TLS, 50 clients", clients: 50, pipeline: 1, requests: 60_000, command: xadd(smallValue), secure: true},
	{name: "Connect, XADD and close, 50 clients", clients: 50, pipeline: 1, requests: 6_000, command: xadd(smallValue), reconnect: true},
	{name: "XACK, 50 clients", clients: 50, pipeline: 1, requests: 100_000, run: (*lab).runAcks},
	{name: "A work queue, 25 producers and 25 consumers", clients: 50, requests: 60_000, run: (*lab).runQueue},
	{name: "SET, 50 clients", clients: 50, pipeline: 1, requests: 50_000, command: always("SET", "key", smallValue)},
	{name: "GET, 50 clients", clients: 50, pipeline: 1, requests: 50_000, command: always("GET", "key")},
	{name: "XRANGE of 1,000, 50 clients", clients: 50, pipeline: 1, requests: 1_000, command: always("XRANGE", "history", "-", "+")},
	{name: "XADD of 64 KB, 50 clients", clients: 50, pipeline: 1, requests: 10_000, command: xadd(strings.Repeat("v", 64<<10))},
}

func xadd(value string) func(target) []string {
	return func(t target) []string {
		if t.rewrites {
			return []string{"XADD", stream, "*", "f", value}
		}
		return []string{"XADD", stream, "MAXLEN", "~", strconv.Itoa(maxLen), "*", "f", value}
	}
}

func always(command ...string) func(target) []string {
	return func(target) []string { return command }
}

// flood sends a command over and over, as redis-cli --pipe would. stop returns
// once all that was sent has been answered.
func flood(t target, command []string) (stop func() error, err error) {
	conn, err := net.Dial("tcp", t.addr)
	if err != nil {
		return nil, err
	}
	var stopped atomic.Bool
	var halves errgroup.Group
	halves.Go(func() (err error) {
		for batch := bytes.Repeat(encode(command...), 100); err == nil && !stopped.Load(); {
			_, err = conn.Write(batch)
		}
		if err == nil {
			_, err = conn.Write(encode("QUIT"))
		}
		return err
	})
	halves.Go(func() error {
		_, err := io.Copy(io.Discard, conn)
		return err
	})
	return func() error {
		stopped.Store(true)
		return errors.Join(halves.Wait(), conn.Close())
	}, nil
}
