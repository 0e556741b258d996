package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	renewInterval = time.Second // at least, between two readings of a login's files
	renewWait     = time.Second // from the start of a reading, how long commands wait for it
)

// A login is a username and a password, for as long as an account uses them.
type login struct {
	username, password string
	term               context.Context // ends when another takes its place
	endTerm            context.CancelFunc
}

func newLogin(username, password string) *login {
	l := &login{username: username, password: password}
	l.term, l.endTerm = context.WithCancel(context.Background())
	return l
}

func (l *login) is(username, password string) bool {
	return l.username == username && l.password == password
}

// An account is how weir logs in to Redis, or to the Sentinels. One login serves all of a cluster's
// nodes, and one all Sentinels. It is safe for concurrent use.
type account struct {
	log     *slog.Logger
	current atomic.Pointer[login] // changes under mu

	mu      sync.Mutex
	reread  func() (username, password string, err error) // may be nil
	renewal *renewal                                      // the last since set; may be nil
}

// A renewal is one attempt to replace a rejected login with what its files hold now.
type renewal struct {
	started time.Time
	done    chan struct{}
	failure string // the last one that was logged; only the attempt touches it until done
}

func newAccount(username, password string, reread func() (string, string, error), log *slog.Logger) *account {
	a := &account{log: log, reread: reread}
	a.current.Store(newLogin(username, password))
	return a
}

// set takes up a configured login, and reports whether it differs from the one in use.
// It overrules a renewal that is under way.
func (a *account) set(username, password string, reread func() (string, string, error)) (changed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reread, a.renewal = reread, nil
	if a.current.Load().is(username, password) {
		return false
	}
	a.current.Swap(newLogin(username, password)).endTerm()
	return true
}

// renew looks for a login to follow the one that e has rejected, and reports whether the account has another now.
func (a *account) renew(ctx context.Context, e endpoint, rejected *login) bool {
	if r := a.startRenewal(e, rejected); r != nil {
		select {
		case <-r.done:
		case <-time.After(time.Until(r.started.Add(renewWait))):
		case <-ctx.Done():
		}
	}
	return a.current.Load() != rejected
}

// startRenewal returns the renewal to wait for, if any. A read that hangs cannot
// be cancelled and holds a thread, so no other starts until it has returned, or a reload has called set.
func (a *account) startRenewal(e endpoint, rejected *login) *renewal {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reread == nil || a.current.Load() != rejected {
		return nil
	}
	r := &renewal{started: time.Now(), done: make(chan struct{})}
	if last := a.renewal; last != nil {
		select {
		case <-last.done:
			r.failure = last.failure
		default:
			return last
		}
		if time.Since(last.started) < renewInterval {
			return nil
		}
	}
	a.renewal = r
	go a.attempt(r, a.reread, e, rejected)
	return r
}

func (a *account) attempt(r *renewal, reread func() (string, string, error), e endpoint, rejected *login) {
	defer close(r.done)
	hung := time.AfterFunc(renewWait, func() {
		a.log.Warn("the login's file is slow to read", "fix", "look for a pipe or a hung mount")
	})
	username, password, err := reread()
	hung.Stop()
	if err == nil {
		err = vetRenewal(e, rejected, username, password)
	}
	if err != nil {
		if r.failure != err.Error() {
			r.failure = err.Error()
			a.log.Warn("the login is rejected, and its file has none that works", "address", e.addr, "error", r.failure)
		}
		return
	}
	r.failure = ""
	a.mu.Lock()
	overruled := a.renewal != r
	if !overruled {
		a.current.Swap(newLogin(username, password)).endTerm()
	}
	a.mu.Unlock()
	if !overruled {
		a.log.Info("took up a new login from its file", "address", e.addr)
	}
}

// vetRenewal keeps a file that is half written from displacing a login that other servers may still take.
func vetRenewal(e endpoint, rejected *login, username, password string) error {
	switch {
	case rejected.is(username, password):
		return errors.New("it has not changed")
	case password == "", username == "" && rejected.username != "":
		return errors.New("it is empty")
	}
	if err := e.tryLogin(context.Background(), username, password); err != nil {
		return fmt.Errorf("trying what it holds: %s", describe(err))
	}
	return nil
}
