// Package daemon is `weir run`: it wires the proxy, the sweeper and the admin port
// to one upstream, and owns their start, reload and drain.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"weir/config"
	"weir/internal/admin"
	"weir/internal/archive"
	"weir/internal/bind"
	"weir/internal/metrics"
	"weir/internal/sweep"
	"weir/internal/upstream"
	"weir/proxy"
	"weir/rules"
)

// Options is what Run needs.
type Options struct {
	Config  *config.Config
	Path    string // of the file that Config came from, for reloads
	Version string
	Log     *slog.Logger

	Reload <-chan os.Signal
	Stop   <-chan os.Signal // the first drains, and the second gives up on that
}

type daemon struct {
	Options
	current    atomic.Pointer[config.Config] // Options.Config until the first reload
	rulesSince atomic.Pointer[time.Time]     // when the rules last changed
	metrics    *metrics.Metrics
	systemd    notifier
	inherited  *bind.Inherited

	upstream *upstream.Upstream
	proxy    *proxy.Server
	sweeper  *sweep.Sweeper   // nil if this weir does not sweep
	archive  *archive.Archive // nil without an archive block
	admin    *admin.Server    // nil without an admin block

	reloads  chan reloadRequest
	started  atomic.Bool
	draining <-chan struct{}
}

// Run serves until it is told to stop. It returns an error if it cannot start, or if the drain
// is interrupted; in that case it leaves goroutines behind, and the process should exit.
func Run(opts Options) error {
	serving, stopServing := context.WithCancel(context.Background())
	defer stopServing()
	d := &daemon{
		Options:  opts,
		metrics:  metrics.New(),
		systemd:  notifier{log: opts.Log},
		reloads:  make(chan reloadRequest),
		draining: serving.Done(),
	}
	d.Log.Info("starting", "version", d.Version, "config", d.Path, "rules", len(d.Config.Rules.Rules()), "hash", d.Config.Rules.Hash())
	d.adopt(d.Config)

	var err error
	if d.inherited, err = inheritSockets(d.Config); err != nil {
		return err
	}
	defer d.inherited.Close()
	if c := d.Config.Archive; c != nil {
		if d.archive, err = archive.Open(c); err != nil {
			return err
		}
	}

	var stopUpstream func()
	d.upstream, stopUpstream = OpenUpstream(d.current.Load, d.Log)
	if s := d.Config.Sweeper; s != nil && s.Enabled {
		d.sweeper = sweep.New(sweep.Options{Upstream: d.upstream, Metrics: d.metrics, Log: d.Log, Journal: s.Journal, Archive: d.archive, CommandsPerSecond: s.CommandsPerSecond})
		defer d.sweeper.Close() // the journal logs its own failures
	}
	if err := d.listen(); err != nil {
		stopUpstream()
		return err
	}
	var jobs sync.WaitGroup
	jobs.Go(func() { d.supervise(serving) })
	if d.sweeper != nil {
		jobs.Go(func() { d.sweeper.Run(serving, d.Config.Sweeper.Interval, d.rules) })
	}

	signal := <-d.Stop
	stopServing()
	d.systemd.stopping()
	timeout := d.current.Load().DrainTimeout
	d.Log.Info("draining", "signal", signal.String(), "timeout", timeout.String())

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		d.drain(timeout)
		stopUpstream() // which also fails whatever the jobs are still asking of Redis
		jobs.Wait()
	}()
	select {
	case <-stopped:
		d.Log.Info("stopped")
		return nil
	case <-d.Stop:
		return errors.New("a second signal cut the drain short")
	}
}

func (d *daemon) rules() *rules.Set { return d.current.Load().Rules }

func (d *daemon) ready() bool {
	select {
	case <-d.draining:
		return false
	default:
		return d.started.Load()
	}
}

// listen binds the admin port first, so that no client is accepted by a weir that then fails to start.
func (d *daemon) listen() (err error) {
	if d.Config.Admin != nil {
		if d.admin, err = admin.Listen(d.adminOptions()); err != nil {
			return err
		}
		d.Log.Info("admin listening", "address", d.admin.Addr().String())
	}
	if d.proxy, err = proxy.Listen(d.proxyOptions()); err != nil {
		d.releaseAdmin()
		d.closeAdmin()
		return err
	}
	for _, address := range d.proxy.Addrs() {
		d.Log.Info("listening", "address", address.String())
	}
	return nil
}

func (d *daemon) proxyOptions() proxy.Options {
	opts := proxy.Options{Upstream: d.upstream, Metrics: d.metrics, Log: d.Log, Rules: d.Config.Rules, Lanes: d.Config.Upstream.Lanes, Inherited: d.inherited}
	for i, l := range d.Config.Listeners {
		opts.Listeners = append(opts.Listeners, proxy.Listener{
			Address:    l.Address,
			ReusePort:  l.ReusePort,
			Allow:      l.Allow,
			MaxClients: l.MaxClients,
			TLS:        unlessPlain(func() *tls.Config { return d.current.Load().Listeners[i].TLS }),
		})
	}
	if c := d.Config.Upstream.Cluster; c != nil {
		opts.Cluster = &proxy.Cluster{AdvertiseHost: c.AdvertiseHost, FirstPort: c.FirstPort, LastPort: c.LastPort}
	}
	if d.sweeper != nil {
		opts.Traffic = &d.sweeper.Traffic
	}
	return opts
}

func (d *daemon) adminOptions() admin.Options {
	a := d.Config.Admin
	opts := admin.Options{
		Address:    a.Address,
		ReusePort:  a.ReusePort,
		Inherited:  d.inherited,
		Username:   a.Username,
		Password:   a.Password,
		TLS:        unlessPlain(func() *tls.Config { return d.current.Load().Admin.TLS }),
		Version:    d.Version,
		Metrics:    d.metrics,
		Upstream:   d.upstream,
		Log:        d.Log,
		Rules:      d.rules,
		RulesSince: func() time.Time { return *d.rulesSince.Load() },
		Suspended:  d.suspended,
		Ready:      d.ready,
	}
	if a.AllowReload {
		opts.Reload = d.requestReload
	}
	if c := d.Config.Upstream.Cluster; c != nil {
		opts.NodePorts = c.LastPort - c.FirstPort + 1
	}
	if d.sweeper != nil {
		opts.LastSweep, opts.SweepInterval = d.sweeper.Last, d.Config.Sweeper.Interval
		opts.Backlogs, opts.Budgets, opts.JournalError = d.sweeper.Backlogs, d.sweeper.Budgets, d.sweeper.JournalError
		opts.ArchiveError, opts.CommandsPerSecond = d.archive.Err, d.Config.Sweeper.CommandsPerSecond
	}
	return opts
}

// supervise announces readiness, and from then on is the one goroutine that
// applies reloads and that reports on the upstream and the rules.
func (d *daemon) supervise(ctx context.Context) {
	select {
	case <-d.upstream.Probed():
	case <-ctx.Done():
		return
	}
	health := healthReport{metrics: d.metrics, log: d.Log}
	report := func() {
		health.update(d.upstream, d.rules(), d.suspended())
		health.noteGaps(Gaps(d.upstream, d.current.Load()))
	}
	report()
	d.proxy.OpenNodePorts() // once this weir is ready, the one before may let go of them
	d.started.Store(true)
	d.Log.Info("ready")
	d.systemd.ready("Serving")

	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	proposals := make(chan proposal)
	go d.prepareReloads(ctx, proposals) // nothing waits for it, so that a slow reload cannot hold up a shutdown
	for {
		select {
		case <-ticker.C:
			report()
		case p := <-proposals:
			d.conclude(p)
			report()
			close(p.concluded)
		case <-ctx.Done():
			return
		}
	}
}

// drain lets go of every port at once, for the next weir to have.
// Open connections to the admin port are answered to the end.
func (d *daemon) drain(timeout time.Duration) {
	var releasing sync.WaitGroup
	releasing.Go(d.releaseAdmin)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := d.proxy.Shutdown(ctx); err != nil {
		d.Log.Warn("closed the clients that were still busy after drain_timeout")
	}
	releasing.Wait()
	d.closeAdmin()
}

func (d *daemon) releaseAdmin() {
	if d.admin != nil {
		d.admin.Release()
	}
}

func (d *daemon) closeAdmin() {
	const lastRequests = 250 * time.Millisecond
	if d.admin != nil {
		ctx, cancel := context.WithTimeout(context.Background(), lastRequests)
		defer cancel()
		_ = d.admin.Shutdown(ctx) // the port is closed either way
	}
}
