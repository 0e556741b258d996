package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A sample is one run's results. Times are in microseconds; CPU is per command.
type sample struct{ perSecond, p50, p99, redisCPU, proxyCPU, clientCPU float64 }

func (l *lab) measureSpeed(builds []build, wanted *regexp.Regexp, runs int) error {
	chosen := slices.DeleteFunc(slices.Clone(loads), func(ld load) bool { return !wanted.MatchString(ld.name) })
	if len(chosen) == 0 {
		return nil
	}
	defer l.closeFrom(len(l.cleanups)) // these weirs' sweepers would disturb later rows
	haproxy, err := l.startHAProxy()
	if err := errors.Join(err, l.seed()); err != nil {
		return err
	}
	usual := []target{{name: "direct", addr: l.redis.Addr}, haproxy}
	for _, b := range builds {
		lanes, err1 := l.startWeir(b, "", true, 1)
		noLanes, err2 := l.startWeir(b, ", no lanes", false, 1)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		usual = append(usual, lanes, noLanes)
	}

	fmt.Println("| Load | Through | Commands/s | Of direct | Of HAProxy | p50 µs | p99 µs | Redis CPU µs | Proxy CPU µs | Client CPU µs |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, ld := range chosen {
		targets, started := usual, len(l.cleanups)
		if ld.manyRules {
			t, err := l.startWeir(builds[0], ", 10,000 rules", true, manyRules)
			if err != nil {
				return err
			}
			targets = append(slices.Clone(usual), t)
		}
		samples := make([][]sample, len(targets))
		for i := range turns(runs, len(targets)) {
			s, err := l.runLoad(ld, targets[i])
			if err != nil {
				return fmt.Errorf("%s through %s: %w", ld.name, targets[i].name, err)
			}
			samples[i] = append(samples[i], s)
		}
		l.closeFrom(started)
		direct, plainProxy, name := median(samples[0]), median(samples[1]), ld.name
		for i, t := range targets {
			m := median(samples[i])
			cpu := fmt.Sprintf("%.2f | %.2f | %.2f", m.redisCPU, m.proxyCPU, m.clientCPU)
			if ld.flooded {
				cpu = "| |" // nearly all of it is the flood's
			}
			fmt.Printf("| %s | %s | %.0f | %.2f | %.2f | %.0f | %.0f | %s |\n", name, t.name, m.perSecond,
				m.perSecond/direct.perSecond, m.perSecond/plainProxy.perSecond, m.p50, m.p99, cpu)
			name = ""
		}
	}
	fmt.Println()
	return nil
}

func (l *lab) seed() error {
	pipe := l.client.Pipeline()
	pipe.Set(l.ctx, "key", smallValue, 0)
	for range 1000 {
		pipe.Do(l.ctx, "XADD", "history", "*", "f", smallValue)
	}
	_, err := pipe.Exec(l.ctx)
	return err
}

func (l *lab) runLoad(ld load, t target) (_ sample, err error) {
	if ld.run != nil {
		return ld.run(l, ld, t)
	}
	if ld.flooded {
		stop, floodErr := flood(t, ld.command(t))
		if floodErr != nil {
			return sample{}, floodErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	var flags []string
	command, checked := ld.command(t), stream
	if ld.streams > 0 {
		flags, command[1], checked = []string{"-r", strconv.Itoa(ld.streams)}, randomWord+stream, firstRandom+stream
	}
	if ld.secure && t.tlsAddr != "" {
		flags, t.addr = []string{"--tls", "--insecure"}, t.tlsAddr
	}
	if ld.reconnect {
		flags = []string{"-k", "0"}
	}
	const deleteAll = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 0"
	if err := l.client.Eval(l.ctx, deleteAll, nil, "*"+stream).Err(); err != nil {
		return sample{}, err
	}
	s, err1 := l.benchmark(t, ld, append(flags, command...))
	length, err2 := l.client.XLen(l.ctx, checked).Result()
	if err := errors.Join(err1, err2); err != nil {
		return sample{}, err
	}
	if command[0] == "XADD" && (length == 0 || length > maxLen+nodeEntries) {
		return sample{}, fmt.Errorf("the stream has %d entries, so it was not written and trimmed", length)
	}
	return s, nil
}

// benchmark runs redis-benchmark once, with the load's clients, pipeline and requests. args are further flags, and the command.
func (l *lab) benchmark(t target, ld load, args []string) (sample, error) {
	flags := strings.Fields(fmt.Sprintf("--csv -c %d -P %d -n %d", ld.clients, ld.pipeline, ld.requests))
	cmd, err := l.tool("benchmark", t, append(flags, args...)...)
	if err != nil {
		return sample{}, err
	}
	return l.withCPU(t, ld.requests, func() (sample, error) {
		out, err := cmd.Output()
		if err != nil {
			return sample{}, err
		}
		s, err := parseReport(out)
		s.clientCPU = micros(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()) / float64(ld.requests)
		return s, err
	})
}

// withCPU adds Redis's and the proxy's CPU time to what run measures of so many commands.
func (l *lab) withCPU(t target, commands int, run func() (sample, error)) (sample, error) {
	redisBefore, err1 := cpuTime(l.redis.PID())
	proxyBefore, err2 := cpuTime(t.pid)
	s, err3 := run()
	redisAfter, err4 := cpuTime(l.redis.PID())
	proxyAfter, err5 := cpuTime(t.pid)
	s.redisCPU, s.proxyCPU = micros(redisAfter-redisBefore)/float64(commands), micros(proxyAfter-proxyBefore)/float64(commands)
	return s, errors.Join(err1, err2, err3, err4, err5)
}

func micros(d time.Duration) float64 { return d.Seconds() * 1e6 }

// parseReport reads redis-benchmark's CSV: test, rps, then the average, minimum,
// p50, p95, p99 and maximum latency in milliseconds.
func parseReport(out []byte) (sample, error) {
	_, report, _ := bytes.Cut(out, []byte(`"test",`)) // a warning may come first
	reader := csv.NewReader(bytes.NewReader(report))
	reader.FieldsPerRecord = -1
	rows, err := reader.ReadAll()
	if err != nil || len(rows) != 2 || len(rows[1]) != 8 {
		return sample{}, fmt.Errorf("redis-benchmark printed %.200q", out)
	}
	perSecond, err1 := strconv.ParseFloat(rows[1][1], 64)
	p50, err2 := strconv.ParseFloat(rows[1][4], 64)
	p99, err3 := strconv.ParseFloat(rows[1][6], 64)
	return sample{perSecond: perSecond, p50: p50 * 1000, p99: p99 * 1000}, errors.Join(err1, err2, err3)
}

// median takes the median of each figure by itself.
func median(samples []sample) sample {
	return sample{
		medianOf(samples, func(s sample) float64 { return s.perSecond }),
		medianOf(samples, func(s sample) float64 { return s.p50 }),
		medianOf(samples, func(s sample) float64 { return s.p99 }),
		medianOf(samples, func(s sample) float64 { return s.redisCPU }),
		medianOf(samples, func(s sample) float64 { return s.proxyCPU }),
		medianOf(samples, func(s sample) float64 { return s.clientCPU }),
	}
}
