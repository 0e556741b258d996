package daemon

import (
	"log/slog"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"weir/config"
	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/rules"
)

func TestGaugesOfRedis(t *testing.T) {
	h := healthReport{metrics: metrics.New(), log: slog.New(slog.DiscardHandler)}
	look := func(address string) {
		cfg := &config.Config{Upstream: config.Upstream{Address: address}}
		u, stop := OpenUpstream(func() *config.Config { return cfg }, h.log)
		defer stop()
		<-u.Probed()
		h.update(u, rules.NewSet(nil), nil)
	}

	look(redistest.Start(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru").Addr)
	if up, ratio := testutil.ToFloat64(h.metrics.UpstreamUp), testutil.ToFloat64(h.metrics.MemoryRatio); up != 1 || ratio <= 0 || ratio > 0.5 {
		t.Errorf("up = %g and the memory ratio %g for an empty server", up, ratio)
	}
	if evicts := testutil.ToFloat64(h.metrics.Evicts); evicts != 1 {
		t.Errorf("evicts = %g under allkeys-lru", evicts)
	}
	look(redistest.Start(t).Disguise(t, "\nloading:0", "\nloading:1"))
	if up, ratios := testutil.ToFloat64(h.metrics.UpstreamUp), testutil.CollectAndCount(h.metrics.MemoryRatio); up != 0 || ratios != 0 {
		t.Errorf("up = %g, with %d memory ratios, for a server that is loading and has no maxmemory", up, ratios)
	}
}
