package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"weir/internal/redistest"
)

const (
	producerCount = 16
	shortRounds   = 3
)

// A rig is two weirs that reach one durable Redis over a link that can fail.
type rig struct {
	t       *testing.T
	random  *rand.Rand
	server  *redistest.Server
	link    *toxiproxy.Proxy
	steady  *weir // runs from start to end, so that a leak adds up
	rolling *weir // is drained and replaced
	ledger  *ledger
}

func faultSetup(link string, ledgerLimit int) setup {
	return setup{
		upstream: address(link),
		rest: cappedRule + rule("ledger", fmt.Sprintf("maxlen = %d\nmax_age = \"1h\"", ledgerLimit)) +
			`sweeper { interval = "1s" }`,
	}
}

func newRig(t *testing.T, seed uint64) *rig {
	r := &rig{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	r.server = redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0")
	r.link = toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "link", freeAddr(t), r.server.Addr)
	must(t, r.link.Start())
	t.Cleanup(r.link.Stop)
	r.steady, r.rolling = startWeir(t, faultSetup(r.link.Listen, 10_000_000)), startWeir(t, faultSetup(r.link.Listen, 10_000_000))
	return r
}

// TestFaults checks that every acknowledged entry is in Redis exactly once and in its producer's order.
func TestFaults(t *testing.T) {
	t.Parallel()
	soak, err := time.ParseDuration(cmp.Or(os.Getenv("WEIR_SOAK"), "0"))
	must(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("WEIR_SEED"), "1"), 10, 64)
	must(t, err)

	r := newRig(t, seed)
	var usage []resources
	var acknowledged, disconnects int64
	for start := time.Now(); !t.Failed() && (len(usage) < shortRounds || time.Since(start) < soak); {
		r.round(len(usage))
		acknowledged += r.ledger.acknowledged.Load()
		disconnects += r.ledger.disconnects.Load()
		usage = append(usage, r.restingUsage())
	}
	t.Logf("seed %d: %d rounds of every fault, %d acknowledged entries, %d lost connections", seed, len(usage), acknowledged, disconnects)
	if soak > 0 && !t.Failed() {
		wantFlat(t, usage)
	}
}

// round runs every fault once, in random order, under load. Then it audits and starts afresh.
func (r *rig) round(number int) {
	t := r.t
	l := &ledger{stream: "ledger:" + strconv.Itoa(number)}
	r.ledger = l
	addrs := []string{r.steady.addr, r.rolling.addr}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for i := range producerCount {
		p := &producer{name: "p" + strconv.Itoa(i), random: rand.New(rand.NewPCG(r.random.Uint64(), 0))}
		l.producers = append(l.producers, p)
		running.Go(func() {
			if err := p.run(ctx, l, addrs); err != nil {
				t.Error(err)
			}
		})
	}

	faults := []func(){r.crashRedis, r.cutLink, r.cutRequests, r.cutReplies, r.delayLink, r.reloadRules, r.drainWeir}
	r.awaitProgress()
	for _, i := range r.random.Perm(len(faults)) {
		faults[i]()
		r.awaitProgress()
	}
	stop()
	running.Wait()

	direct := r.server.Client(t)
	defer direct.Close()
	l.audit(t, direct)
	if length, err := direct.XLen(t.Context(), "capped").Result(); length != limit {
		t.Errorf("the capped stream has %d entries, %v; want %d", length, err, limit)
	}

	// Keep the restarts of a long run quick.
	must(t, direct.Del(t.Context(), l.stream).Err())
	must(t, direct.BgRewriteAOF(t.Context()).Err())
	redistest.Eventually(t, "the AOF to be rewritten", func() bool {
		return strings.Contains(direct.Info(t.Context(), "persistence").Val(), "aof_rewrite_in_progress:0")
	})
}

func (r *rig) awaitProgress() {
	goal := r.ledger.acknowledged.Load() + 300 + r.random.Int64N(700)
	redistest.Eventually(r.t, "writes to succeed", func() bool { return r.ledger.acknowledged.Load() >= goal })
}

// disrupt runs fault, and waits until the producers have lost many connections to it.
func (r *rig) disrupt(fault func()) {
	goal := r.ledger.disconnects.Load() + producerCount
	fault()
	redistest.Eventually(r.t, "the producers to notice", func() bool { return r.ledger.disconnects.Load() >= goal })
}

func (r *rig) crashRedis() {
	r.disrupt(r.server.Kill)
	must(r.t, r.server.Restart())
}

func (r *rig) cutLink() {
	r.disrupt(r.link.Stop)
	must(r.t, r.link.Start())
}

func (r *rig) cutRequests() { r.cutInMidFrame("upstream") }

// cutReplies loses the answers to XADDs that ran, which is when a resend would duplicate.
func (r *rig) cutReplies() { r.cutInMidFrame("downstream") }

func (r *rig) cutInMidFrame(direction string) {
	r.disrupt(func() { r.addToxic("limit_data", direction, fmt.Sprintf(`{"bytes": %d}`, 100+r.random.IntN(900))) })
	r.link.Toxics.ResetToxics(r.t.Context())
}

func (r *rig) delayLink() {
	for _, direction := range []string{"upstream", "downstream"} {
		r.addToxic("latency", direction, `{"latency": 10, "jitter": 10}`)
	}
	r.awaitProgress()
	r.link.Toxics.ResetToxics(r.t.Context())
}

func (r *rig) addToxic(kind, direction, attributes string) {
	_, err := r.link.Toxics.AddToxicJson(strings.NewReader(
		fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": %s}`, kind, direction, attributes)))
	must(r.t, err)
}

func (r *rig) reloadRules() {
	r.steady.rest = faultSetup("", 10_000_000+r.random.IntN(1_000_000)).rest
	// A changed age rule is refused for the moment in which weir lacks Redis's clock.
	redistest.Eventually(r.t, "a reload to be accepted", func() bool { return r.steady.reload(r.t) == nil })
}

func (r *rig) drainWeir() {
	must(r.t, r.rolling.Signal(syscall.SIGTERM))
	must(r.t, r.rolling.Wait())
	r.rolling = startWeir(r.t, r.rolling.setup)
}

// resources are the values of gauges, in that order.
type resources [len(gauges)]float64

// Each gauge may grow by its slack between the start and the end of a soak.
var gauges = [...]struct {
	name, metric string
	unit, slack  float64
}{
	{"resident MiB", "process_resident_memory_bytes", 1 << 20, 8},
	{"heap goal MiB", "go_memstats_next_gc_bytes", 1 << 20, 4},
	{"goroutines", "go_goroutines", 1, 4},
	{"descriptors", "process_open_fds", 1, 4},
}

func (r *rig) restingUsage() (usage resources) {
	r.steady.awaitMetric(r.t, 0, "weir_client_connections")
	samples, err := redistest.Scrape(r.steady.admin)
	must(r.t, err)
	for i, gauge := range gauges {
		usage[i] = samples.Sum(gauge.metric) / gauge.unit
	}
	return usage
}

// wantFlat compares the medians of the second and the last quarter of the rounds. The first warms up.
func wantFlat(t *testing.T, usage []resources) {
	const quarters = 4
	if len(usage) < quarters {
		t.Fatalf("%d rounds are too few to show a trend; raise WEIR_SOAK", len(usage))
	}
	for i, gauge := range gauges {
		var medians [quarters]float64
		for q := range medians {
			var values []float64
			for _, u := range usage[q*len(usage)/quarters : (q+1)*len(usage)/quarters] {
				values = append(values, u[i])
			}
			slices.Sort(values)
			medians[q] = values[len(values)/2]
		}
		t.Logf("%-13s by quarter: %6.1f", gauge.name, medians)
		if early, late := medians[1], medians[quarters-1]; early == 0 || late > early+gauge.slack {
			t.Errorf("%s went from %.1f to %.1f; want it flat", gauge.name, early, late)
		}
	}
}
