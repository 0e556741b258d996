package proxy

import (
	"crypto/tls"
	"log/slog"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/rules"
)

func TestListenRefusesUnusableOptions(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	redis := redistest.Start(t)
	inCluster := func(c *Cluster, address string) func(*Options) {
		return func(o *Options) {
			o.Upstream, o.Cluster = upstream.New(upstream.Config{Seeds: []string{redis.Addr}}, log), c
			o.Listeners[0].Address = address
		}
	}
	const local = "127.0.0.1:0"
	for i, tt := range []struct {
		spoil func(*Options)
		want  string
	}{
		{func(o *Options) { o.Upstream = nil }, "no Upstream"},
		{func(o *Options) { o.Upstream = new(upstream.Upstream) }, "no Upstream"},
		{func(o *Options) { o.Metrics = nil }, "no Metrics"},
		{func(o *Options) { o.Metrics = new(metrics.Metrics) }, "no Metrics"},
		{func(o *Options) { o.Log = nil }, "no Log"},
		{func(o *Options) { o.Log = new(slog.Logger) }, "no Log"},
		{func(o *Options) { o.Rules = nil }, "no Rules"},
		{func(o *Options) { o.Listeners = nil }, "no Listeners"},
		{func(o *Options) { o.Listeners = append(o.Listeners, Listener{}) }, "Listeners[1]: no Address"},
		{func(o *Options) { o.Listeners[0].Address = "unix:" }, "no Address"},
		{func(o *Options) { o.Listeners[0].Address = "127.0.0.1" }, "missing port"},
		{func(o *Options) { o.Listeners[0].MaxClients = -1 }, "MaxClients"},
		{func(o *Options) { o.Listeners[0].Allow = []netip.Prefix{{}} }, "Allow"},
		{func(o *Options) { o.Listeners[0].TLS = func() *tls.Config { return nil } }, "no certificate"},
		{func(o *Options) { o.Listeners[0].TLS = func() *tls.Config { return new(tls.Config) } }, "no certificate"},
		{func(o *Options) { o.Cluster = &Cluster{"localhost", 7100, 7199} }, "Upstream is none"},
		{inCluster(nil, local), "no Cluster"},
		{inCluster(&Cluster{"", 7100, 7199}, local), "not a host"},
		{inCluster(&Cluster{"a\r\n", 7100, 7199}, local), "not a host"},
		{inCluster(&Cluster{"localhost", 0, 0}, local), "not a range"},
		{inCluster(&Cluster{"localhost", 7199, 7100}, local), "not a range"},
		{inCluster(&Cluster{"localhost", 7100, 1 << 16}, local), "not a range"},
		{inCluster(&Cluster{"localhost", 7100, 7199}, "unix:"+redistest.SocketDir(t)+"/s"), "must be TCP"},
	} {
		o := Options{
			Upstream: upstream.New(upstream.Config{Address: redis.Addr}, log), Metrics: metrics.New(), Log: log,
			Rules: rules.NewSet(nil), Listeners: []Listener{{Address: local}},
		}
		tt.spoil(&o)
		s, err := Listen(o)
		if err == nil {
			_ = s.Shutdown(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("case %d: got %v, want %q", i, err, tt.want)
		}
	}
}

func TestHandshakeFailsOnceTLSGivesNil(t *testing.T) {
	var config atomic.Pointer[tls.Config]
	config.Store(&tls.Config{Certificates: make([]tls.Certificate, 1)})
	r := newRigWith(t, redistest.Start(t), func(o *Options, _ *upstream.Config) { o.Listeners[0].TLS = config.Load })
	config.Store(nil)
	if err := tls.Client(r.dial().Conn, &tls.Config{ServerName: "localhost"}).HandshakeContext(t.Context()); err == nil {
		t.Error("the handshake succeeded")
	}
	r.awaitMetric(1, "weir_connections_closed_total", "reason", "tls")
}
