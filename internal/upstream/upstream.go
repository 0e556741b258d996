// Package upstream knows where Redis is and what it can do.
//
// It finds the servers (at a plain address, through Sentinel, or in a cluster), probes each
// about once a second for its clock, role and capabilities, and dials them for the proxy.
package upstream

import (
	"context"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Config says where Redis is. Exactly one of Address, Sentinel and Seeds is set.
type Config struct {
	Address            string             // host:port or unix:path
	Username, Password string             // for weir's own queries only
	TLS                func() *tls.Config // called per dial; nil for plain connections
	Sentinel           *Sentinel
	Seeds              []string // members of a cluster

	// Reread is asked for the login when a server rejects it. It may hang, and it may be nil.
	Reread func() (username, password string, err error)
}

// Sentinel names a primary and the Sentinels that watch it.
type Sentinel struct {
	Master             string
	Addresses          []string
	Username, Password string
	TLS                func() *tls.Config
	Reread             func() (username, password string, err error) // as in Config
}

// Topology is the way in which Redis is deployed.
type Topology uint8

// The topologies.
const (
	Standalone Topology = iota
	Sentineled
	Clustered
)

func (t Topology) String() string { return [...]string{"standalone", "sentinel", "cluster"}[t] }

// An Upstream is the set of servers behind weir. It is safe for concurrent use.
type Upstream struct {
	config Config // its logins are only the first
	log    *slog.Logger

	account         *account
	sentinelAccount *account // nil without Sentinels

	roster  atomic.Pointer[roster]
	changed broadcast
	problem atomic.Pointer[error] // why the last discovery failed

	rediscover *trigger
	watchers   sync.WaitGroup
	probed     chan struct{}
	stopped    chan struct{}
}

// A roster is the nodes at one moment. It never changes.
type roster struct {
	nodes     []*Node
	primaries []*Node
	names     map[hostPort]*Node // cluster members, under every name that they announce
}

// New returns an Upstream that does nothing until Run. It also directs go-redis's
// process-wide logger to log, at debug level.
func New(config Config, log *slog.Logger) *Upstream {
	redis.SetLogger(debugLogger{log})
	return newUpstream(config, log)
}

func newUpstream(config Config, log *slog.Logger) *Upstream {
	u := &Upstream{
		account:    newAccount(config.Username, config.Password, config.Reread, log),
		config:     config,
		log:        log,
		rediscover: newTrigger(),
		probed:     make(chan struct{}),
		stopped:    make(chan struct{}),
	}
	if s := config.Sentinel; s != nil {
		u.sentinelAccount = newAccount(s.Username, s.Password, s.Reread, log)
	}
	var nodes []*Node
	if u.Topology() != Clustered {
		nodes = []*Node{u.newNode(config.Address)}
	}
	u.roster.Store(&roster{nodes: nodes, primaries: nodes})
	return u
}

// Run discovers and probes until ctx ends, then closes weir's own connections. Call it once.
func (u *Upstream) Run(ctx context.Context) {
	defer close(u.stopped)
	discovered := sync.OnceFunc(func() { u.watchers.Go(u.awaitFirstProbes) })
	switch u.Topology() {
	case Standalone:
		u.watch(ctx, u.Nodes()[0].current.Load())
		discovered()
	case Sentineled:
		u.followSentinels(ctx, discovered)
	case Clustered:
		u.followCluster(ctx, discovered)
	}
	discovered()
	u.watchers.Wait()
}

func (u *Upstream) watch(ctx context.Context, s *server) {
	u.watchers.Go(func() { s.watch(ctx) })
}

func (u *Upstream) awaitFirstProbes() {
	for _, n := range u.Nodes() {
		<-n.current.Load().probed
	}
	close(u.probed)
}

// Probed is closed once the first discovery and the first probes have ended, well or not.
func (u *Upstream) Probed() <-chan struct{} { return u.probed }

// Topology returns the kind of deployment that was configured.
func (u *Upstream) Topology() Topology {
	switch {
	case u.config.Sentinel != nil:
		return Sentineled
	case len(u.config.Seeds) > 0:
		return Clustered
	default:
		return Standalone
	}
}

// Nodes returns every member of a cluster, in order of address.
// In the other topologies it returns one Node, always the same.
func (u *Upstream) Nodes() []*Node { return slices.Clone(u.roster.Load().nodes) }

// Primaries returns the nodes to sweep: a cluster's primaries that hold slots, or else the one Node.
func (u *Upstream) Primaries() []*Node { return slices.Clone(u.roster.Load().primaries) }

// Changed returns a channel that is closed at the next change of Nodes, or of whether one is Down.
// Take it before looking at them.
func (u *Upstream) Changed() <-chan struct{} { return u.changed.next() }

// Lookup returns the cluster member that announces this IP address or hostname, and this
// plain or TLS port, or nil. An empty host finds the member that alone has the port.
func (u *Upstream) Lookup(host string, port int) *Node {
	return u.roster.Load().names[hostPort{host, port}]
}

// Refresh reads the cluster's members again and waits for the result.
// Callers share one reading. Outside a cluster it does nothing.
func (u *Upstream) Refresh(ctx context.Context) {
	if u.Topology() != Clustered {
		return
	}
	select {
	case <-u.rediscover.request():
	case <-u.stopped:
	case <-ctx.Done():
	}
}

// Up reports whether every primary answered its last probe.
func (u *Upstream) Up() bool {
	primaries := u.roster.Load().primaries
	return len(primaries) > 0 && !slices.ContainsFunc(primaries, func(n *Node) bool { return !n.Status().Up })
}

// Usable reports whether every primary is up, has loaded its data, and is fit for weir to carry clients to.
func (u *Upstream) Usable() bool {
	return u.Up() && !slices.ContainsFunc(u.roster.Load().primaries, func(n *Node) bool {
		s := n.Status()
		return s.Error != "" || s.Loading
	})
}

// MemoryRatio returns the fullest primary's share of maxmemory, if any is known to have one.
func (u *Upstream) MemoryRatio() (fullest float64, limited bool) {
	for _, n := range u.roster.Load().primaries {
		if ratio, ok := n.Status().Memory.Ratio(); ok {
			fullest, limited = max(fullest, ratio), true
		}
	}
	return fullest, limited
}

// Eviction returns the most worrying of the primaries'.
func (u *Upstream) Eviction() (worst Eviction) {
	primaries := u.roster.Load().primaries
	if len(primaries) == 0 {
		return EvictionUnknown
	}
	for _, n := range primaries {
		worst = max(worst, n.Status().Memory.Eviction())
	}
	return worst
}

// DiscoveryError says why the Sentinels or the cluster could not be asked last time, or is nil.
// weir goes on using the nodes that it knows.
func (u *Upstream) DiscoveryError() error {
	if err := u.problem.Load(); err != nil {
		return *err
	}
	return nil
}

func (u *Upstream) noteDiscovery(err error) {
	was := u.DiscoveryError()
	u.problem.Store(&err)
	switch {
	case err != nil && was == nil:
		u.log.Error("cannot find out where Redis is", "error", err)
	case err == nil && was != nil:
		u.log.Info("discovery works again")
	}
}
