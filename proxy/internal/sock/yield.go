package sock

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A Yielder holds a goroutine until those whose sockets are ready have been woken.
//
// Go looks at the network only when no goroutine can run, or after 10 ms, and
// runtime.Gosched does not change that. So on one thread, a reader that always
// finds input would keep every other client waiting. The Yielder has it wait
// for a pipe, whose readiness the runtime learns of together with theirs.
type Yielder struct {
	in, out    *os.File
	raw        syscall.RawConn       // out's
	onReadable func(fd uintptr) bool // bound once, as in Conn

	mu      sync.Mutex
	waiting bool // one goroutine waits for the pipe, and any others for it
	woken   sync.Cond

	// These belong to the one that waits for the pipe.
	sent  bool
	token [1]byte

	keepCore atomic.Int64 // until this time since epoch
}

// NewYielder returns a Yielder that the caller must close.
func NewYielder() (y *Yielder, err error) {
	y = new(Yielder)
	y.woken.L, y.onReadable = &y.mu, y.exchange
	if y.out, y.in, err = os.Pipe(); err == nil {
		y.raw, err = y.out.SyscallConn()
	}
	return y, err
}

var epoch = time.Now()

// shareCore offers the core to other processes: the kernel would leave a client or Redis waiting behind
// a busy thread for milliseconds. But a process that only computes takes a whole time slice, so once
// another has kept the core long, weir stops offering it for a while.
func (y *Yielder) shareCore() {
	const longTurn, keptFor = time.Millisecond, 10
	before := time.Since(epoch)
	if before < time.Duration(y.keepCore.Load()) {
		return
	}
	yieldCore()
	if away := time.Since(epoch) - before; away > longTurn {
		y.keepCore.Store(int64(before + keptFor*away))
	}
}

func (y *Yielder) yield() {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.waiting {
		y.woken.Wait()
		return
	}
	y.waiting = true
	y.mu.Unlock()
	_ = y.raw.Read(y.onReadable) // a failure costs only fairness
	y.mu.Lock()
	y.waiting = false
	y.woken.Broadcast()
}

// exchange sends the token when first called, and takes it back after the wait.
func (y *Yielder) exchange(fd uintptr) (done bool) {
	if !y.sent {
		_, err := y.in.Write(y.token[:])
		y.sent = err == nil
		return !y.sent
	}
	y.sent = false
	_, _ = syscall.Read(int(fd), y.token[:])
	return true
}

// Close closes the pipe. No Conn that uses y may read afterwards.
func (y *Yielder) Close() {
	y.in.Close()
	y.out.Close()
}
