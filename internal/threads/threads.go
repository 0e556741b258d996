// Package threads keeps a process on one thread, except while it has work in the background.
//
// On one thread, clients' commands gather into larger batches and no time goes into waking other threads.
// But Go looks at the network only when no goroutine can run, or after 10 ms. So whatever else
// computes must have threads of its own, and the kernel then lets a client go first.
package threads

import (
	"runtime"
	"sync"
	"time"
)

const (
	// widened is the number of threads during a job: enough for it, the garbage collector and the clients.
	widened = 4

	// linger spares a run of short jobs a change for each, which stops every goroutine for a moment.
	linger = 5 * time.Millisecond
)

// state is global because GOMAXPROCS is.
var state struct {
	sync.Mutex
	jobs   int
	narrow *time.Timer // nil until Manage
}

// Manage puts the process on one thread, and lets [Borrow] add more. Until then Borrow does nothing,
// so a caller that wants the GOMAXPROCS variable to fix the number does not call Manage.
func Manage() {
	state.Lock()
	defer state.Unlock()
	state.narrow = time.AfterFunc(0, narrowIfIdle)
}

// Borrow adds threads for a job, such as a sweep, a reload or a request to the admin port, until the job
// calls giveBack. Nothing that a client waits for may call it, since the change stops every goroutine.
func Borrow() (giveBack func()) {
	state.Lock()
	defer state.Unlock()
	state.jobs++
	if state.narrow != nil {
		runtime.GOMAXPROCS(widened)
	}
	return endJob
}

func endJob() {
	state.Lock()
	defer state.Unlock()
	state.jobs--
	if state.narrow != nil && state.jobs == 0 {
		state.narrow.Reset(linger)
	}
}

func narrowIfIdle() {
	state.Lock()
	defer state.Unlock()
	if state.jobs == 0 {
		runtime.GOMAXPROCS(1)
	}
}
