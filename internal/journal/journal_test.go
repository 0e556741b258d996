package journal

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func open(path string) (*Journal, prometheus.Counter) {
	dropped := prometheus.NewCounter(prometheus.CounterOpts{Name: "dropped"})
	return Open(path, dropped, slog.New(slog.DiscardHandler)), dropped
}

type event struct {
	Event Event
	Count int64
}

func read(t *testing.T, path string) (events []event) {
	t.Helper()
	text, _ := os.ReadFile(path) // it may not exist yet
	for line := range strings.Lines(string(text)) {
		var e event
		must(t, json.Unmarshal([]byte(line), &e))
		events = append(events, e)
	}
	return events
}

// A limit on the size of files cuts a write short, as a full disk does.
func TestFullDiskLeavesWholeLinesAndSaysHowManyAreMissing(t *testing.T) {
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	restore := func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }
	defer restore()
	line := Line{Event: Trim, Count: 1}
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(len(encode(line)) * 5 / 2), Max: limit.Max}))

	path := filepath.Join(t.TempDir(), "journal")
	j, dropped := open(path)
	for range 5 {
		j.Add(line)
	}
	eventually(t, "the failure", func() bool { return testutil.ToFloat64(dropped) == 3 && j.Err() != nil })
	restore()
	eventually(t, "the recovery", func() bool { return j.Err() == nil })
	j.Add(line)
	if j.Close() == nil {
		t.Error("Close does not say that lines were dropped")
	}
	if got, want := read(t, path), []event{{Trim, 1}, {Trim, 1}, {Gap, 3}, {Trim, 1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFolderThatIsMissingIsReportedUntilItIsMade(t *testing.T) {
	path := filepath.Join(t.TempDir(), "later", "journal")
	j, _ := open(path)
	eventually(t, "the failure", func() bool { return j.Err() != nil })
	must(t, os.Mkdir(filepath.Dir(path), 0o700))
	j.Reopen()
	eventually(t, "the recovery", func() bool { return j.Err() == nil })
	must(t, j.Close())
}

func TestADiskThatHangsHoldsUpNoOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600)) // which cannot be opened until it has a reader
	j, dropped := open(path)
	line := Line{Event: Trim, Why: strings.Repeat("x", maxQueued/4)}
	for range 12 {
		j.Add(line)
	}
	if n := testutil.ToFloat64(dropped); n < 4 || j.Err() == nil || j.Close() == nil {
		t.Errorf("%v lines dropped, and the error is %v", n, j.Err())
	}
}
