package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"weir/config"
	"weir/internal/upstream"
	"weir/rules"
)

// vetUpstream returns, by name, the rules that a reload would suspend, or else why it cannot have its logins.
// Rules that are suspended already, and stay as they are, do not count.
func (d *daemon) vetUpstream(ctx context.Context, old, next *config.Config) (map[string]string, error) {
	changed, settings := changedRules(old.Rules, next.Rules), upstreamConfig(func() *config.Config { return next })
	if needRestart(old, next) != nil || d.upstream.UsesLogins(settings) { // a login is never tried on other servers
		return d.wouldSuspend(ctx, changed, next.Rules), nil
	}
	trial, stop, err := d.tryLogins(ctx, settings)
	if err != nil {
		return nil, err
	}
	defer stop()
	lacks := (&daemon{upstream: trial, sweeper: d.sweeper}).wouldSuspend(ctx, next.Rules.Rules(), next.Rules)
	if len(lacks) == 0 {
		return nil, nil
	}
	edited := make(map[string]bool)
	for _, r := range changed {
		edited[r.Name] = true
	}
	kept := slices.DeleteFunc(slices.Clone(next.Rules.Rules()), func(r *rules.Rule) bool { return edited[r.Name] })
	already := d.wouldSuspend(ctx, kept, next.Rules)
	maps.DeleteFunc(lacks, func(name, _ string) bool { return already[name] != "" })
	return lacks, nil
}

// tryLogins returns an upstream that has been probed with new logins, and the function that closes it.
func (d *daemon) tryLogins(ctx context.Context, settings upstream.Config) (trial *upstream.Upstream, stop func(), err error) {
	if err := d.upstream.CheckLogins(ctx, settings); err != nil {
		return nil, nil, err
	}
	trial = d.upstream.Trial(settings)
	stop = background(trial.Run)
	select {
	case <-trial.Probed(): // discovery and probes have timeouts
		if lost := trial.DiscoveryError(); lost != nil && d.upstream.DiscoveryError() == nil {
			err = fmt.Errorf("with the new login, weir cannot find out where Redis is: %w", lost)
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		stop()
		return nil, nil, err
	}
	return trial, stop, nil
}

// adoptLogins comes before the rules of the same reload, which may need the new user's permissions.
func (d *daemon) adoptLogins(ctx context.Context, next *config.Config) {
	d.upstream.SetLogins(ctx, upstreamConfig(func() *config.Config { return next }))
}
