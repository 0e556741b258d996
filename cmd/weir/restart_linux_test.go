package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"weir/internal/redistest"
)

const healthRequest = "GET /-/healthy HTTP/1.0\r\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freeAddr(t *testing.T) string {
	t.Helper()
	addr, err := redistest.FreeAddr()
	must(t, err)
	return addr
}

// send connects and writes a request. answer returns the first line of the reply that is no length, and hangs up.
func send(network, address, request string) (answer func() (string, error)) {
	conn, err := net.Dial(network, address)
	if err == nil {
		conn.SetDeadline(time.Now().Add(30 * time.Second))
		_, err = io.WriteString(conn, request+"\r\n")
	}
	return func() (string, error) {
		if conn != nil {
			defer conn.Close()
		}
		if err != nil {
			return "", err
		}
		reply := bufio.NewReader(conn)
		line, err := reply.ReadString('\n')
		if strings.HasPrefix(line, "$") {
			line, err = reply.ReadString('\n')
		}
		return strings.TrimSpace(line), err
	}
}

func clusterUpstream(seed string, first, last int) string {
	return fmt.Sprintf("upstream {\ncluster {\nseeds = %q\nadvertise_host = \"127.0.0.1\"\nports = \"%d-%d\"\n}\n}\n", seed, first, last)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func TestReusePortRefusesNoConnection(t *testing.T) {
	t.Parallel()
	const ports = 8
	first, err := redistest.FreePorts(ports)
	must(t, err)
	proxy, admin := freeAddr(t), freeAddr(t)
	file := fmt.Sprintf("listen {\naddress = %q\nreuse_port = true\n}\nadmin {\naddress = %q\nreuse_port = true\n}\n", proxy, admin) +
		clusterUpstream(redistest.StartCluster(t, 1).Nodes[0].Addr, first, first+ports-1)
	start := func() *redistest.Weir {
		w, err := redistest.LaunchWeir("weir", file)
		must(t, err)
		t.Cleanup(w.Close)
		return w
	}
	current := start()
	nodes, err := send("tcp", proxy, "CLUSTER NODES")()
	must(t, err)
	node, _, _ := strings.Cut(strings.Fields(nodes)[1], "@")

	var done atomic.Bool
	var answered atomic.Int64
	var clients sync.WaitGroup
	defer clients.Wait()
	defer done.Store(true)
	for address, request := range map[string]string{proxy: "PING", node: "PING", admin: healthRequest} {
		clients.Go(func() {
			for !done.Load() {
				_, err := send("tcp", address, request)()
				if err != nil && !errors.Is(err, io.EOF) { // a drain may close a client that it has accepted
					t.Error(err)
					return
				}
				answered.Add(1)
			}
		})
	}
	for range 4 {
		next, before := start(), answered.Load()
		redistest.Eventually(t, "clients", func() bool { return answered.Load() > before+20 || t.Failed() })
		must(t, current.Signal(syscall.SIGTERM))
		must(t, current.Wait())
		current = next
	}
}

// hold listens as systemd does for a socket unit, and never accepts.
func hold(t *testing.T, network, address string) *os.File {
	t.Helper()
	l, err := net.Listen(network, address)
	must(t, err)
	file, err := l.(interface{ File() (*os.File, error) }).File()
	must(t, err)
	t.Cleanup(func() {
		file.Close()
		l.Close()
	})
	return file
}

// activate starts weir with sockets. stop sends it SIGTERM, and wait returns its log and how it ended.
func activate(t *testing.T, file string, sockets ...*os.File) (stop func(), wait func() (string, error)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "proxy.hcl")
	must(t, os.WriteFile(path, []byte(file), 0o600))
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `LISTEN_PID=$$ exec weir run --config "$0"`, path)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "LISTEN_FDS="+strconv.Itoa(len(sockets)))
	cmd.ExtraFiles, cmd.Stderr = sockets, &log
	must(t, cmd.Start())
	wait = sync.OnceValues(func() (string, error) {
		err := cmd.Wait()
		return log.String(), err
	})
	t.Cleanup(func() {
		if log, _ := wait(); t.Failed() {
			t.Log(log)
		}
	})
	return func() { must(t, cmd.Process.Signal(syscall.SIGTERM)) }, wait
}

func wantAnswer(t *testing.T, answer func() (string, error), want string) {
	t.Helper()
	if got, err := answer(); got != want {
		t.Fatalf("got %q (%v), want %q", got, err, want)
	}
}

func TestClientsWaitInInheritedSocketsForTheNextWeir(t *testing.T) {
	t.Parallel()
	proxy, own, admin, path := freeAddr(t), freeAddr(t), freeAddr(t), filepath.Join(redistest.SocketDir(t), "s")
	file := fmt.Sprintf(`
		listen { address = %q }
		listen { address = %q }
		listen { address = "unix:%s" }
		admin { address = %q }
		upstream { address = %q }`, own, proxy, path, admin, redistest.Start(t).Addr)
	sockets := []*os.File{hold(t, "tcp", admin), hold(t, "unix", path), hold(t, "tcp", proxy)}
	for range 2 {
		tcp, local, health := send("tcp", proxy, "PING"), send("unix", path, "PING"), send("tcp", admin, healthRequest)
		stop, wait := activate(t, file, sockets...)
		wantAnswer(t, tcp, "+PONG")
		wantAnswer(t, local, "+PONG")
		wantAnswer(t, health, "HTTP/1.0 200 OK")
		wantAnswer(t, send("tcp", own, "PING"), "+PONG")
		stop()
		_, err := wait()
		must(t, err)
	}

	stray := freeAddr(t)
	_, wait := activate(t, file, hold(t, "tcp", stray))
	if log, err := wait(); err == nil || !strings.Contains(log, stray+" has no listen block") {
		t.Errorf("with a socket for no block, weir ended with %v", err)
	}
}

func TestInheritedClusterPorts(t *testing.T) {
	t.Parallel()
	first, err := redistest.FreePorts(2)
	must(t, err)
	node := redistest.StartCluster(t, 1).Nodes[0]
	sockets := []*os.File{hold(t, "tcp", loopback(first)), hold(t, "tcp", loopback(first+1))}
	waiting := []func() (string, error){send("tcp", loopback(first), "PING"), send("tcp", loopback(first+1), "PING")}
	activate(t, fmt.Sprintf("listen { address = %q }\n", freeAddr(t))+clusterUpstream(node.Addr, first, first+1), sockets...)

	var served []string
	for i, answer := range waiting {
		if got, err := answer(); got == "+PONG" {
			served = append(served, loopback(first+i))
		} else if !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("a port with no node gave %q (%v), want a reset", got, err)
		}
	}
	if len(served) != 1 {
		t.Fatalf("the node is served on %q", served)
	}
	node.Kill()
	redistest.Eventually(t, "the dead node's port to reset its clients", func() bool {
		_, err := send("tcp", served[0], "PING")()
		return errors.Is(err, syscall.ECONNRESET)
	})
	must(t, node.Restart())
	redistest.Eventually(t, "the node to be back on its port", func() bool {
		got, _ := send("tcp", served[0], "PING")()
		return got == "+PONG"
	})
}
