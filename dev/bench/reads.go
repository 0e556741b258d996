package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"weir/internal/redistest"
)

const (
	readers   = 50
	readGroup = "readers"

	// readable is the length of each target's stream. It is more than any load takes, so no reply is empty.
	readable = 510_000
)

// A readLoad has the consumers of one group take new entries from a stream that is at its limit.
type readLoad struct {
	name                      string
	count, pipeline, requests int
	noAck                     bool // otherwise every entry stays pending
	rotate                    bool // each command names another consumer, so weir cannot reuse what it made of the last
}

var readLoads = []readLoad{
	{name: "XREADGROUP, COUNT 1", count: 1, pipeline: 1, requests: 25_000},
	{name: "XREADGROUP, COUNT 10", count: 10, pipeline: 1, requests: 15_000},
	{name: "XREADGROUP, COUNT 100", count: 100, pipeline: 1, requests: 2_500},
	{name: "XREADGROUP, COUNT 1, pipelines of 32", count: 1, pipeline: 32, requests: 128_000},
	{name: "XREADGROUP, COUNT 1, pipelines of 32, NOACK", count: 1, pipeline: 32, requests: 160_000, noAck: true},
	{name: "XREADGROUP, COUNT 1, pipelines of 32, no two alike", count: 1, pipeline: 32, requests: 128_000, rotate: true},
}

// A readTarget has a stream of its own, so that no weir sees its group moved by readers that went around it.
type readTarget struct {
	target
	key       string
	adminAddr string // of a weir that must count the deliveries
}

// measureReads compares the working tree with the baseline, to show what watching deliveries costs.
// redis-benchmark gives the figures, and weir must have counted every delivery.
func (l *lab) measureReads(builds []build, wanted *regexp.Regexp, runs int) error {
	chosen := slices.DeleteFunc(slices.Clone(readLoads), func(ld readLoad) bool { return !wanted.MatchString(ld.name) })
	if len(chosen) == 0 {
		return nil
	}
	defer l.closeFrom(len(l.cleanups))
	targets, err := l.startReadTargets(builds)
	if err != nil {
		return err
	}
	baseline := slices.IndexFunc(builds, func(b build) bool { return b.baseline })

	fmt.Println("| Load | Through | Commands/s | Of direct | Of baseline | p50 µs | p99 µs | Redis CPU µs | Proxy CPU µs |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, ld := range chosen {
		samples := make([][]sample, len(targets))
		for i := range turns(runs, len(targets)) {
			s, err := l.runReads(ld, targets[i])
			if err != nil {
				return fmt.Errorf("%s through %s: %w", ld.name, targets[i].name, err)
			}
			samples[i] = append(samples[i], s)
		}
		direct, name := median(samples[len(builds)]), ld.name
		for i, t := range targets {
			m, ofBaseline := median(samples[i]), ""
			if baseline >= 0 {
				ofBaseline = fmt.Sprintf("%.3f", pairedRatio(samples[i], samples[baseline]))
			}
			fmt.Printf("| %s | %s | %.0f | %.2f | %s | %.0f | %.0f | %.2f | %.2f |\n", name, t.name, m.perSecond,
				m.perSecond/direct.perSecond, ofBaseline, m.p50, m.p99, m.redisCPU, m.proxyCPU)
			name = ""
		}
	}
	fmt.Println()
	return nil
}

// pairedRatio is the median of the ratios of runs that came one after the other, which a machine's drift disturbs least.
func pairedRatio(runs, baseline []sample) float64 {
	ratios := make([]float64, len(runs))
	for i := range runs {
		ratios[i] = runs[i].perSecond / baseline[i].perSecond
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

// startReadTargets returns a weir for each build, and then Redis itself.
func (l *lab) startReadTargets(builds []build) (targets []readTarget, err error) {
	for _, b := range builds {
		d, err := l.startDaemon(b, true, defaultSweeper+rule(b.name, fmt.Sprint("maxlen = ", readable)))
		if err != nil {
			return nil, err
		}
		t := readTarget{target: target{name: b.name, addr: d.addr, pid: d.PID()}, key: b.name + ":jobs"}
		if !b.baseline {
			t.adminAddr = d.adminAddr
		}
		targets = append(targets, t)
	}
	targets = append(targets, readTarget{target: target{name: "direct", addr: l.redis.Addr}, key: "direct:jobs"})
	for _, t := range targets {
		l.cleanups = append(l.cleanups, func() { l.client.Del(l.ctx, t.key) })
		if err := l.fillStream(t.key, readable, int64(len(smallValue)), time.Now().Add(-time.Hour), 10); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// runReads gives the load a new group, which starts at the stream's first entry.
func (l *lab) runReads(ld readLoad, t readTarget) (sample, error) {
	defer l.closeFrom(len(l.cleanups))
	client := l.connect(t.addr)
	before, err := t.delivered()
	if err := errors.Join(err, client.XGroupCreate(l.ctx, t.key, readGroup, "0").Err()); err != nil {
		return sample{}, err
	}
	consumer := "consumer"
	if ld.rotate {
		consumer += randomWord
	}
	command := []string{"XREADGROUP", "GROUP", readGroup, consumer, "COUNT", strconv.Itoa(ld.count)}
	if ld.noAck {
		command = append(command, "NOACK")
	}
	s, err := l.benchmark(t.target, load{clients: readers, pipeline: ld.pipeline, requests: ld.requests},
		slices.Concat([]string{"-r", strconv.Itoa(readers)}, command, []string{"STREAMS", t.key, ">"}))
	if err != nil {
		return sample{}, err
	}
	if t.adminAddr != "" {
		if err := l.awaitDelivered(t, before+float64(ld.count*ld.requests)); err != nil {
			return sample{}, err
		}
	}
	return s, client.XGroupDestroy(l.ctx, t.key, readGroup).Err()
}

func (t readTarget) delivered() (float64, error) {
	if t.adminAddr == "" {
		return 0, nil
	}
	metrics, err := redistest.Scrape(t.adminAddr)
	return metrics.Sum("weir_delivered_entries_total"), err
}

// awaitDelivered makes sure that the figures are those of a weir that watched.
func (l *lab) awaitDelivered(t readTarget, want float64) error {
	deadline := time.Now().Add(10 * time.Second)
	return l.poll(pollEvery, func() (bool, error) {
		got, err := t.delivered()
		if err == nil && got < want && time.Now().After(deadline) {
			err = fmt.Errorf("weir has counted %.0f deliveries of %.0f", got, want)
		}
		return got >= want, err
	})
}
