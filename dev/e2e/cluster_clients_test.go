package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"weir/internal/redistest"
)

// A clusterClient connects through seed, tells dialed of every address that it goes to,
// and returns a function that adds one entry to each key.
type clusterClient func(t *testing.T, seed string, dialed func(addr string)) (add func(keys []string) error)

func goRedisClient(t *testing.T, seed string, dialed func(string)) func([]string) error {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{seed}})
	// A Dialer of our own would change how go-redis recovers from a dead node.
	client.OnNewNode(func(node *redis.Client) { dialed(node.Options().Addr) })
	t.Cleanup(func() { client.Close() })
	return func(keys []string) error {
		for _, key := range keys {
			if err := client.XAdd(t.Context(), &redis.XAddArgs{Stream: key, Values: []string{"f", "v"}}).Err(); err != nil {
				return err
			}
		}
		return nil
	}
}

func rueidisClient(t *testing.T, seed string, dialed func(string)) func([]string) error {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{seed},
		DialCtxFn: func(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			dialed(addr)
			return dialer.DialContext(ctx, "tcp", addr)
		},
	})
	must(t, err)
	t.Cleanup(client.Close)
	return func(keys []string) error {
		for _, key := range keys {
			if err := client.Do(t.Context(), client.B().Xadd().Key(key).Id("*").FieldValue().FieldValue("f", "v").Build()).Error(); err != nil {
				return err
			}
		}
		return nil
	}
}

var (
	redirectLine = regexp.MustCompile(`Redirected to slot \[\d+\] located at (\S+)`)
	idLine       = regexp.MustCompile(`(?m)^\d+-\d+$`)
)

func redisCLI(t *testing.T, seed string, dialed func(string)) func([]string) error {
	cli, err := redistest.Tool("cli")
	must(t, err)
	host, port, _ := net.SplitHostPort(seed)
	return func(keys []string) error {
		cmd := exec.CommandContext(t.Context(), cli, "-c", "-h", host, "-p", port)
		cmd.Stdin = strings.NewReader("XADD " + strings.Join(keys, " * f v\nXADD ") + " * f v\n")
		out, err := cmd.CombinedOutput()
		for _, match := range redirectLine.FindAllSubmatch(out, -1) {
			dialed(string(match[1]))
		}
		if err == nil && len(idLine.FindAll(out, -1)) != len(keys) {
			return fmt.Errorf("redis-cli printed %q", out)
		}
		return err
	}
}

// A clusterWriter keeps one client writing to its own streams, on both primaries.
type clusterWriter struct {
	name   string
	keys   []string
	rounds atomic.Int64 // in which every XADD succeeded
	failed atomic.Pointer[error]
	dialed sync.Map
}

func (cw *clusterWriter) run(ctx context.Context, add func([]string) error) {
	for ctx.Err() == nil {
		if err := add(cw.keys); err != nil {
			cw.failed.Store(&err)
		} else {
			cw.rounds.Add(1)
		}
		pause(ctx)
	}
}

func TestClusterClientsWriteThroughReshardingAndFailover(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2)
	first, second := c.Nodes[0], c.Nodes[1]
	replica := c.AddReplica(t, second)
	w := startClusterWeir(t, c, "localhost", 3, "")
	replicaPort := w.port(c, replica)

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var writers []*clusterWriter
	for name, connect := range map[string]clusterClient{"go-redis": goRedisClient, "rueidis": rueidisClient, "redis-cli": redisCLI} {
		cw := &clusterWriter{name: name, keys: []string{keyOnFirst + name, keyOnSecond + name, otherKeyOnFirst + name}}
		add := connect(t, w.addr, func(addr string) { cw.dialed.Store(addr, true) })
		running.Go(func() { cw.run(ctx, add) })
		writers = append(writers, cw)
	}
	awaitWrites := func(stage string) {
		for _, cw := range writers {
			goal := cw.rounds.Load() + 2*limit
			redistest.Eventually(t, cw.name+" to write "+stage, func() bool { return cw.rounds.Load() >= goal })
		}
	}

	awaitWrites("at first")
	c.MoveSlot(t, slotOnFirst, first, second, func() { awaitWrites("while a slot moves") })
	awaitWrites("after the slot has moved")
	for _, cw := range writers {
		if err := cw.failed.Load(); err != nil {
			t.Errorf("%s failed during the resharding: %v", cw.name, *err)
		}
	}
	c.Failover(t, replica)
	awaitWrites("after a planned failover")
	redistest.Eventually(t, "the old primary to follow the new", func() bool {
		return strings.Contains(once(second.Addr, "INFO replication"), "master_link_status:up")
	})
	replica.Kill()
	dial(t, second.Addr).want(t, "CLUSTER FAILOVER TAKEOVER", "+OK")
	crashed := time.Now()
	awaitWrites("after a crash")
	t.Logf("all clients were writing again %s after the crash", time.Since(crashed).Round(time.Millisecond))
	must(t, replica.Restart())
	redistest.Eventually(t, "the node to be back on its port", func() bool { return w.port(c, replica) == replicaPort })
	stop()
	running.Wait()

	for _, cw := range writers {
		for i, home := range []*redistest.Server{second, second, first} {
			dial(t, home.Addr).want(t, "XLEN "+cw.keys[i], integer(limit))
		}
		advertised := 0
		for addr := range cw.dialed.Range {
			host, portText, _ := net.SplitHostPort(addr.(string))
			if port, _ := strconv.Atoi(portText); addr != w.addr && (port < w.firstPort || port >= w.firstPort+w.size) {
				t.Errorf("%s dialled %s, which is not weir", cw.name, addr)
			}
			if host == w.host {
				advertised++
			}
		}
		if advertised < 2 {
			t.Errorf("%s followed %d of weir's addresses, want those of both sides of the failover", cw.name, advertised)
		}
	}
}
