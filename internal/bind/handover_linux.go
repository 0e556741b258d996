package bind

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	handshakeGrace = 50 * time.Millisecond // a round trip to any client that is near enough to use Redis
	queuePatience  = time.Second           // for an accept loop that is out of descriptors
)

// dropSYN is a socket filter, which sees a segment from its TCP header on.
var dropSYN = func() []unix.SockFilter {
	const flagsOffset, syn, ack, wholeSegment = 13, 0x02, 0x10, 1<<32 - 1
	return []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		{Code: unix.BPF_RET | unix.BPF_K, K: wholeSegment},
	}
}()

// pickSecond gives a port's new connections to the second socket that was bound to it, which
// is the successor of the oldest. If there is no second, Linux picks as usual.
var pickSecond = []unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K, K: 1}}

// handOver leaves the socket with nothing that closing it would reset: Linux does not pass
// a listener's queue or its handshakes on to the others that share the port.
//
// The filter, dropSYN, would ensure that alone. But a client sends a dropped SYN again only after
// a second, so the steering, pickSecond, keeps SYNs away from the filter.
func (p *sharedPort) handOver() {
	raw, err := p.SyscallConn()
	if err != nil {
		return
	}
	_ = control(raw, attach(unix.SO_ATTACH_REUSEPORT_CBPF, pickSecond))
	_ = control(raw, attach(unix.SO_ATTACH_FILTER, dropSYN))
	time.Sleep(handshakeGrace)
	for limit := time.Now().Add(queuePatience); time.Now().Before(limit); time.Sleep(time.Millisecond) {
		var queued bool
		_ = control(raw, func(fd int) error {
			info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
			queued = err == nil && info.Unacked > 0 // on a listener, the length of its queue
			return err
		})
		if !queued {
			break
		}
	}
	// The steering belongs to the port, and would outlive this socket. Once it is gone, SYNs reach the filter
	// again. So shutdown takes the socket off the port at once, where Close would first wait for Accept to wake.
	_ = control(raw, func(fd int) error {
		p.released.Store(true)
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_REUSEPORT_BPF, 0)
		return unix.Shutdown(fd, unix.SHUT_RD)
	})
}

func attach(option int, program []unix.SockFilter) func(fd int) error {
	return func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, option, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	}
}
