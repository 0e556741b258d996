package upstream

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
)

// UsesLogins reports whether the logins in use are those of next. The methods in this file
// take a Config that differs from the Upstream's own in nothing but its logins.
func (u *Upstream) UsesLogins(next Config) bool {
	s := next.Sentinel
	return u.account.current.Load().is(next.Username, next.Password) &&
		(s == nil || u.sentinelAccount.current.Load().is(s.Username, s.Password))
}

// CheckLogins fails if a server or a Sentinel rejects a new login in next. Only a primary's
// word counts if it rejects the one in use too: a replica may never have known weir's user.
// A server that is down cannot be asked, so there the login is taken on trust.
func (u *Upstream) CheckLogins(ctx context.Context, next Config) error {
	var checks []func() error
	for _, addr := range u.addresses() {
		primary := slices.ContainsFunc(u.Primaries(), func(n *Node) bool { return n.Addr() == addr })
		checks = append(checks, func() error { return u.endpoint(addr).checkLogin(ctx, "Redis", primary, next.Username, next.Password) })
	}
	if s := next.Sentinel; s != nil {
		for _, addr := range s.Addresses {
			checks = append(checks, func() error { return u.sentinel(addr).checkLogin(ctx, "the Sentinel", false, s.Username, s.Password) })
		}
	}
	errs := make([]error, len(checks))
	var wg sync.WaitGroup
	for i, check := range checks {
		wg.Go(func() { errs[i] = check() })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// Trial returns another Upstream for the same servers, with the logins of next. It logs nothing, and does nothing until Run.
func (u *Upstream) Trial(next Config) *Upstream {
	if u.Topology() == Clustered {
		next.Seeds = slices.Concat(next.Seeds, u.addresses()) // the seeds may have left
	}
	return newUpstream(next, slog.New(slog.DiscardHandler))
}

// SetLogins has weir's own queries use the logins of next from now on. If Redis's
// has changed, it waits briefly for probes that show what the new user may do.
func (u *Upstream) SetLogins(ctx context.Context, next Config) {
	if s := next.Sentinel; s != nil {
		u.sentinelAccount.set(s.Username, s.Password, s.Reread)
	}
	if changed := u.account.set(next.Username, next.Password, next.Reread); !changed {
		return
	}
	var probes []<-chan struct{}
	for _, n := range u.Nodes() {
		probes = append(probes, n.current.Load().reprobe.request())
	}
	ctx, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	for _, probed := range probes {
		select {
		case <-probed:
		case <-ctx.Done():
		}
	}
}

// addresses returns those of the nodes that are up.
func (u *Upstream) addresses() (up []string) {
	for _, n := range u.Nodes() {
		if status := n.Status(); status.Up {
			up = append(up, status.Address)
		}
	}
	return up
}

func (e endpoint) checkLogin(ctx context.Context, kind string, primary bool, username, password string) error {
	old := e.account.current.Load()
	if old.is(username, password) {
		return nil
	}
	err := e.tryLogin(ctx, username, password)
	if !isRejection(err) {
		return nil
	}
	if !primary {
		if oldErr := e.tryLogin(ctx, old.username, old.password); oldErr != nil {
			return nil
		}
	}
	return fmt.Errorf("%s at %s rejects the new login: %s", kind, e.addr, firstSentence(describe(err)))
}

// tryLogin logs in on a connection of its own.
func (e endpoint) tryLogin(ctx context.Context, username, password string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	e.account = newAccount(username, password, nil, nil)
	client, hangUp := e.connect(ctx, e.options(0))
	defer hangUp()
	return client.Do(ctx, "HELLO").Err() // no ACL can deny it
}
