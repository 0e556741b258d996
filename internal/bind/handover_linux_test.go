package bind

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"weir/internal/redistest"
)

// greet accepts slowly, so that there is always a queue, until l is closed.
func greet(l net.Listener, served *atomic.Int64) {
	for range time.Tick(time.Millisecond) {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, "!")
		conn.Close()
		served.Add(1)
	}
}

// delayed counts the visits that had to send their SYN again.
var delayed atomic.Int64

func visit(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if raw, err := conn.(*net.TCPConn).SyscallConn(); err == nil {
		_ = control(raw, func(fd int) error {
			info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
			if err == nil && info.Total_retrans > 0 {
				delayed.Add(1)
			}
			return err
		})
	}
	conn.SetDeadline(time.Now().Add(30 * time.Second))
	_, err = io.ReadFull(conn, make([]byte, 1))
	return err
}

func TestHandoversLoseNoConnection(t *testing.T) {
	address, err := redistest.FreeAddr()
	must(t, err)
	var running sync.WaitGroup
	start := func() counted {
		l, served := open(t, address, true, nil), new(atomic.Int64)
		running.Go(func() { greet(l, served) })
		return counted{l, served}
	}
	current := start()
	delayed.Store(0)
	var done atomic.Bool
	var clients sync.WaitGroup
	for range 100 { // more than can be accepted within the grace
		clients.Go(func() {
			for !done.Load() {
				if err := visit(address); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 4 {
		redistest.Eventually(t, "clients", func() bool { return current.served.Load() > 20 || t.Failed() })
		next := start()
		Release(current.Listener)
		current = next
	}
	done.Store(true)
	clients.Wait()
	if n := delayed.Load(); n > 4 { // one can come just as a socket leaves the port
		t.Errorf("%d clients were not steered to the successor", n)
	}
	Release(current.Listener)
	running.Wait()
}

type counted struct {
	net.Listener
	served *atomic.Int64
}

func TestAHandoverLeavesThePortBalanced(t *testing.T) {
	address, err := redistest.FreeAddr()
	must(t, err)
	old := open(t, address, true, nil)
	var served [2]atomic.Int64
	for i := range served {
		go greet(open(t, address, true, nil), &served[i])
	}
	Release(old)
	redistest.Eventually(t, "both that remain to get clients", func() bool {
		must(t, visit(address))
		return served[0].Load() > 0 && served[1].Load() > 0
	})
}

// With no successor to steer them to, new clients must be kept out, or the queue would never empty.
func TestTheLastListenerResetsNobody(t *testing.T) {
	address, err := redistest.FreeAddr()
	must(t, err)
	l := open(t, address, true, nil)
	var served atomic.Int64
	var running sync.WaitGroup
	running.Go(func() { greet(l, &served) })
	for range 20 {
		running.Go(func() {
			err := visit(address)
			for err == nil {
				err = visit(address)
			}
			if !errors.Is(err, syscall.ECONNREFUSED) {
				t.Error(err)
			}
		})
	}
	redistest.Eventually(t, "clients", func() bool { return served.Load() > 20 })
	Release(l)
	running.Wait()
}
