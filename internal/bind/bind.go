// Package bind opens weir's ports, and lets go of them so that the next weir misses no connection.
package bind

import (
	"context"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

const unixPrefix = "unix:"

// Open listens at address, which is host:port or unix:path. It uses the inherited socket with that
// address, if there is one. Otherwise reusePort lets other processes of the same user bind a TCP port too.
func Open(address string, reusePort bool, inherited *Inherited) (net.Listener, error) {
	if socket := inherited.find(address); socket != nil {
		return net.FileListener(socket.file) // a copy of the descriptor: closing it leaves the socket as it is
	}
	if path, ok := strings.CutPrefix(address, unixPrefix); ok {
		return openUnix(path)
	}
	if !reusePort {
		return net.Listen("tcp", address)
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	}}
	config.SetMultipathTCP(false) // such a socket takes no filter
	l, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	return &sharedPort{TCPListener: l.(*net.TCPListener)}, nil
}

// WithPort returns the TCP address on the same host as address, with another port.
// The listeners of a cluster's nodes have such addresses.
func WithPort(address string, port int) string {
	host, _, _ := net.SplitHostPort(address)
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// A sharedPort is a listener with SO_REUSEPORT.
type sharedPort struct {
	*net.TCPListener
	released atomic.Bool // it has stopped listening, and is about to be closed
}

func (p *sharedPort) Accept() (net.Conn, error) {
	conn, err := p.TCPListener.Accept()
	if err != nil && p.released.Load() {
		return nil, net.ErrClosed
	}
	return conn, err
}

// Release closes listeners that came from Open, all at the same time. A shared port first takes in the
// connections that are on their way to it, so the caller must go on accepting until Accept fails.
func Release(listeners ...net.Listener) {
	var closing sync.WaitGroup
	for _, l := range listeners {
		closing.Go(func() {
			if port, ok := l.(*sharedPort); ok {
				port.handOver()
			}
			l.Close()
		})
	}
	closing.Wait()
}

func control(raw syscall.RawConn, do func(fd int) error) (err error) {
	if closed := raw.Control(func(fd uintptr) { err = do(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
