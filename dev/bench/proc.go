package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// cpuTime returns the time that a process's threads have run; 0 for process 0.
func cpuTime(pid int) (total time.Duration, err error) {
	if pid == 0 {
		return 0, nil
	}
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		return 0, fmt.Errorf("/proc has no scheduler statistics for process %d", pid)
	}
	for _, path := range threads {
		var ran time.Duration
		stat, err := os.ReadFile(path)
		if err == nil {
			_, err = fmt.Sscanf(string(stat), "%d", &ran)
		}
		if err != nil {
			return 0, err
		}
		total += ran
	}
	return total, nil
}

// kilobytes reads a line of a process's status, such as VmRSS, or VmHWM for its peak.
func kilobytes(pid int, field string) (kB float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(value, &kB)
	return kB, err
}

// peakMegabytes returns the most memory that a running process has had resident.
func peakMegabytes(pid int) (float64, error) {
	kB, err := kilobytes(pid, "VmHWM")
	return kB * 1024 / 1e6, err
}

// runForPeak runs cmd, and returns its peak memory in megabytes as last seen before it ended.
// The peak that Linux reports afterwards would include this process's own, which a child starts from.
func runForPeak(cmd *exec.Cmd) (peak float64, err error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			return peak, err
		case <-time.After(10 * time.Millisecond):
			now, _ := peakMegabytes(cmd.Process.Pid) // 0 once the process has ended
			peak = max(peak, now)
		}
	}
}
