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

const maxLen = "1000"

// A lab is one Redis and the proxies in front of it.
type lab struct {
	ctx      context.Context
	dir      string
	binary   string
	redis    *redistest.Server
	client   *redis.Client
	cleanups []func()
}

// A target is a way to reach the lab's Redis.
type target struct {
	name     string
	addr     string
	pid      int  // the proxy's; 0 for none
	rewrites bool // if not, the load carries the trim clause itself
}

func newLab(ctx context.Context) (_ *lab, err error) {
	l := &lab{ctx: ctx}
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	if l.dir, err = os.MkdirTemp("", "weir-bench"); err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, func() { _ = os.RemoveAll(l.dir) })
	if l.binary, err = redistest.BuildWeir(l.dir); err != nil {
		return nil, err
	}
	if l.redis, err = redistest.Launch("--maxclients", "11000"); err != nil {
		return nil, err
	}
	l.client = redis.NewClient(&redis.Options{Addr: l.redis.Addr})
	l.cleanups = append(l.cleanups, l.redis.Close, func() { l.client.Close() })

	hello, err := l.client.Do(ctx, "HELLO").Result()
	if fields, ok := hello.(map[any]any); ok {
		fmt.Printf("Server: %v %v\n\n", fields["server"], fields["version"])
	}
	return l, err
}

func (l *lab) close() {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
}

// startWeir starts a weir with default settings, metrics, and prefix rules of
// which the last matches the loads' stream.
func (l *lab) startWeir(name string, lanes bool, rules int) (target, error) {
	addr, err := redistest.FreeAddr()
	if err != nil {
		return target{}, err
	}
	var hcl strings.Builder
	fmt.Fprintf(&hcl, "listen { address = %q }\nadmin { address = \"127.0.0.1:0\" }\n", addr)
	fmt.Fprintf(&hcl, "upstream {\n address = %q\n lanes = %t\n}\n", l.redis.Addr, lanes)
	for i := rules - 1; i >= 0; i-- {
		fmt.Fprintf(&hcl, "rule \"app%d\" {\n match = \"app%[1]d:*\"\n maxlen = %s\n}\n", i, maxLen)
	}
	weir, err := redistest.LaunchWeir(l.binary, hcl.String())
	if err != nil {
		return target{}, err
	}
	l.cleanups = append(l.cleanups, weir.Close)
	return target{name, addr, weir.PID(), true}, nil
}

func (l *lab) startHAProxy() (target, error) {
	addr, err := redistest.FreeAddr()
	if err != nil {
		return target{}, err
	}
	path := filepath.Join(l.dir, "haproxy.cfg")
	config := fmt.Sprintf("global\n maxconn 2000\ndefaults\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n"+
		"listen redis\n bind %s\n server redis %s\n", addr, l.redis.Addr)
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
			return target{"HAProxy", addr, cmd.Process.Pid, false}, conn.Close()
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
