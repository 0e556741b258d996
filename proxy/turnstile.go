package proxy

import (
	"os"
	"sync"
	"syscall"
)

// A turnstile holds a goroutine until those whose sockets are ready have been woken.
//
// Go looks at the network only when no goroutine can run, or after 10 ms, and
// runtime.Gosched does not change that. So on one thread, a reader that always
// finds input would keep every other client waiting. The turnstile has it wait
// for a pipe, whose readiness the runtime learns of together with theirs.
type turnstile struct {
	in, out    *os.File
	raw        syscall.RawConn       // out's
	onReadable func(fd uintptr) bool // bound once, as in socket

	mu      sync.Mutex
	turning bool // one goroutine waits for the pipe, and any others for it
	turned  sync.Cond

	// These belong to the one that waits for the pipe.
	sent  bool
	token [1]byte
}

func newTurnstile() (t *turnstile, err error) {
	t = new(turnstile)
	t.turned.L, t.onReadable = &t.mu, t.exchange
	if t.out, t.in, err = os.Pipe(); err == nil {
		t.raw, err = t.out.SyscallConn()
	}
	return t, err
}

func (t *turnstile) pass() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.turning {
		t.turned.Wait()
		return
	}
	t.turning = true
	t.mu.Unlock()
	_ = t.raw.Read(t.onReadable) // a failure costs only fairness
	t.mu.Lock()
	t.turning = false
	t.turned.Broadcast()
}

// exchange sends the token when first called, and takes it back after the wait.
func (t *turnstile) exchange(fd uintptr) (done bool) {
	if !t.sent {
		_, err := t.in.Write(t.token[:])
		t.sent = err == nil
		return !t.sent
	}
	t.sent = false
	_, _ = syscall.Read(int(fd), t.token[:])
	return true
}

func (t *turnstile) close() {
	t.in.Close()
	t.out.Close()
}
