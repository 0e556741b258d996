package metrics

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
)

const maxCommands = 512

var durationBuckets = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 100 * time.Millisecond, 500 * time.Millisecond,
	2500 * time.Millisecond, 10 * time.Second,
}

// Commands counts and times commands by name. It is a collector of its own
// because a prometheus.Histogram cannot observe a whole pipeline in one step.
type Commands struct {
	mu              sync.Mutex // serializes changes to byName
	byName          atomic.Pointer[map[string]*Command]
	other           *Command
	total, duration *prometheus.Desc
}

// A Command is the counters of one command name.
type Command struct {
	untimed atomic.Uint64
	buckets [len(durationBuckets) + 1]atomic.Uint64
	micros  atomic.Uint64
}

func newCommands() *Commands {
	labels := []string{"command"}
	c := &Commands{
		other:    new(Command),
		total:    prometheus.NewDesc("weir_commands_total", "Commands forwarded, by lower-case name.", labels, nil),
		duration: prometheus.NewDesc("weir_command_duration_seconds", "Time from reading a command to reading its reply, a blocking command's wait included.", labels, nil),
	}
	c.byName.Store(&map[string]*Command{Other: c.other})
	return c
}

// Lookup returns the counters for a lower-case name, or nil if it has not been admitted.
func (c *Commands) Lookup(name []byte) *Command { return (*c.byName.Load())[string(name)] }

// Other returns the counters of the commands that have none of their own.
func (c *Commands) Other() *Command { return c.other }

// Admit gives a lower-case name counters of its own, if there is room. The name
// must be one that Redis knows: any other may be a mistyped password.
func (c *Commands) Admit(name string) *Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	current := *c.byName.Load()
	if command := current[name]; command != nil {
		return command
	}
	if len(current) > maxCommands || len(name) > maxLabelLen || !utf8.ValidString(name) {
		return c.other
	}
	next := maps.Clone(current)
	next[name] = new(Command)
	c.byName.Store(&next)
	return next[name]
}

// Observe counts n commands that each took d.
func (c *Command) Observe(n int, d time.Duration) {
	i := 0
	for i < len(durationBuckets) && d > durationBuckets[i] {
		i++
	}
	c.buckets[i].Add(uint64(n))
	c.micros.Add(uint64(n) * uint64(max(0, d.Round(time.Microsecond).Microseconds())))
}

// Count counts n commands whose replies were not seen.
func (c *Command) Count(n int) { c.untimed.Add(uint64(n)) }

// Describe implements [prometheus.Collector].
func (c *Commands) Describe(ch chan<- *prometheus.Desc) {
	ch <- c.total
	ch <- c.duration
}

// Collect implements [prometheus.Collector].
func (c *Commands) Collect(ch chan<- prometheus.Metric) {
	for name, command := range *c.byName.Load() {
		var timed uint64
		cumulative := make(map[float64]uint64, len(durationBuckets))
		for i, bound := range durationBuckets {
			timed += command.buckets[i].Load()
			cumulative[bound.Seconds()] = timed
		}
		timed += command.buckets[len(durationBuckets)].Load()
		ch <- prometheus.MustNewConstMetric(c.total, prometheus.CounterValue, float64(timed+command.untimed.Load()), name)
		ch <- prometheus.MustNewConstHistogram(c.duration, timed, float64(command.micros.Load())/1e6, cumulative, name)
	}
}
