package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

const errFull = `OOM command not allowed when used memory > 'maxmemory'. weir: the stream is at the hard_maxlen of rule "pay"`

func refusingRule(ceiling int) string {
	return rule("pay", fmt.Sprintf("maxlen = %d\nprotect_unacked = true\nhard_maxlen = %d\non_full = \"refuse\"", ceiling/4+1, ceiling))
}

const sweptElsewhere = "sweeper { enabled = false }\n"

// payments is what producers were told: the entry for each ID, and which were refused.
type payments struct {
	mu       sync.Mutex
	accepted map[string]string
	refused  atomic.Int64
}

// produce writes singly, in pipelines or in transactions, by its number, until ctx ends.
func (p *payments) produce(ctx context.Context, client *redis.Client, number int) error {
	for n := 0; ctx.Err() == nil; pause(ctx) {
		pipe := client.Pipeline()
		if number%5 == 0 {
			pipe = client.TxPipeline()
		}
		sent := map[string]*redis.StringCmd{}
		for range 1 + number%3 {
			n++
			entry := fmt.Sprint(number, "/", n)
			sent[entry] = pipe.XAdd(context.WithoutCancel(ctx), &redis.XAddArgs{Stream: "pay", Values: []string{"entry", entry}})
		}
		_, _ = pipe.Exec(context.WithoutCancel(ctx)) // each command has its own error
		for entry, command := range sent {
			switch id, err := command.Result(); {
			case err == nil:
				p.mu.Lock()
				p.accepted[id] = entry
				p.mu.Unlock()
			case err.Error() == errFull || redis.IsExecAbortError(err):
				p.refused.Add(1)
			default:
				return err
			}
		}
	}
	return nil
}

func TestRefusingStreamLosesNothing(t *testing.T) {
	t.Parallel()
	const producers, ceiling, outages = 50, 400, 3
	server := redistest.Start(t)
	direct := server.Client(t)
	must(t, direct.XGroupCreateMkStream(t.Context(), "pay", "billing", "0").Err())
	w := startWeir(t, setup{upstream: address(server.Addr), rest: refusingRule(ceiling) + "sweeper {}"})
	client := redis.NewClient(&redis.Options{Addr: w.addr, PoolSize: producers + 1, ReadTimeout: patience})
	defer client.Close()

	p := &payments{accepted: map[string]string{}}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for number := range producers {
		running.Go(func() {
			if err := p.produce(ctx, client, number); err != nil {
				t.Errorf("producer %d: %v", number, err)
			}
		})
	}

	delivered := map[string]string{}
	consume := func() (more bool) {
		streams, err := client.XReadGroup(t.Context(), &redis.XReadGroupArgs{Group: "billing", Consumer: "one", Streams: []string{"pay", ">"}, Block: -1}).Result()
		if errors.Is(err, redis.Nil) {
			return false
		}
		must(t, err)
		var ids []string
		for _, m := range streams[0].Messages {
			if delivered[m.ID] != "" {
				t.Fatalf("%s was delivered twice", m.ID)
			}
			delivered[m.ID], ids = fmt.Sprint(m.Values["entry"]), append(ids, m.ID)
		}
		must(t, client.XAck(t.Context(), "pay", "billing", ids...).Err())
		return true
	}
	for range outages {
		before := p.refused.Load()
		redistest.Eventually(t, "the stream to refuse writes", func() bool { return p.refused.Load() > before+producers })
		if length := direct.XLen(t.Context(), "pay").Val(); length > ceiling+ceiling/100 {
			t.Errorf("the stream has %d entries", length)
		}
		goal := len(delivered) + ceiling + 1 // more than the stream held
		redistest.Eventually(t, "writes to resume", func() bool {
			consume()
			return len(delivered) >= goal
		})
	}
	stop()
	running.Wait()
	consume()
	if !maps.Equal(delivered, p.accepted) {
		t.Errorf("%d entries got an ID, and %d were delivered; they are not the same", len(p.accepted), len(delivered))
	}
	if status := w.status(t); !strings.Contains(status, "with pay at its hard_maxlen") || strings.Contains(status, "out of memory") {
		t.Errorf("the status is %s", status)
	}
}

func TestGoRedisAtAFullStream(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	w := startWeir(t, setup{upstream: address(server.Addr), rest: refusingRule(2) + sweptElsewhere})
	ctx, client := t.Context(), redis.NewClient(&redis.Options{Addr: w.addr, PoolSize: 1, PipelinePoolSize: -1, ReadTimeout: time.Minute})
	defer client.Close()
	add := func(c redis.Cmdable, key string) *redis.StringCmd {
		return c.XAdd(ctx, &redis.XAddArgs{Stream: key, Values: []string{"f", "v"}})
	}
	connection := client.ClientID(ctx).Val()
	must(t, errors.Join(add(client, "pay").Err(), add(client, "pay").Err()))

	if err := add(client, "pay").Err(); !redis.IsOOMError(err) || err.Error() != errFull {
		t.Errorf("XADD: %v", err)
	}
	pipe := client.Pipeline()
	before, refused, after := add(pipe, "other"), add(pipe, "pay"), add(pipe, "other")
	if _, err := pipe.Exec(ctx); !redis.IsOOMError(err) || !redis.IsOOMError(refused.Err()) || before.Err() != nil || after.Err() != nil {
		t.Errorf("a pipeline: %v; %v, %v, %v", err, before, refused, after)
	}
	pipe = client.TxPipeline()
	before, refused = add(pipe, "other"), add(pipe, "pay")
	if _, err := pipe.Exec(ctx); !redis.IsExecAbortError(err) || !redis.IsOOMError(refused.Err()) || before.Err() == nil {
		t.Errorf("a transaction: %v; %v, %v", err, before, refused)
	}

	if now := client.ClientID(ctx).Val(); now != connection {
		t.Errorf("connection %d has become %d", connection, now)
	}
	w.awaitMetric(t, 3, "weir_xadd_total", "action", "refused")
	dial(t, server.Addr).want(t, "XLEN other", integer(2))
}

func TestFullStreamMovesWithItsSlot(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2)
	w := startClusterWeir(t, c, "127.0.0.1", 2, refusingRule(2)+sweptElsewhere)
	const add = "XADD pay * f v"
	from, to := c.Nodes[0], c.Nodes[1]
	if strings.HasPrefix(once(from.Addr, "XLEN pay"), "-MOVED") {
		from, to = to, from
	}
	source, target := dial(t, loopback(w.port(c, from))), dial(t, loopback(w.port(c, to)))
	source.want(t, add, "$")
	source.want(t, add, "$")
	source.want(t, add, "-"+errFull)
	target.want(t, add, "-MOVED")

	c.MoveSlot(t, int(from.Client(t).ClusterKeySlot(t.Context(), "pay").Val()), from, to, func() {
		source.want(t, add, "-ASK")
		target.want(t, "ASKING", "+OK")
		target.want(t, add, "-"+errFull)
		target.want(t, add, "-MOVED")
		target.want(t, "MULTI", "+OK")
		target.want(t, add, "-MOVED")
		target.want(t, "EXEC", "-EXECABORT")
	})
	source.want(t, add, "-MOVED")
	target.want(t, add, "-"+errFull)
	dial(t, to.Addr).want(t, "XLEN pay", integer(2))
}

func TestFullStreamStaysFullOnANewPrimary(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	redistest.StartReplica(t, primary)
	sentinels := redistest.StartSentinels(t, 1, primary)
	w := startWeir(t, setup{upstream: sentinelBlock(sentinels), rest: refusingRule(2) + sweptElsewhere})
	producer := dial(t, w.addr)
	producer.want(t, "XADD pay * f v", "$")
	producer.want(t, "XADD pay * f v", "$")
	producer.want(t, "WAIT 1 0", integer(1))

	sentinels.Failover(t)
	producer.wantClosed(t)
	dial(t, w.addr).want(t, "XADD pay * f v", "-"+errFull)
}

func TestRefusingRuleNeedsXLen(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := dial(t, server.Addr)
	admin.want(t, "ACL SETUSER weir on >p ~other* +time +command +xlen", "+OK")
	w := startWeir(t, setup{upstream: address(server.Addr) + "username = \"weir\"\npassword = \"p\"", rest: refusingRule(2) + sweptElsewhere})
	w.awaitLog(t, "rule suspended", "~pay*")
	w.awaitMetric(t, 0, "weir_rule_active")

	w.rest = refusingRule(3) + sweptElsewhere
	if err := w.reload(t); err == nil || !strings.Contains(err.Error(), "~pay*") {
		t.Errorf("the reload gave %v", err)
	}
	admin.want(t, "ACL SETUSER weir ~pay*", "+OK")
	w.awaitMetric(t, 1, "weir_rule_active")
}
