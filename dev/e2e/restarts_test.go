package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"weir/internal/redistest"
)

// A jobLog is what the clients know of each job, by its name.
type jobLog struct {
	mu                     sync.Mutex
	acknowledged, received map[string]int
}

func (l *jobLog) note(in map[string]int, job string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	in[job]++
}

func (l *jobLog) sizes() (acknowledged, received int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acknowledged), len(l.received)
}

// reconnecting calls step until ctx ends, with a new connection whenever it has returned false.
func reconnecting(ctx context.Context, t *testing.T, addr string, step func(*conn) bool) {
	for ctx.Err() == nil {
		c, err := tryDial(addr)
		if err != nil {
			t.Errorf("a connection was refused: %v", err)
			return
		}
		stop := context.AfterFunc(ctx, func() { c.Close() })
		for step(c) {
		}
		stop()
		c.Close()
	}
}

var deliveredJob = regexp.MustCompile(`(\d+-\d+)\r\n\*2\r\n\$3\r\njob\r\n\$\d+\r\n(\S+)`)

// No client here sends a job twice or claims one, so a reply that a restart loses shows in the end.
func TestTenRestartsUnderLoad(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	direct := dial(t, redis.Addr)
	direct.want(t, "XGROUP CREATE jobs g $ MKSTREAM", "+OK")
	direct.want(t, "XGROUP CREATE jobs:rare g $ MKSTREAM", "+OK")
	s := setup{listen: "reuse_port = true", upstream: address(redis.Addr), rest: "sweeper {}\ndrain_timeout = \"1m\"\n" + rule("jobs", "maxlen = 1000000")}.withDefaults(t)
	hcl := strings.Replace(s.hcl(), "admin {\n", "admin {\nreuse_port = true\n", 1)
	running := redistest.StartWeir(t, hcl)

	log := jobLog{acknowledged: map[string]int{}, received: map[string]int{}}
	var jobs atomic.Int64
	var stopProducing atomic.Bool
	add := func(c *conn) bool {
		time.Sleep(2 * time.Millisecond) // a pace that leaves the consumers blocked most of the time
		job := fmt.Sprint(jobs.Add(1))
		reply, err := c.try("XADD jobs * job " + job)
		if bulk(reply) != "" {
			log.note(log.acknowledged, job)
		} else if err == nil {
			t.Errorf("XADD got %q", reply)
		}
		return err == nil
	}
	ctx, stop := context.WithCancel(t.Context())
	var producers, consumers sync.WaitGroup
	defer consumers.Wait()
	defer stop()
	defer producers.Wait()
	defer stopProducing.Store(true)
	for i := range 8 {
		producers.Go(func() {
			own, done := context.WithCancel(ctx)
			defer done()
			reconnecting(own, t, s.addr, func(c *conn) bool {
				if stopProducing.Load() {
					done()
					return false
				}
				answered := add(c)
				if short := i < 2; short && !answered {
					t.Error("a client that came for one XADD got no reply")
				}
				return answered && i >= 2
			})
		})
	}
	for i := range 24 {
		read := fmt.Sprintf("XREADGROUP GROUP g c%d COUNT 1 %s BLOCK 0 STREAMS %s >", i, []string{"", "NOACK"}[i%2], []string{"jobs", "jobs", "jobs:rare"}[i%3])
		consumers.Go(func() {
			reconnecting(ctx, t, s.addr, func(c *conn) bool {
				reply, err := c.try(read)
				if err != nil {
					return false
				}
				entry := deliveredJob.FindStringSubmatch(reply)
				if entry == nil {
					t.Errorf("XREADGROUP got %q", reply)
					return false
				}
				log.note(log.received, entry[2])
				_, err = c.try("XACK jobs g " + entry[1])
				return err == nil
			})
		})
	}

	for range 10 {
		before, _ := log.sizes()
		redistest.Eventually(t, "traffic", func() bool { now, _ := log.sizes(); return now > before+100 })
		next := redistest.StartWeir(t, hcl)
		must(t, running.Signal(syscall.SIGTERM))
		must(t, running.Wait()) // long before drain_timeout
		running = next
	}
	stopProducing.Store(true)
	producers.Wait()

	acknowledged, _ := log.sizes()
	direct.want(t, "XLEN jobs", integer(acknowledged)) // what got no reply has not run
	redistest.Eventually(t, "every job to be received", func() bool { _, received := log.sizes(); return received >= acknowledged })
	stop()
	consumers.Wait()
	for job := range log.acknowledged {
		if n := log.received[job]; n != 1 {
			t.Errorf("job %s was received %d times", job, n)
		}
	}
	t.Logf("%d jobs were acknowledged, and %d met a closed connection", acknowledged, int(jobs.Load())-acknowledged)
}
