package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

const maxLen = 1000

// A lab is one Redis and the proxies in front of it.
type lab struct {
	ctx      context.Context
	dir      string
	redis    *redistest.Server
	client   *redis.Client
	cert     redistest.Certificate
	cleanups []func()
}

// A target is a way to reach the lab's Redis.
type target struct {
	name     string
	addr     string
	tlsAddr  string // a proxy's, which ends TLS
	pid      int    // the proxy's; 0 for none
	rewrites bool   // if not, the load carries the trim clause itself
}

// newLab starts an empty Redis. dir is for the files of the programs that the lab runs.
func newLab(ctx context.Context, dir string) (*lab, error) {
	cert, err := redistest.SelfSigned(dir)
	if err != nil {
		return nil, err
	}
	server, err := redistest.Launch("--maxclients", "11000", "--enable-debug-command", "local")
	if err != nil { // Redis 6.2 has no such setting, and allows DEBUG anyway
		server, err = redistest.Launch("--maxclients", "11000")
	}
	if err != nil {
		return nil, err
	}
	l := &lab{ctx: ctx, dir: dir, redis: server, cert: cert, cleanups: []func(){server.Close}}
	l.client = l.connect(server.Addr)
	return l, nil
}

// connect returns a client that lasts until the lab closes, and never sends a command twice.
func (l *lab) connect(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: time.Minute, MaxRetries: -1})
	l.cleanups = append(l.cleanups, func() { client.Close() })
	return client
}

// poll calls check, with a pause in between, until it is done or fails.
func (l *lab) poll(pause time.Duration, check func() (done bool, err error)) error {
	for l.ctx.Err() == nil {
		if done, err := check(); done || err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return l.ctx.Err()
}

func (l *lab) close() { l.closeFrom(0) }

// closeFrom ends all that was started since the lab had n cleanups.
func (l *lab) closeFrom(n int) {
	for _, cleanup := range slices.Backward(l.cleanups[n:]) {
		cleanup()
	}
	l.cleanups = l.cleanups[:n]
}

// startWeir starts a weir with default settings, metrics, a sweeper, and
// rules of which the last matches the loads' stream. variant ends the target's name.
func (l *lab) startWeir(b build, variant string, lanes bool, rules int) (target, error) {
	tlsAddr, err := redistest.FreeAddr()
	if err != nil {
		return target{}, err
	}
	secure := fmt.Sprintf("listen {\naddress = %q\ntls {\ncert_file = %q\nkey_file = %q\n}\n}\n", tlsAddr, l.cert.CertFile, l.cert.KeyFile)
	d, err := l.startDaemon(b, lanes, secure+defaultSweeper+suffixRules(rules, maxLen))
	if err != nil {
		return target{}, err
	}
	return target{b.name + variant, d.addr, tlsAddr, d.PID(), true}, nil
}

// suffixRules returns n rules, of which the last matches the loads' stream.
func suffixRules(n, limit int) string {
	var hcl strings.Builder
	for i := 1; i < n; i++ {
		fmt.Fprintf(&hcl, "rule \"r%d\" {\nmatch = \"*:events%[1]d\"\nmaxlen = %d\n}\n", i, limit)
	}
	fmt.Fprintf(&hcl, "rule \"events\" {\nmatch = \"*:events\"\nmaxlen = %d\n}\n", limit)
	return hcl.String()
}

func (l *lab) startHAProxy() (target, error) {
	addr, err1 := redistest.FreeAddr()
	tlsAddr, err2 := redistest.FreeAddr()
	cert, err3 := os.ReadFile(l.cert.CertFile)
	key, err4 := os.ReadFile(l.cert.KeyFile)
	path, pair := filepath.Join(l.dir, "haproxy.cfg"), filepath.Join(l.dir, "haproxy.pem")
	if err := errors.Join(err1, err2, err3, err4, os.WriteFile(pair, append(cert, key...), 0o600)); err != nil {
		return target{}, err
	}
	config := fmt.Sprintf("global\n maxconn 2000\ndefaults\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n"+
		"listen redis\n bind %s\n bind %s ssl crt %s\n server redis %s\n", addr, tlsAddr, pair, l.redis.Addr)
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return target{}, err
	}
	cmd := exec.CommandContext(l.ctx, "haproxy", "-db", "-f", path)
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return target{}, fmt.Errorf("%w; install the package haproxy", err)
	}
	l.cleanups = append(l.cleanups, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for range 500 {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return target{"HAProxy", addr, tlsAddr, cmd.Process.Pid, false}, conn.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	return target{}, errors.New("haproxy does not listen")
}

// tool prepares redis-cli or redis-benchmark to talk to a target.
func (l *lab) tool(name string, t target, args ...string) (*exec.Cmd, error) {
	path, err := redistest.Tool(name)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(t.addr)
	return exec.CommandContext(l.ctx, path, append([]string{"-h", host, "-p", port}, args...)...), nil
}
