//go:build !linux

package sock

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLHUP

func readNow(fd uintptr, p []byte) (int, error)  { return transfer(unix.Read, fd, p) }
func writeNow(fd uintptr, p []byte) (int, error) { return transfer(unix.Write, fd, p) }

func transfer(call func(int, []byte) (int, error), fd uintptr, p []byte) (int, error) {
	for {
		if n, err := call(int(fd), p); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func yieldCore() {}

// Undelivered is known only on Linux.
func Undelivered(net.Conn) bool { return false }
