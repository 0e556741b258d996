package upstream

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A server is one address for one term. What was learned about it ends with the term,
// so a late answer from an old primary is never taken for the new one's.
type server struct {
	endpoint
	node    *Node
	term    context.Context
	endTerm context.CancelFunc

	facts   atomic.Pointer[facts]
	reprobe *trigger
	probed  chan struct{} // closed after the first probe

	noTouchDenied atomic.Pointer[time.Time] // when a connection was last denied it
	process       atomic.Pointer[process]

	mu      sync.Mutex
	clients map[int]*redis.Client
	login   *login // the account's when clients was started
	retired []retiredClient
	closed  bool
}

// A retiredClient has connections of an earlier login, and may have a command under way.
type retiredClient struct {
	*redis.Client
	since time.Time
}

func (n *Node) newServer(addr string) *server {
	s := &server{
		endpoint: n.upstream.endpoint(addr),
		node:     n,
		reprobe:  newTrigger(),
		probed:   make(chan struct{}),
		clients:  map[int]*redis.Client{},
	}
	s.login = s.account.current.Load()
	s.hostname = func() string {
		name, _ := n.hostname.Load().(string)
		return name
	}
	s.term, s.endTerm = context.WithCancel(context.Background())
	status := Status{Address: addr, Error: "not probed yet"}
	if addr == "" {
		status.Error = errNoPrimary.Error()
		close(s.probed)
	}
	s.facts.Store(&facts{status: status})
	s.process.Store(&process{epoch: epochs.Add(1)})
	return s
}

// watch probes the server until ctx or the term ends.
func (s *server) watch(ctx context.Context) {
	ctx, cancel := s.withinTerm(ctx)
	defer cancel()
	defer s.closeClients()
	probed := sync.OnceFunc(func() { close(s.probed) })
	defer probed()
	p := prober{server: s}
	defer p.disconnect()

	u := s.node.upstream
	var before *Status
	s.reprobe.run(ctx, func(suspected bool) time.Duration {
		f := p.probe(ctx, suspected)
		if ctx.Err() != nil {
			return 0
		}
		if f.status.Role == Primary {
			s.node.NotePrimary()
		}
		f.status.logChanges(u.log.With("address", s.addr), before)
		previous := s.facts.Swap(f)
		if previous.down != f.down {
			u.changed.wake()
		}
		if before != nil && (before.Up != f.status.Up || before.Role != f.status.Role) {
			u.rediscover.request()
		}
		before = &f.status
		probed()
		s.closeRetired()
		return probeInterval
	})
}

func (s *server) withinTerm(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.term, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (s *server) dialForClient(ctx context.Context) (net.Conn, error) {
	if s.addr == "" {
		return nil, errNoPrimary
	}
	ctx, cancel := s.withinTerm(ctx)
	defer cancel()
	conn, certificate, err := s.dial(ctx)
	if err != nil {
		s.reprobe.request()
		return nil, err
	}
	if err := s.admit(ctx, certificate); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// admit decides whether a connection that presented certificate may carry a client.
// If the last probe is no basis for that, it waits briefly for a new one.
func (s *server) admit(ctx context.Context, certificate string) error {
	f := s.facts.Load()
	if !f.status.Up || f.access.certificate != certificate || f.unfit != nil {
		select {
		case <-s.reprobe.request():
		case <-time.After(probeWait):
		case <-ctx.Done():
			return ctx.Err()
		}
		f = s.facts.Load()
	}
	if f.access.certificate != certificate {
		return errUnverified
	}
	return f.unfit
}

func (s *server) client(db int) *redis.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followLogin()
	if client, ok := s.clients[db]; ok {
		return client
	}
	options := s.options(db)
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		if err := s.noteProcess(ctx, conn); err != nil {
			return err
		}
		_, err := s.askNoTouch(ctx, conn.Process)
		return err
	}
	client := s.newClient(options)
	if s.closed || s.addr == "" { // go-redis would take "" for localhost
		client.Close()
	}
	s.clients[db] = client
	return client
}

// followLogin retires the clients if the login has changed. The caller holds mu.
func (s *server) followLogin() {
	current := s.account.current.Load()
	if current == s.login {
		return
	}
	for _, client := range s.clients {
		s.retired = append(s.retired, retiredClient{client, time.Now()})
	}
	clear(s.clients)
	s.login = current
	s.noTouchDenied.Store(nil)
}

// closeRetired closes the retired clients that are idle, once whoever was given one has had the time to use it.
func (s *server) closeRetired() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followLogin()
	s.retired = slices.DeleteFunc(s.retired, func(c retiredClient) bool {
		pool := c.PoolStats()
		done := pool.IdleConns == pool.TotalConns && time.Since(c.since) >= probeInterval
		if done {
			c.Close()
		}
		return done
	})
}

func (s *server) closeClients() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, client := range s.clients {
		client.Close()
	}
	for _, client := range s.retired {
		client.Close()
	}
}
