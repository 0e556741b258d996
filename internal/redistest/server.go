// Package redistest starts real servers, and weir itself, for tests, the demo and the benchmark.
//
// The server is the program named by WEIR_TEST_SERVER, or else redis-server or valkey-server
// on PATH. Everything listens on loopback and keeps its files in a temporary directory.
package redistest

import (
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A Server is a Redis or Valkey process. Restart must not run beside its other methods.
type Server struct {
	Addr string // host:port
	Port int

	dir     string
	args    []string
	tls     *tls.Config // how to reach it, if it speaks TLS
	process *process
}

// Launch starts a server that saves nothing, unless args, which are extra flags, say otherwise.
// The caller closes it.
func Launch(args ...string) (*Server, error) { return launch("", "--port", args) }

// Start launches a server that lasts as long as the test.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, "", "--port", args)
}

func start(t testing.TB, conf, portFlag string, args []string) *Server {
	t.Helper()
	s, err := launch(conf, portFlag, args)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// launch tries again if another process takes the chosen port first.
func launch(conf, portFlag string, args []string) (s *Server, err error) {
	for range 10 {
		s, err = launchOnce(conf, portFlag, args)
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), "address already in use") {
			break
		}
	}
	return s, err
}

func launchOnce(conf, portFlag string, args []string) (*Server, error) {
	port, err := freePortsFrom(lowestServerPort, 1)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "redistest")
	if err != nil {
		return nil, err
	}
	confPath := filepath.Join(dir, "server.conf")
	s := &Server{Addr: loopback(port), Port: port, dir: dir, args: slices.Concat(
		[]string{confPath, portFlag, strconv.Itoa(port), "--bind", "127.0.0.1"},
		args,
		[]string{"--loglevel", "notice", "--logfile", ""},
	)}
	if conf == "" {
		conf = "save \"\"\nrepl-diskless-sync-delay 0\n"
	}
	if err = os.WriteFile(confPath, []byte(conf), 0o600); err == nil {
		err = s.run()
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, err
	}
	return s, nil
}

// Readiness is read from the child's own log: whatever answers on the port might be someone else's server.
var readyLine = regexp.MustCompile(`Ready to accept connections|\+monitor master`)

func (s *Server) run() error {
	binary, err := serverBinary()
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, s.args...)
	cmd.Dir = s.dir
	p, err := startProcess(cmd)
	if err != nil {
		return err
	}
	s.process = p
	return p.await(func() bool { return readyLine.MatchString(s.Log()) })
}

// Close kills the server and removes its files.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.dir)
}

// Kill ends the server as a crash would, and keeps its files.
func (s *Server) Kill() { s.process.kill() }

// Restart kills the server if it is running, and starts it with the same address, flags and files.
func (s *Server) Restart() error {
	s.Kill()
	return s.run()
}

// Freeze stops the process: the kernel still accepts connections, but nothing answers.
func (s *Server) Freeze() { _ = s.process.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { _ = s.process.cmd.Process.Signal(syscall.SIGCONT) }

// PID returns the server's process ID.
func (s *Server) PID() int { return s.process.cmd.Process.Pid }

// Log returns what the server has logged since it last started.
func (s *Server) Log() string { return s.process.output.String() }

// Client returns a client for database 0 that lasts as long as the test.
// It knows the password that the server was given with --requirepass.
func (s *Server) Client(t testing.TB) *redis.Client {
	t.Helper()
	opts := &redis.Options{Addr: s.Addr, TLSConfig: s.tls, ReadTimeout: patience, DialerRetries: 1}
	if i := slices.Index(s.args, "--requirepass"); i >= 0 {
		opts.Password = s.args[i+1]
	}
	client := redis.NewClient(opts)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Has reports whether the server knows a command: "spublish" marks Redis 7.0, "xdelex" Redis 8.2.
func (s *Server) Has(t testing.TB, command string) bool {
	t.Helper()
	info, err := s.Client(t).Do(t.Context(), "COMMAND", "INFO", command).Slice()
	must(t, err)
	return info[0] != nil
}

// IsValkey reports whether the server is Valkey.
func (s *Server) IsValkey(t testing.TB) bool {
	t.Helper()
	return strings.Contains(s.Client(t).Info(t.Context(), "server").Val(), "server_name:valkey")
}

// TakesExactMinID reports whether the server is one to which weir may send "MINID =".
func (s *Server) TakesExactMinID(t testing.TB) bool {
	t.Helper()
	return s.IsValkey(t) || strings.Contains(s.Client(t).Info(t.Context(), "server").Val(), "redis_version:7.0.")
}

// StartReplica starts a replica of primary, and returns once it is in sync.
func StartReplica(t testing.TB, primary *Server, args ...string) *Server {
	t.Helper()
	s := Start(t, append([]string{"--replicaof", "127.0.0.1", strconv.Itoa(primary.Port)}, args...)...)
	s.awaitSync(t, primary)
	return s
}

func (s *Server) awaitSync(t testing.TB, primary *Server) {
	t.Helper()
	own, theirs := s.Client(t), primary.Client(t)
	Eventually(t, "the replica to be in sync", func() bool {
		return strings.Contains(own.Info(t.Context(), "replication").Val(), "master_link_status:up") &&
			strings.Contains(theirs.Info(t.Context(), "replication").Val(), "port="+strconv.Itoa(s.Port)+",state=online")
	})
}
