// Package journal appends JSON lines to a file. No caller ever waits for the disk: what
// cannot be written is counted and reported, and a later line says how much is missing.
package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	maxQueued  = 16 << 20 // bytes that may wait for the disk
	closeAfter = 2 * time.Second
)

var errSlow = errors.New("the disk does not keep up")

// A Journal is safe for concurrent use. A nil one drops every line, and never fails.
type Journal struct {
	path    string
	log     *slog.Logger
	dropped prometheus.Counter
	wake    chan struct{}
	stopped chan struct{}

	mu       sync.Mutex
	queued   []byte
	overflow int64 // lines that came after those, and found no room
	reopen   bool
	closing  bool
	err      error // of the last attempt to write
	cause    error // of the last line that was dropped

	// Only run uses this.
	file *os.File
}

// Open starts a Journal, which Close ends. dropped counts the lines that it cannot write.
func Open(path string, dropped prometheus.Counter, log *slog.Logger) *Journal {
	j := &Journal{path: path, log: log, dropped: dropped, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	go j.run()
	return j
}

// Add queues a line.
func (j *Journal) Add(line Line) {
	if j == nil {
		return
	}
	text := encode(line)
	var first bool
	j.change(func() {
		if len(j.queued) < maxQueued {
			j.queued = append(j.queued, text...)
			return
		}
		first = j.overflow == 0
		j.overflow++
		j.err, j.cause = cmp.Or(j.err, errSlow), errSlow
		j.dropped.Inc()
	})
	if first {
		j.logFailure(errSlow)
	}
}

func (j *Journal) logFailure(err error) {
	j.log.Error("the journal cannot be written: its lines are dropped, and trimming goes on", "error", err)
}

func encode(line Line) []byte {
	text, _ := json.Marshal(line) // no field of it can fail
	return append(text, '\n')
}

// Reopen has the next line go to whatever file the path names by then.
func (j *Journal) Reopen() {
	if j != nil {
		j.change(func() { j.reopen = true })
	}
}

// Err returns why lines are being dropped, if they are.
func (j *Journal) Err() error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		return nil
	}
	return fmt.Errorf("the journal cannot be written: %w", j.err)
}

// Close writes what is queued, unless the disk hangs, and fails if any line has been dropped.
func (j *Journal) Close() error {
	if j == nil {
		return nil
	}
	j.change(func() { j.closing = true })
	select {
	case <-j.stopped:
	case <-time.After(closeAfter):
		j.change(func() { j.err = errSlow })
	}
	j.change(func() { j.err = cmp.Or(j.err, j.cause) })
	return j.Err()
}

// change makes an edit under the lock, and wakes the writer.
func (j *Journal) change(edit func()) {
	j.mu.Lock()
	edit()
	j.mu.Unlock()
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

func (j *Journal) run() {
	const retryAfter = time.Second
	defer close(j.stopped)
	defer j.closeFile()
	var missing int64 // lines that no gap line has owned up to
	for failing := false; ; {
		j.mu.Lock()
		lines, overflow, reopen, closing := j.queued, j.overflow, j.reopen, j.closing
		j.queued, j.overflow, j.reopen = nil, 0, false
		j.mu.Unlock()

		if reopen {
			j.closeFile()
		}
		var err error
		missing, err = j.write(lines, missing)
		if err == nil && overflow > 0 {
			missing, err = j.write(nil, overflow)
		} else {
			missing += overflow
		}
		j.mu.Lock()
		j.err = err
		if missing > 0 {
			j.cause = err
		}
		j.mu.Unlock()

		switch {
		case err != nil && !failing:
			j.logFailure(err)
		case err == nil && failing:
			j.log.Info("the journal is being written again")
		}
		if closing {
			return
		}
		failing = err != nil
		var retry <-chan time.Time
		if failing {
			retry = time.After(retryAfter)
		}
		select {
		case <-j.wake:
		case <-retry:
		}
	}
}

// write appends lines, after one about those that are missing so far. It returns how many are missing then.
func (j *Journal) write(lines []byte, missing int64) (int64, error) {
	err := j.openFile()
	if err == nil && missing > 0 {
		if _, err = j.append(encode(Line{Time: time.Now().UTC(), Event: Gap, Count: missing})); err == nil {
			missing = 0
		}
	}
	var n int
	if err == nil && len(lines) > 0 {
		n, err = j.append(lines)
	}
	lost := bytes.Count(lines[n:], []byte("\n"))
	j.dropped.Add(float64(lost))
	return missing + int64(lost), err
}

// append takes back the part of a line that a full disk has cut short, so that every line stays JSON.
func (j *Journal) append(lines []byte) (int, error) {
	n, err := j.file.Write(lines)
	if whole := bytes.LastIndexByte(lines[:n], '\n') + 1; whole < n {
		if info, err := j.file.Stat(); err == nil {
			_ = j.file.Truncate(info.Size() - int64(n-whole)) // a pipe cannot
		}
		n = whole
	}
	return n, err
}

func (j *Journal) openFile() (err error) {
	if j.file == nil {
		j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	}
	return err
}

func (j *Journal) closeFile() {
	if j.file != nil {
		j.file.Close()
		j.file = nil
	}
}
