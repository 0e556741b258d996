package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// commandColumns are the figures of runCommand. Redis's CPU time is from /proc, what it sent is its
// total_net_output_bytes, and the longest hold is the slowest command in SLOWLOG, where under 0.1 ms shows as 0.
var commandColumns = []column{
	{"Time", "%.2f s"}, {"Peak memory", "%.0f MB"}, {"Redis CPU", "%.2f s"}, {"Redis sent", "%.1f MB"}, {"Longest hold", "%.1f ms"},
}

// runCommand runs `weir sweep` or `weir plan` at the default budget, with limits as the rule "s".
func (t trial) runCommand(limits string, args ...string) (figures []float64, stdout []byte, err error) {
	return t.runWith(rule("s", limits), args...)
}

// runWith is runCommand with all of the configuration but the upstream block.
func (t trial) runWith(blocks string, args ...string) (figures []float64, stdout []byte, err error) {
	config := filepath.Join(t.dir, "proxy.hcl")
	hcl := fmt.Sprintf("upstream { address = %q }\n%s", t.redis.Addr, blocks)
	err1 := os.WriteFile(config, []byte(hcl), 0o600)
	err2 := t.startSlowLog()
	sentBefore, err3 := t.bytesSent()
	cpuBefore, err4 := cpuTime(t.redis.PID())
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, nil, err
	}

	var out, complaints bytes.Buffer
	cmd := exec.CommandContext(t.ctx, t.build.binary, append(args, "--config", config)...)
	cmd.Stdout, cmd.Stderr = &out, &complaints
	started := time.Now()
	peak, err := runForPeak(cmd)
	took := time.Since(started)
	if err != nil {
		return nil, nil, fmt.Errorf("weir %s: %w: %.300s", args[0], err, &complaints)
	}

	cpuAfter, err1 := cpuTime(t.redis.PID())
	sentAfter, err2 := t.bytesSent()
	hold, err3 := t.longestHold()
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, nil, err
	}
	return []float64{took.Seconds(), peak, (cpuAfter - cpuBefore).Seconds(), (sentAfter - sentBefore) / 1e6, hold.Seconds() * 1000}, out.Bytes(), nil
}

func (l *lab) bytesSent() (float64, error) {
	info, err := l.client.InfoMap(l.ctx, "stats").Result()
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(info["Stats"]["total_net_output_bytes"], 64)
}

// startSlowLog has Redis note each command from now on that takes 0.1 ms or more.
func (l *lab) startSlowLog() error {
	return errors.Join(
		l.client.ConfigSet(l.ctx, "slowlog-log-slower-than", "100").Err(),
		l.client.ConfigSet(l.ctx, "slowlog-max-len", "1000000").Err(),
		l.client.Do(l.ctx, "SLOWLOG", "RESET").Err(),
	)
}

func (l *lab) longestHold() (time.Duration, error) {
	const longest = `
		local micros = 0
		for _, entry in ipairs(redis.call('SLOWLOG', 'GET', 1000000)) do micros = math.max(micros, entry[3]) end
		return micros`
	micros, err := l.client.Eval(l.ctx, longest, nil).Int64()
	return time.Duration(micros) * time.Microsecond, err
}
