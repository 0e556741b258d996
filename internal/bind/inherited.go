package bind

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Inherited is the listening sockets that a service manager has passed to weir. They stay the
// manager's, so connections wait in them while no weir runs. Nil holds none.
type Inherited struct{ sockets []*inheritedSocket }

type inheritedSocket struct {
	file *os.File
	addr net.Addr
}

// Inherit takes charge of files. It fails unless each is a socket for one of the addresses,
// since the clients of any other would wait for ever.
func Inherit(files []*os.File, addresses []string) (*Inherited, error) {
	in := new(Inherited)
	for i, file := range files {
		l, err := net.FileListener(file)
		if err != nil {
			return nil, fmt.Errorf("inherited socket %d of %d is not a stream socket; use only ListenStream in the socket unit: %w", i+1, len(files), err)
		}
		in.sockets = append(in.sockets, &inheritedSocket{file, l.Addr()})
		listens := isListening(l)
		l.Close()
		if !listens {
			return nil, fmt.Errorf("inherited socket %d of %d is one client's connection; set Accept=no in the socket unit", i+1, len(files))
		}
	}
	wanted := make(map[*inheritedSocket]bool)
	for _, address := range addresses {
		wanted[in.find(address)] = true
	}
	for _, socket := range in.sockets {
		if !wanted[socket] {
			return nil, fmt.Errorf("the inherited socket %s has no listen block, admin block or cluster port of its own; "+
				"give ListenStream in the socket unit the same address as the configuration", socket.addr)
		}
	}
	return in, nil
}

func isListening(l net.Listener) bool {
	accepts := 1 // macOS does not tell
	if raw, err := l.(syscall.Conn).SyscallConn(); err == nil {
		_ = control(raw, func(fd int) error {
			if n, err := syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_ACCEPTCONN); err == nil {
				accepts = n
			}
			return nil
		})
	}
	return accepts != 0
}

// Has reports whether Open would use an inherited socket for address.
func (in *Inherited) Has(address string) bool { return in.find(address) != nil }

// Close gives up weir's hold on the sockets, but for the listeners that Open has returned.
func (in *Inherited) Close() {
	for _, socket := range in.all() {
		socket.file.Close()
	}
}

func (in *Inherited) all() []*inheritedSocket {
	if in == nil {
		return nil
	}
	return in.sockets
}

func (in *Inherited) find(address string) *inheritedSocket {
	for _, socket := range in.all() {
		if socket.serves(address) {
			return socket
		}
	}
	return nil
}

func (s *inheritedSocket) serves(address string) bool {
	if path, ok := strings.CutPrefix(address, unixPrefix); ok {
		file, _ := os.Stat(s.addr.String())
		return s.addr.Network() == "unix" && (path == s.addr.String() || names(path, file))
	}
	bound, ok := s.addr.(*net.TCPAddr)
	if !ok || !strings.HasSuffix(address, ":"+strconv.Itoa(bound.Port)) {
		return false
	}
	wanted, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return false
	}
	everywhere := wanted.IP == nil || wanted.IP.IsUnspecified() // Go binds all three spellings alike
	return wanted.IP.Equal(bound.IP) || everywhere && bound.IP.IsUnspecified()
}
