package upstream

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/redistest"
)

func setPassword(t *testing.T, s *redistest.Server, user, password string) {
	t.Helper()
	do(t, s, "ACL", "SETUSER", user, "on", "resetpass", ">"+password, "~*", "allchannels", "+@all")
}

func holding(username, password string) func() (string, string, error) {
	return func() (string, string, error) { return username, password, nil }
}

func TestACommandOutlivesARotation(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	for name, pipelined := range map[string]bool{"alone": false, "pipelined": true} {
		setPassword(t, s, "weir", "hunter1")
		u := run(t, Config{Address: s.Addr, Username: "weir", Password: "hunter1", Reread: holding("weir", "hunter2")})
		setPassword(t, s, "weir", "hunter2")
		client := u.node().Client(1)
		if pipelined {
			pipe := client.Pipeline()
			count := pipe.Incr(t.Context(), name)
			_, err := pipe.Exec(t.Context())
			must(t, errors.Join(err, count.Err()))
		} else {
			must(t, client.Incr(t.Context(), name).Err())
		}
		if got := u.node().Client(1).Get(t.Context(), name).Val(); got != "1" {
			t.Errorf("%s, the command ran %q times", name, got)
		}
		u.wantLogged(t, "hunter", 0)
	}
}

func TestOnlyALoginThatWorksIsTakenUp(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	for complaint, read := range map[string]func() (string, string, error){
		"it is empty":        holding("weir", ""),
		"it has not changed": holding("weir", "hunter1"),
		"WRONGPASS":          holding("weir", "hunte"),
		"no such file":       func() (string, string, error) { return "", "", errors.New("no such file") },
	} {
		var reads atomic.Int64
		began := time.Now()
		u := run(t, Config{Address: s.Addr, Username: "weir", Password: "hunter1", Reread: func() (string, string, error) {
			reads.Add(1)
			return read()
		}})
		for range 20 {
			if err := u.node().Client(0).Ping(t.Context()).Err(); !isRejection(err) {
				t.Fatalf("got %v, want a rejection", err)
			}
		}
		if n, most := reads.Load(), 1+int64(time.Since(began)/renewInterval); n > most {
			t.Errorf("the file was read %d times, want at most %d", n, most)
		}
		if !u.UsesLogins(Config{Username: "weir", Password: "hunter1"}) {
			t.Errorf("the login was replaced, though %s", complaint)
		}
		redistest.Eventually(t, complaint, func() bool { return strings.Contains(u.logText(), "has none that works") })
		if _, line, _ := strings.Cut(u.logText(), "has none that works"); !strings.Contains(strings.Split(line, "\n")[0], complaint) {
			t.Errorf("the log does not say %q", complaint)
		}
		u.wantLogged(t, "hunte", 0)
		u.stop()
	}
}

func TestAHungReadHoldsUpNothingAndYieldsToAReload(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	setPassword(t, s, "late", "hunter2")
	setPassword(t, s, "reloaded", "hunter3")
	var reads atomic.Int64
	release := make(chan struct{})
	u := run(t, Config{Address: s.Addr, Username: "weir", Password: "hunter1", Reread: func() (string, string, error) {
		reads.Add(1)
		<-release
		return "late", "hunter2", nil
	}})
	if status := reprobe(t, u.node()); !status.Up || reads.Load() != 1 {
		t.Errorf("after %d reads, the status is %+v", reads.Load(), status)
	}
	u.account.mu.Lock()
	hung := u.account.renewal
	u.account.mu.Unlock()
	u.SetLogins(t.Context(), Config{Username: "reloaded", Password: "hunter3"})
	close(release)
	await(t, "the read to end", hung.done)
	if got := u.node().Client(0).Do(t.Context(), "ACL", "WHOAMI").Val(); got != "reloaded" {
		t.Errorf("weir is logged in as %v", got)
	}
}

func TestSentinelsLoginIsRenewedAndReplaced(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	sentinel := redistest.StartSentinels(t, 1, primary)[0]
	setPassword(t, sentinel, "first", "hunter2")
	setPassword(t, sentinel, "second", "hunter3")
	as := func(username, password string) Config {
		return Config{Sentinel: &Sentinel{Master: redistest.MasterName, Addresses: []string{sentinel.Addr}, Username: username, Password: password}}
	}
	stale := as("first", "hunter1")
	stale.Sentinel.Reread = holding("first", "hunter2")
	u, direct := run(t, stale), sentinel.Client(t)
	onlyAs := func(user, former string) {
		redistest.Eventually(t, "the poll and the subscription to be those of "+user, func() bool {
			list := direct.ClientList(t.Context()).Val()
			return strings.Count(list, "user="+user) == 2 && !strings.Contains(list, "user="+former)
		})
	}
	onlyAs("first", "second")
	if err := u.CheckLogins(t.Context(), as("second", "typo")); err == nil {
		t.Error("a login that the Sentinel rejects has passed")
	}
	must(t, u.CheckLogins(t.Context(), as("second", "hunter3")))
	u.SetLogins(t.Context(), as("second", "hunter3"))
	onlyAs("second", "first")
}
