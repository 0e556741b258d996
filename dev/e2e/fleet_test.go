package e2e

import (
	"fmt"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

func TestTwoWeirsNeedNoCoordination(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	shared := setup{
		upstream: address(server.Addr),
		rest:     cappedRule + rule("jobs", "maxlen = 10\nexact = true\nprotect_unacked = true\nhard_maxlen = 10000") + `sweeper { interval = "1s" }`,
	}
	weirs := []*weir{startWeir(t, shared), startWeir(t, shared)}
	direct := server.Client(t)
	must(t, direct.XGroupCreateMkStream(t.Context(), "jobs", "workers", "0").Err())

	const each, finished = 200, 250
	var producers sync.WaitGroup
	for _, w := range weirs {
		c := dial(t, w.addr)
		producers.Go(func() {
			for i := range 2 * each {
				command := fmt.Sprintf("XADD %s * f v", []string{"capped", "jobs"}[i%2])
				if reply, err := c.try(command); bulk(reply) == "" {
					t.Errorf("%s = %q, %v", command, reply, err)
					return
				}
			}
		})
	}
	producers.Wait()
	observer := dial(t, server.Addr)
	observer.want(t, "XLEN capped", integer(limit))

	// Both sweep. Between them they remove what was read, once, and nothing else.
	must(t, direct.XReadGroup(t.Context(), &redis.XReadGroupArgs{
		Group: "workers", Consumer: "one", Streams: []string{"jobs", ">"}, Count: finished, NoAck: true, Block: -1,
	}).Err())
	total := func(name string) float64 {
		return weirs[0].metric(t, name, "rule", "jobs") + weirs[1].metric(t, name, "rule", "jobs")
	}
	redistest.Eventually(t, "both sweepers to see the trimmed stream", func() bool {
		return total("weir_stream_entries") == 2*(2*each-finished) && total("weir_sweep_trimmed_entries_total") == finished
	})
	observer.want(t, "XLEN jobs", integer(2*each-finished))

	weirs[0].Close()
	dial(t, weirs[1].addr).wantCapped(t, "capped:alone")
}
