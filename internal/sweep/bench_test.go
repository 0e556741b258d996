package sweep

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"weir/internal/redistest"
)

func startBenchmark(b *testing.B) *fixture {
	server := redistest.Start(b, "--slowlog-log-slower-than", "20", "--slowlog-max-len", "1000000")
	return &fixture{TB: b, server: server, redis: server.Client(b)}
}

// runWeirSweep runs the real program at the default budget, with one rule for all keys.
// It reports the time, the process's peak memory, and Redis's slowest command.
func runWeirSweep(b *testing.B, f *fixture, limits string) {
	config := filepath.Join(b.TempDir(), "proxy.hcl")
	hcl := fmt.Sprintf("upstream {\naddress = %q\n}\nrule \"all\" {\nmatch = \"s*\"\n%s\n}\n", f.server.Addr, limits)
	f.must(os.WriteFile(config, []byte(hcl), 0o600))
	weir := exec.Command(redistest.WeirBinary(b), "sweep", "--config", config)
	f.do("SLOWLOG RESET")

	b.StartTimer()
	started := time.Now()
	out, err := weir.CombinedOutput()
	b.StopTimer()
	if err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	b.ReportMetric(time.Since(started).Seconds(), "s/sweep")

	peak := float64(weir.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	b.ReportMetric(peak/1e6, "peak-MB")

	const longest = `
		local micros = 0
		for _, entry in ipairs(redis.call('SLOWLOG', 'GET', 1000000)) do micros = math.max(micros, entry[3]) end
		return micros`
	micros, err := f.redis.Eval(b.Context(), longest, nil).Int64()
	f.must(err)
	b.ReportMetric(float64(micros)/1000, "longest-hold-ms")
}

// Every stream has a consumer group, and needs a trim.
func BenchmarkStreams(b *testing.B) {
	const fill = `
		for i = ARGV[1], ARGV[1] + 999 do
			for _ = 1, 3 do redis.call('XADD', 's' .. i, '*', 'f', 'v') end
			redis.call('XGROUP', 'CREATE', 's' .. i, 'g', '$')
		end
		return 0`
	for _, streams := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(streams), func(b *testing.B) {
			b.StopTimer()
			for range b.N {
				f := startBenchmark(b)
				for from := 0; from < streams; from += 1000 {
					f.must(f.redis.Eval(b.Context(), fill, nil, from).Err())
				}
				runWeirSweep(b, f, "maxlen = 1\nexact = true")
				for i := 0; i < streams; i += 997 {
					equal(b, "length", f.length(fmt.Sprint("s", i)), 1)
				}
			}
		})
	}
}

// The backlog has 5,000,000 old entries, and a group that has read all but 1,000 of them.
func BenchmarkBacklog(b *testing.B) {
	const entries, chunk, unread = 5_000_000, 100_000, 1000
	f, base := startBenchmark(b), ago(2*day)
	for from := int64(0); from < entries; from += chunk {
		f.fill("original", base+from, chunk, 16)
	}
	f.do("XGROUP CREATE original g %d-0", base+entries-unread-1)

	for _, c := range []struct {
		name, limits string
		least, most  int64
	}{
		{"maxlen", "maxlen = 333\nexact = true", 333, 333},
		{"max_age", `max_age = "1d"`, 0, 0},
		{"protect_unacked", "maxlen = 1\nprotect_unacked = true", unread, unread},
		{"max_bytes", `max_bytes = "1MB"`, 20_000, 40_000},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.StopTimer()
			for range b.N {
				f := &fixture{TB: b, server: f.server, redis: f.redis}
				f.do("COPY original s REPLACE")
				runWeirSweep(b, f, c.limits)
				within(b, "length", f.length("s"), c.least, c.most)
			}
		})
	}
}
