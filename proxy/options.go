package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"slices"
	"strings"

	"weir/internal/bind"
	"weir/internal/metrics"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

// Options are what a [Server] needs. Only Lanes, Cluster, Traffic and Inherited may be left out.
type Options struct {
	Upstream  *upstream.Upstream
	Metrics   *metrics.Metrics
	Log       *slog.Logger
	Rules     *rules.Set
	Lanes     bool
	Listeners []Listener
	Cluster   *Cluster       // required if Upstream is a cluster, and refused if not
	Traffic   *traffic.Table // is told of XADD on the keys that a rule limits, and of what consumer groups do

	Inherited *bind.Inherited // sockets to use in place of binding their addresses; the caller closes it
}

// A Listener is a place where clients connect.
type Listener struct {
	Address    string             // host:port, or unix:path
	Allow      []netip.Prefix     // TCP peers to accept; empty accepts all
	MaxClients int                // 0 means no limit
	TLS        func() *tls.Config // called for each handshake; nil means no TLS
	ReusePort  bool               // lets another process listen on the TCP address too
}

// Cluster says how weir presents a cluster's nodes. Each gets a listener like the
// first of [Options.Listeners], on a port of its own.
type Cluster struct {
	AdvertiseHost       string
	FirstPort, LastPort int
}

// check returns the first reason why a server cannot run with o.
func (o *Options) check() error {
	switch {
	case o.Upstream == nil || o.Upstream.Probed() == nil:
		return errors.New("no Upstream from upstream.New")
	case o.Metrics == nil || o.Metrics.Registry == nil:
		return errors.New("no Metrics from metrics.New")
	case o.Log == nil || o.Log.Handler() == nil:
		return errors.New("no Log from slog.New")
	case o.Rules == nil:
		return errors.New("no Rules")
	case len(o.Listeners) == 0:
		return errors.New("no Listeners")
	}
	for i, l := range o.Listeners {
		if err := l.check(); err != nil {
			return fmt.Errorf("in Listeners[%d]: %w", i, err)
		}
	}
	switch clustered := o.Upstream.Topology() == upstream.Clustered; {
	case clustered && o.Cluster == nil:
		return errors.New("no Cluster, though Upstream is one")
	case clustered:
		return o.Cluster.check()
	case o.Cluster != nil:
		return errors.New("a Cluster, though Upstream is none")
	}
	return nil
}

func (l *Listener) check() error {
	switch {
	case l.Address == "" || l.Address == "unix:":
		return errors.New("no Address")
	case l.ReusePort && strings.HasPrefix(l.Address, "unix:"):
		return errors.New("a Unix socket with ReusePort")
	case l.MaxClients < 0:
		return errors.New("negative MaxClients")
	case slices.ContainsFunc(l.Allow, func(p netip.Prefix) bool { return !p.IsValid() }):
		return errors.New("an invalid prefix in Allow")
	case l.TLS != nil && !hasCertificate(l.TLS()):
		return errors.New("TLS gives no certificate")
	}
	return nil
}

func hasCertificate(c *tls.Config) bool {
	return c != nil && (len(c.Certificates) > 0 || c.GetCertificate != nil || c.GetConfigForClient != nil)
}

func (c *Cluster) check() error {
	endsAnAddress := func(r rune) bool { return r <= ' ' || r == ',' || r == '@' } // in MOVED or CLUSTER NODES
	switch {
	case c.AdvertiseHost == "" || strings.ContainsFunc(c.AdvertiseHost, endsAnAddress):
		return fmt.Errorf("the AdvertiseHost %q is not a host", c.AdvertiseHost)
	case c.FirstPort < 1 || c.FirstPort > c.LastPort || c.LastPort > math.MaxUint16:
		return fmt.Errorf("%d-%d is not a range of ports", c.FirstPort, c.LastPort)
	}
	return nil
}
