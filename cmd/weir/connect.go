package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"weir/config"
	"weir/internal/daemon"
	"weir/internal/upstream"
)

// connect returns the upstream once it has been probed, and the function that closes it.
// It fails unless some primary answers.
func connect(ctx context.Context, cfg *config.Config) (*upstream.Upstream, func(), error) {
	u, stop := daemon.OpenUpstream(func() *config.Config { return cfg }, slog.New(slog.DiscardHandler))
	if err := awaitPrimary(ctx, u); err != nil {
		stop()
		return nil, nil, err
	}
	return u, stop, nil
}

func awaitPrimary(ctx context.Context, u *upstream.Upstream) error {
	select {
	case <-u.Probed():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	primaries := u.Primaries()
	switch {
	case slices.ContainsFunc(primaries, func(n *upstream.Node) bool { return n.Status().Up }):
		return nil
	case u.DiscoveryError() != nil:
		return fmt.Errorf("cannot find out where Redis is: %w", u.DiscoveryError())
	case len(primaries) == 0:
		return errors.New("the cluster has no primary that holds slots")
	}
	status := primaries[0].Status()
	return fmt.Errorf("cannot reach Redis at %s: %s", status.Address, status.Error)
}
