package sock

import (
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

// A flood is a peer whose next bytes are always there, which no real one can guarantee.
type flood struct {
	net.Conn
	size int
}

func (f flood) Read(p []byte) (int, error) { return min(len(p), f.size), nil }

func TestFloodsLetOtherReadersRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	yielder, err := NewYielder()
	if err != nil {
		t.Fatal(err)
	}
	defer yielder.Close()
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	defer in.Close()

	for _, size := range []int{1, BufferSize} {
		var floods sync.WaitGroup
		var reads atomic.Int64
		var served atomic.Bool
		for i := range 3 {
			floods.Go(func() {
				if i == 0 {
					_, _ = in.WriteString("x")
				}
				for s := New(flood{size: size}, yielder); !served.Load() && s.Fill() == nil; s.Drop(len(s.Input())) {
					reads.Add(1)
				}
			})
		}
		_, err := out.Read(make([]byte, 1))
		served.Store(true)
		floods.Wait()
		if most := int64(3 * 4 * (1 + turnSize/(size+readCost))); err != nil || reads.Load() > most {
			t.Errorf("a ready reader waited for %d reads of %d bytes, want at most %d; error: %v", reads.Load(), size, most, err)
		}
	}
}
