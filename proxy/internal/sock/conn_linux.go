package sock

import (
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLRDHUP

// The sockets never block, so the scheduler need not be told of these calls.
// Told, it hands the processor to another thread during a slow one, and waking
// threads costs more than the call. recv and send skip the file layer's checks.

func readNow(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

func writeNow(fd uintptr, p []byte) (int, error) {
	return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

func transfer(call, fd uintptr, p []byte, flags uintptr) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func yieldCore() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Undelivered reports whether conn's peer has yet to acknowledge something that was
// written to it. A reset would destroy that; on a Unix socket it destroys nothing.
func Undelivered(conn net.Conn) bool {
	var queued int
	if _, isTCP := conn.(*net.TCPConn); isTCP {
		_ = rawConn(conn).Control(func(fd uintptr) { queued, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
	}
	return queued > 0
}
