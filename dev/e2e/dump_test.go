package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

// Each stream's first node holds entries below the rule's floor, and then a deleted one above it.
// An exact MINID would leave that node with no entry.
func TestRedisRestartsAfterExactRules(t *testing.T) {
	server := redistest.Start(t)
	direct, ctx := server.Client(t), t.Context()
	old, young := time.Now().Add(-2*time.Hour).UnixMilli(), time.Now().Add(-time.Minute).UnixMilli()
	settings := map[string]string{
		"aged":  `max_age = "1h"` + "\nexact = true",
		"fixed": fmt.Sprintf("minid = \"%d\"\nexact = true", young),
	}
	if server.Has(t, "xdelex") {
		settings["acked"] = `max_age = "1h"` + "\n" + `references = "acked"`
		settings["delref"] = `max_age = "1h"` + "\n" + `references = "delref"`
	}
	var policy strings.Builder
	for key, text := range settings {
		policy.WriteString(rule(key, text))
		for i := range int64(99) {
			must(t, direct.Do(ctx, "XADD", key, old+i, "f", "v").Err())
		}
		must(t, direct.Do(ctx, "XADD", key, young, "f", "v").Err())
		must(t, direct.Do(ctx, "XDEL", key, young).Err())
	}
	w := startWeir(t, setup{upstream: address(server.Addr), rest: policy.String()})
	producer := redis.NewClient(&redis.Options{Addr: w.addr})
	defer producer.Close()
	wantAfterRestart := func(length int64) {
		t.Helper()
		must(t, direct.Save(ctx).Err())
		must(t, server.Restart())
		for key := range settings {
			if got := server.Client(t).XLen(ctx, key).Val(); got != length {
				t.Errorf("%s has %d entries, want %d", key, got, length)
			}
		}
	}

	for key := range settings {
		must(t, producer.Do(ctx, "XADD", key, "*", "f", "v").Err())
	}
	if server.TakesExactMinID(t) {
		wantAfterRestart(1)
	} else {
		wantAfterRestart(100)
		w.awaitLog(t, "rule not applied exactly", "rule=aged", "add sweeper {}")
	}
	if settings["acked"] != "" {
		w.awaitLog(t, "rule suspended", "rule=acked", "add sweeper {}")
	}

	w.command(t, "sweep")
	wantAfterRestart(1)
}

func TestRuleWithNoBoundLeavesTheProducers(t *testing.T) {
	server := redistest.Start(t)
	w := startWeir(t, setup{upstream: address(server.Addr), rest: "sweeper {}\n" + rule("idle", `expire_idle = "1d"`)})
	producer := redis.NewClient(&redis.Options{Addr: w.addr})
	defer producer.Close()
	pipe := producer.Pipeline()
	for range 5000 {
		pipe.Do(t.Context(), "XADD", "idle", "MAXLEN", 10, "*", "f", "v")
	}
	_, err := pipe.Exec(t.Context())
	must(t, err)
	if got := producer.XLen(t.Context(), "idle").Val(); got != 10 {
		t.Errorf("the stream has %d entries, want 10", got)
	}
	w.awaitMetric(t, 5000, "weir_xadd_total", "action", "kept")
}
