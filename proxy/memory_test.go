package proxy

import (
	"io"
	"runtime"
	"strings"
	"testing"

	"weir/proxy/internal/sock"
)

func needPools(t *testing.T) {
	if raceDetector {
		t.Skip("under the race detector, sync.Pool drops buffers on purpose")
	}
}

// bytesPerRun returns what the whole process allocates for each call of f, on one thread as in weir run.
func bytesPerRun(runs int, f func()) int {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	f()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range runs {
		f()
	}
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc-before.TotalAlloc) / runs
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	needPools(t)
	t.Run("plain", func(t *testing.T) { wantNoAllocations(t, newRig(t, capped)) })
	t.Run("noting traffic", func(t *testing.T) { wantNoAllocations(t, newTrafficRig(t, capped)) })
}

func wantNoAllocations(t *testing.T, r *rig) {
	w, reply := r.onLane(""), make([]byte, 4096)
	for _, command := range []string{"XADD s * f v", "XADD s" + strings.Repeat("k", 100) + " * f v", "XADD other * f v", "GET k", "XRANGE s - + COUNT 1", "XREADGROUP GROUP g c STREAMS s >"} {
		w.do("XGROUP CREATE s g $", command)
		request := []byte(encode(command))
		roundTrip := func() {
			if _, err := w.Write(request); err != nil {
				t.Fatal(err)
			}
			if _, err := w.Read(reply); err != nil {
				t.Fatal(err)
			}
		}
		// The count is the whole process's, so a probe of Redis can spoil one try.
		if n := min(testing.AllocsPerRun(1000, roundTrip), testing.AllocsPerRun(1000, roundTrip), testing.AllocsPerRun(1000, roundTrip)); n != 0 {
			t.Errorf("%s: %v allocations", command, n)
		}
	}
}

func TestBusyLaneKeepsItsBuffers(t *testing.T) {
	needPools(t)
	const pipeline = 32
	r := newRig(t, capped)
	clients := make([]*wire, 24)
	for i := range clients {
		clients[i] = r.onLane("")
	}
	batch := []byte(strings.Repeat(encode("XADD snone NOMKSTREAM * f "+strings.Repeat("v", 1000)), pipeline))
	replies := make([]byte, pipeline*len("$-1\r\n"))
	allocated := bytesPerRun(50, func() {
		for _, w := range clients {
			if _, err := w.Write(batch); err != nil {
				t.Fatal(err)
			}
		}
		for _, w := range clients {
			if _, err := io.ReadFull(w.Conn, replies); err != nil {
				t.Fatal(err)
			}
		}
	})
	if sent := len(clients) * len(batch); allocated > sent/2 {
		t.Errorf("%d bytes were allocated for every %d sent", allocated, sent)
	}
}

func TestClosedClientsGiveTheirBuffersBack(t *testing.T) {
	needPools(t)
	r := newRig(t, capped)
	allocated := bytesPerRun(200, func() {
		w := r.dial()
		w.want("XADD s * f v", "1")
		w.closeWrite()
		w.wantClosed()
	})
	if allocated > sock.BufferSize/2 {
		t.Errorf("%d bytes were allocated for each client", allocated)
	}
}
