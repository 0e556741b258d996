// Package proxy carries clients' connections to Redis, giving each XADD its
// rule's trim clause and watching the replies for signs of lost entries.
//
// Each client has a session with an upstream connection of its own. A forwarder
// sends its requests and adds them to a pairing.Tracker; a relay passes the replies
// back, and acts on what pairing finds in them. Stream commands with small replies may
// take a lane instead, which is an upstream connection shared between clients.
//
// So a client has two goroutines, its forwarder and its relay, and a third only while lane replies
// wait in its replyWriter. Each listener has an accept loop. One goroutine looks for clients that
// have left while Redis is silent, and one runs a drain.
//
// Clients' traffic never goes through go-redis, since a reply that is decoded and encoded
// again does not have the same bytes. That library makes only weir's own queries.
package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/bind"
	"weir/internal/ceiling"
	"weir/internal/metrics"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/proxy/internal/lane"
	"weir/proxy/internal/sock"
	"weir/rules"
)

// A Server is a running proxy.
type Server struct {
	upstream  *upstream.Upstream
	metrics   *metrics.Metrics
	log       *slog.Logger
	traffic   *traffic.Table // may be nil
	policy    atomic.Pointer[policy]
	lanes     *lane.Pool    // nil if lanes are off
	ports     *clusterPorts // nil unless the upstream is a cluster
	listeners []*listener
	inherited *bind.Inherited
	accepting sync.WaitGroup // the accept loops
	yielder   *sock.Yielder
	claims    *claimReporter
	lengths   *ceiling.Table

	dialLog    rate.Sometimes
	rejections chan struct{} // holds a token for each client that is being told why it is not let in

	ctx        context.Context // ends when every connection must close
	cancel     context.CancelFunc
	background sync.WaitGroup

	mu       sync.Mutex
	sessions map[*session]struct{}

	draining atomic.Bool
	serving  sync.WaitGroup // the sessions
}

// Listen binds the listeners and serves them until [Server.Shutdown]. Clients
// wait until the first probe of Redis has ended. It returns an error for options
// that it cannot use.
func Listen(o Options) (*Server, error) {
	if err := o.check(); err != nil {
		return nil, fmt.Errorf("proxy options: %w", err)
	}
	s := &Server{
		upstream:   o.Upstream,
		metrics:    o.Metrics,
		log:        o.Log,
		traffic:    o.Traffic,
		inherited:  o.Inherited,
		dialLog:    rate.Sometimes{Interval: 10 * time.Second},
		rejections: make(chan struct{}, maxRejections),
		sessions:   make(map[*session]struct{}),
	}
	s.SetRules(o.Rules)
	s.claims = &claimReporter{policy: &s.policy, metrics: o.Metrics, log: o.Log, limiter: rate.NewLimiter(lossEventsPerSecond, lossEventBurst)}
	var err error
	if o.Cluster != nil {
		if s.ports, err = newClusterPorts(s, *o.Cluster, o.Listeners[0]); err != nil {
			return nil, err
		}
	}
	if err := s.openListeners(o.Listeners); err != nil {
		s.closeListeners()
		return nil, err
	}
	if s.yielder, err = sock.NewYielder(); err != nil {
		s.closeListeners()
		return nil, err
	}
	if o.Lanes {
		s.lanes = lane.NewPool(o.Log, o.Metrics, s.yielder, uptime, &s.background)
	}

	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.lengths = ceiling.NewTable(s.ctx, uptime, &s.background)
	s.background.Go(func() { s.lengths.Watch(s.upstream, func() *rules.Set { return s.policy.Load().Set }) })
	s.background.Go(s.watchLeavers)
	for _, l := range s.listeners {
		s.accepting.Go(l.serve)
	}
	if s.ports != nil {
		s.background.Go(s.ports.follow)
	}
	return s, nil
}

// openListeners binds shared ports last: a weir that fails to start resets the clients that those have drawn.
func (s *Server) openListeners(configs []Listener) (err error) {
	s.listeners = make([]*listener, len(configs))
	for _, shared := range []bool{false, true} {
		for i, config := range configs {
			if config.ReusePort == shared && err == nil {
				s.listeners[i], err = openListener(s, config, nil)
			}
		}
	}
	return err
}

// OpenNodePorts binds a port for each cluster node that is known by now. The server does that
// by itself, but only a return from this says that it is done. Without a cluster it does nothing.
func (s *Server) OpenNodePorts() {
	if s.ports != nil {
		s.ports.assign()
	}
}

// Addrs returns the addresses of [Options.Listeners], in order.
func (s *Server) Addrs() []net.Addr {
	addrs := make([]net.Addr, len(s.listeners))
	for i, l := range s.listeners {
		addrs[i] = l.Addr()
	}
	return addrs
}

// SetRules puts new rules in force, on open connections too. set must not be nil.
func (s *Server) SetRules(set *rules.Set) { s.policy.Store(newPolicy(set, s.metrics)) }

// Suspended returns, by name, the rules that cannot refuse writes for want of their streams' lengths, with the cause and the fix.
func (s *Server) Suspended() map[string]string { return s.lengths.Suspended() }

// Shutdown stops accepting clients, and closes each one once it has its replies
// and is outside a transaction, or is only waiting in a blocking read. If ctx ends first, it closes
// the rest and returns ctx's error. No goroutine of the server outlasts it.
func (s *Server) Shutdown(ctx context.Context) error {
	s.closeListeners()
	s.draining.Store(true)
	s.background.Go(func() { s.drain(s.ctx) })

	var interrupted atomic.Bool
	stop := context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for session := range s.sessions {
			if !session.hungUp.Load() || sock.Undelivered(session.conn) {
				interrupted.Store(true)
			}
			session.abort(closedDrain)
		}
	})
	s.serving.Wait()
	stop()
	s.cancel()
	s.background.Wait()
	s.yielder.Close()
	if interrupted.Load() {
		return ctx.Err()
	}
	return nil
}

// closeListeners returns once every client that was accepted has its session.
func (s *Server) closeListeners() {
	var open []net.Listener
	if s.ports != nil {
		open = s.ports.stop()
	}
	for _, l := range s.listeners {
		if l != nil {
			open = append(open, l.Listener)
		}
	}
	bind.Release(open...)
	s.accepting.Wait()
}

// start serves a client that a listener has let in.
func (s *Server) start(l *listener, conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	session := &session{server: s, listener: l, began: uptime(), lifetime: lifetime{conn: conn, ctx: ctx, cancel: cancel, draining: &s.draining}}
	s.sessions[session] = struct{}{}
	l.clients.Add(1)
	s.metrics.Clients.Inc()
	s.serving.Add(1)
	go session.run()
}

func (s *Server) forget(session *session) {
	s.metrics.Closed.WithLabelValues(closeReason(session.reason.Load()).String()).Inc()
	session.vacate()
	s.mu.Lock()
	delete(s.sessions, session)
	s.mu.Unlock()
	s.serving.Done()
}

// sessionsWhere calls wanted under the lock.
func (s *Server) sessionsWhere(wanted func(*session) bool) (found []*session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for session := range s.sessions {
		if wanted(session) {
			found = append(found, session)
		}
	}
	return found
}

// uptime is the clock for durations: cheaper to read and to store than a time.Time.
func uptime() time.Duration { return time.Since(started) }

var started = time.Now()
