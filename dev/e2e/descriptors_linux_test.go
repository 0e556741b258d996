package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"weir/internal/redistest"
)

// cpuTime is read from /proc, because a weir with no descriptors cannot be scraped.
func cpuTime(t *testing.T, pid int) time.Duration {
	t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	must(t, err)
	var user, system int // in hundredths of a second
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	must(t, err)
	return time.Duration(user+system) * 10 * time.Millisecond
}

func TestRunningOutOfDescriptors(t *testing.T) {
	t.Parallel()
	// With one to spare weir can accept a client, and then not dial for it.
	for name, allowed := range map[string]func(open int) int{
		"cannot accept": func(int) int { return 0 },
		"cannot dial":   func(open int) int { return open + 1 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := startWeir(t, setup{upstream: address(redistest.Start(t).Addr), rest: cappedRule + rule("aged", `max_age = "1h"`)})
			established := dial(t, w.addr)
			established.want(t, "PING", "+PONG")

			open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", w.PID()))
			must(t, err)
			var normal unix.Rlimit
			must(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, nil, &normal))
			must(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(allowed(len(open))), Max: normal.Max}, nil))
			for range 50 {
				must(t, dial(t, w.addr).send("PING"))
			}
			w.awaitLog(t, "too many open files")

			// A probe falls into this window, and a loop that does not back off fills it.
			const window = 1500 * time.Millisecond
			before := cpuTime(t, w.PID())
			time.Sleep(window)
			if used := cpuTime(t, w.PID()) - before; used > window/5 {
				t.Errorf("weir used %s of CPU in %s of waiting", used, window)
			}
			if lines := strings.Count(w.Log(), "too many open files"); lines > 20 {
				t.Errorf("weir logged the shortage %d times", lines)
			}
			established.wantCapped(t, "capped:during")
			established.want(t, "XADD aged * f v", "$")

			must(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, &normal, nil))
			dial(t, w.addr).wantCapped(t, "capped:after")
			w.awaitMetric(t, 1, "weir_xadd_total", "rule", "aged", "action", "added")
		})
	}
}
