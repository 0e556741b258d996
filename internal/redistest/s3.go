package redistest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The one bucket and login of an [S3].
const (
	S3Bucket    = "streams"
	S3AccessKey = "weir-test"
	S3SecretKey = "s3cr3t-of-the-test"
)

// An S3 is a `rclone serve s3` process.
type S3 struct {
	Addr string // host:port
	Dir  string // has the bucket's objects as files. The server sees changes to those once it is started again

	process *process
}

// StartS3 starts a server that lasts as long as the test. rclone must be on PATH.
func StartS3(t testing.TB) *S3 {
	t.Helper()
	addr, err := FreeAddr()
	must(t, err)
	s := &S3{Addr: addr, Dir: filepath.Join(t.TempDir(), "buckets", S3Bucket)}
	must(t, os.MkdirAll(s.Dir, 0o700))
	s.Start(t)
	t.Cleanup(s.Kill)
	return s
}

// Start starts a server that has been killed, with the same address and objects.
func (s *S3) Start(t testing.TB) {
	t.Helper()
	buckets := filepath.Dir(s.Dir)
	cmd := exec.Command("rclone", "serve", "s3", buckets, "--addr", s.Addr, "--auth-key", S3AccessKey+","+S3SecretKey, "--config", "")
	cmd.Env = []string{"HOME=" + filepath.Dir(buckets)}
	p, err := startProcess(cmd)
	must(t, err)
	s.process = p
	must(t, p.await(func() bool { return strings.Contains(p.output.String(), "Starting s3 server") }))
}

// Kill ends the server as a crash would, and keeps its objects.
func (s *S3) Kill() { s.process.kill() }
