package threads

import (
	"runtime"
	"testing"

	"weir/internal/redistest"
)

func TestThreadsLastAsLongAsSomeJob(t *testing.T) {
	onOne := func() bool { return runtime.GOMAXPROCS(0) == 1 }
	Manage()
	redistest.Eventually(t, "one thread", onOne)
	first, second := Borrow(), Borrow()
	first()
	narrowIfIdle()
	if n := runtime.GOMAXPROCS(0); n != widened {
		t.Errorf("%d threads during a job", n)
	}
	second()
	redistest.Eventually(t, "one thread again", onOne)
}
