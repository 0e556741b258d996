package daemon

import (
	"context"
	"crypto/tls"
	"log/slog"

	"weir/config"
	"weir/internal/upstream"
)

// OpenUpstream starts probing the Redis that a configuration names, and returns the function that
// stops it. current gives the configuration in force: each dial takes its certificates from there.
func OpenUpstream(current func() *config.Config, log *slog.Logger) (u *upstream.Upstream, stop func()) {
	u = upstream.New(upstreamConfig(current), log)
	return u, background(u.Run)
}

func upstreamConfig(current func() *config.Config) upstream.Config {
	c := current().Upstream
	settings := upstream.Config{
		Address:  c.Address,
		Username: c.Username,
		Password: c.Password,
		Reread:   c.Reread,
		TLS:      unlessPlain(func() *tls.Config { return current().Upstream.TLS }),
	}
	if c.Cluster != nil {
		settings.Seeds = c.Cluster.Seeds
	}
	if s := c.Sentinel; s != nil {
		settings.Sentinel = &upstream.Sentinel{
			Master:    s.Master,
			Addresses: s.Addresses,
			Username:  s.Username,
			Password:  s.Password,
			Reread:    s.Reread,
			TLS:       unlessPlain(func() *tls.Config { return current().Upstream.Sentinel.TLS }),
		}
	}
	return settings
}

// unlessPlain returns get, or nil if there is no tls block. No reload adds or removes one.
func unlessPlain(get func() *tls.Config) func() *tls.Config {
	if get() == nil {
		return nil
	}
	return get
}

// background starts a job, and returns the function that cancels it and waits for it.
func background(job func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		job(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
