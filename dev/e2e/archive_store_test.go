package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"weir/internal/redistest"
)

// A brittleDir is a link to a directory. It fails, even for root, while it leads to a file.
type brittleDir struct{ path, folder, file string }

func newBrittleDir(t *testing.T) brittleDir {
	t.Helper()
	parent := t.TempDir()
	d := brittleDir{filepath.Join(parent, "archive"), filepath.Join(parent, "folder"), filepath.Join(parent, "file")}
	must(t, os.Mkdir(d.folder, 0o700))
	must(t, os.WriteFile(d.file, nil, 0o600))
	d.mend(t)
	return d
}

func (d brittleDir) fail(t *testing.T) { d.leadTo(t, d.file) }
func (d brittleDir) mend(t *testing.T) { d.leadTo(t, d.folder) }

func (d brittleDir) leadTo(t *testing.T, target string) {
	t.Helper()
	must(t, os.Symlink(target, d.path+".new"))
	must(t, os.Rename(d.path+".new", d.path))
}

// A fakeS3 takes writes into a directory archive, and fails or hangs on demand, as no real server will.
type fakeS3 struct {
	url  string
	dir  string
	hold atomic.Pointer[hold]
}

// A hold keeps some writes of segments from their answer.
type hold struct {
	user, key string // empty for all
	stores    bool   // the segment is stored first

	caught   atomic.Int64
	released chan struct{}
}

func startFakeS3(t *testing.T, dir string) *fakeS3 {
	t.Helper()
	s := &fakeS3{dir: dir}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *fakeS3) block(user string) string {
	return fmt.Sprintf("archive {\nflush_after = \"0s\"\ns3 {\nendpoint = %q\nregion = \"test\"\nbucket = \"fake\"\n"+
		"access_key = %q\nsecret_key = \"unchecked\"\n}\n}\n", s.url, user)
}

func (s *fakeS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/fake/")
	if r.Method != http.MethodPut {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	content, err := io.ReadAll(httputil.NewChunkedReader(r.Body)) // signed chunks have the form of HTTP's
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body) // or the request's context would outlast its client

	h := s.hold.Load()
	held := h != nil && h.covers(r)
	if held && !h.stores && !h.wait(r) {
		return
	}
	if s.put(name, content) != nil {
		w.WriteHeader(http.StatusInternalServerError)
	} else if held && h.stores {
		h.wait(r)
	}
}

func (s *fakeS3) put(name string, content []byte) error {
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(s.dir, "upload")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err := cmp.Or(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// holdWrites returns once so many writes are held. They and later ones wait until release is called.
func (s *fakeS3) holdWrites(t *testing.T, h *hold, writes int64) (release func()) {
	t.Helper()
	release = s.beginHold(h)
	h.await(t, writes)
	return release
}

func (s *fakeS3) beginHold(h *hold) (release func()) {
	h.released = make(chan struct{})
	s.hold.Store(h)
	return func() {
		s.hold.Store(nil)
		close(h.released)
	}
}

func (h *hold) await(t *testing.T, writes int64) {
	t.Helper()
	redistest.Eventually(t, "writes to reach the store", func() bool { return h.caught.Load() >= writes })
}

func (h *hold) covers(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, ".zst") && strings.Contains(r.URL.Path, "/v1/0/"+h.key) &&
		strings.Contains(r.Header.Get("Authorization"), "Credential="+h.user)
}

// wait reports whether the client is still there.
func (h *hold) wait(r *http.Request) bool {
	h.caught.Add(1)
	select {
	case <-h.released:
		return true
	case <-r.Context().Done():
		return false
	}
}
