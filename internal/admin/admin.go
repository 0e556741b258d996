// Package admin serves weir's HTTP port: metrics, health, reload and the status page.
package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"weir/internal/bind"
	"weir/internal/budget"
	"weir/internal/metrics"
	"weir/internal/sweep"
	"weir/internal/threads"
	"weir/internal/upstream"
	"weir/rules"
)

// The timeouts keep a slow or silent client from holding a connection, and so a file descriptor, for long.
const (
	readTimeout    = 10 * time.Second // for a TLS handshake, and for a whole request
	writeTimeout   = time.Minute      // for taking the reply; long enough for a reload that has to ask a slow Redis
	idleTimeout    = 2 * time.Minute  // longer than the usual scrape intervals
	maxHeaderBytes = 64 << 10
)

// Options is what the admin port serves. Its functions are called from many goroutines.
type Options struct {
	Address            string             // host:port
	ReusePort          bool               // lets another process listen there too
	Inherited          *bind.Inherited    // may have a socket for Address
	Username, Password string             // both empty: no authentication
	TLS                func() *tls.Config // nil: plain HTTP; called for each handshake
	Version            string
	Metrics            *metrics.Metrics
	Upstream           *upstream.Upstream
	Log                *slog.Logger

	Rules        func() *rules.Set
	RulesSince   func() time.Time                    // a sweep that started earlier went by other rules
	Suspended    func() map[string]string            // rule name to what weir lacks for it, and the fix
	LastSweep    func() *sweep.Report                // nil: this weir does not sweep
	Backlogs     func(*sweep.Report) []sweep.Backlog // its NearLoss, as later visits have found it; nil: as it is
	JournalError func() error                        // nil: this weir does not sweep
	ArchiveError func() error                        // nil: this weir does not sweep
	Budgets      func() *budget.Table                // nil: this weir does not sweep
	Ready        func() bool
	Reload       func(force bool) error // nil: not allowed

	SweepInterval time.Duration // the pause between sweeps, by which a report is judged stale
	NodePorts     int           // how many ports there are for a cluster's nodes; 0 without a cluster

	CommandsPerSecond int // for the routes that ask Redis; 0 means the sweeper's default
}

// Server is a running admin port.
type Server struct {
	opts     Options
	listener net.Listener // beneath any TLS
	http     *http.Server
	started  time.Time
	history  history // never empty
	stop     context.CancelFunc
	running  sync.WaitGroup

	connections sync.WaitGroup
}

// Listen binds the address and serves in the background until Shutdown.
func Listen(opts Options) (*Server, error) {
	listener, err := bind.Open(opts.Address, opts.ReusePort, opts.Inherited)
	if err != nil {
		return nil, fmt.Errorf("admin port: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{opts: opts, listener: listener, started: time.Now(), stop: stop}
	s.history.add(sample{opts.Metrics.Snapshot(), s.started})
	s.http = &http.Server{
		Handler:           inBackground(s.routes(newAccess(opts.Username, opts.Password, listener.Addr()))),
		ReadHeaderTimeout: readTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		ConnState:         s.trackConnection,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		// Anyone who can reach the port can cause these, with a failed handshake for instance.
		ErrorLog: slog.NewLogLogger(opts.Log.Handler(), slog.LevelDebug),
	}
	s.running.Go(s.serve)
	s.running.Go(func() { s.history.record(ctx, opts.Metrics) })
	return s, nil
}

// inBackground keeps a request from holding up the proxy's clients.
func inBackground(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer threads.Borrow()()
		next.ServeHTTP(w, r)
	})
}

func (s *Server) serve() {
	listener := s.listener
	if s.opts.TLS != nil {
		listener = tls.NewListener(listener, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.opts.TLS(), nil },
		})
	}
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
		s.opts.Log.Error("the admin port stopped serving", "error", err)
	}
}

// Addr returns the bound address.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Release lets go of the port. Connections that are open go on being answered until Shutdown.
func (s *Server) Release() { bind.Release(s.listener) }

// Shutdown stops listening, and waits for the requests in progress and for a first one on each
// connection that has had none. If ctx ends first, it closes them and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	s.listener.Close()
	s.running.Wait()
	s.http.SetKeepAlivesEnabled(false) // http's own Shutdown would drop a request that it has yet to read
	closed := make(chan struct{})
	go func() {
		s.connections.Wait()
		close(closed)
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return errors.Join(ctx.Err(), s.http.Close())
	}
}

// trackConnection counts the open connections, which Shutdown waits for.
func (s *Server) trackConnection(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.connections.Add(1)
	case http.StateClosed:
		s.connections.Done()
	default:
	}
}
