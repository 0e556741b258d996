package proxy

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	bufferSize = 128 << 10 // holds any request that the guard does not stream
	smallSize  = 2 << 10

	// A reader lets the others have their turn once it has read turnSize bytes
	// without a wait. Each read counts for readCost more than it brings.
	turnSize = 2 * bufferSize
	readCost = 4 << 10
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func getBuffer() []byte { return buffers.Get().(*[bufferSize]byte)[:0] }

// putBuffer takes back a buffer. One that has grown is left to the collector.
func putBuffer(b []byte) {
	if cap(b) == bufferSize {
		buffers.Put((*[bufferSize]byte)(b[:bufferSize]))
	}
}

// A socket is a connection that holds a buffer only while it has input, and can
// try a write without waiting. One goroutine may read and one may write at a time.
type socket struct {
	net.Conn
	raw syscall.RawConn // nil under TLS

	buf   []byte
	start int    // the input is buf[start:]
	small []byte // holds a little input during a wait; made on first need

	turns *turnstile
	used  int // of this turn

	// The callbacks for raw are bound once and pass their values here, because a
	// closure for each call would allocate.
	onReadable, onWritable func(fd uintptr) (done bool)
	readErr, writeErr      error
	unwritten              []byte
	mayWait                bool
}

func newSocket(conn net.Conn, turns *turnstile) *socket {
	s := &socket{Conn: conn, raw: rawConn(conn), turns: turns}
	s.onReadable, s.onWritable = s.readFD, s.writeFD
	return s
}

func rawConn(conn net.Conn) syscall.RawConn {
	if c, ok := conn.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// input returns what has been read and not dropped. It is valid until fill.
func (s *socket) input() []byte { return s.buf[s.start:] }

func (s *socket) drop(n int) { s.start += n }

// fill waits for more input.
func (s *socket) fill() (err error) {
	if s.used >= turnSize {
		s.turns.pass()
		s.used = 0
	}
	if s.raw == nil {
		err = s.fillTLS()
	} else if err = s.raw.Read(s.onReadable); err == nil {
		err = s.readErr
	}
	if err != nil {
		s.shrink()
	}
	return err
}

func (s *socket) readFD(fd uintptr) (done bool) {
	n, err := readNow(fd, s.room())
	switch {
	case err == syscall.EAGAIN: //nolint:errorlint // a bare errno, on the hot path
		s.shrink()
		s.used = 0
		return false
	case err != nil:
		s.readErr = err
	case n == 0:
		s.readErr = io.EOF
	default:
		s.took(n)
	}
	return true
}

// took adds n bytes that were read into the free space to the input.
func (s *socket) took(n int) {
	s.buf = s.buf[:len(s.buf)+n]
	s.used += n + readCost
}

// follow calls handle with the size of each read for as long as it returns true,
// but for no longer than d. It leaves errors for the next fill to find.
//
// fill must try a read before it waits, and that read nearly always finds nothing.
// follow takes a short read to mean the same, and saves the call. The price is that
// it can miss a close that came together with data, until d is up.
func (s *socket) follow(d time.Duration, handle func(n int) bool) {
	if s.raw == nil {
		return
	}
	s.SetReadDeadline(time.Now().Add(d))
	defer s.SetReadDeadline(time.Time{})
	_ = s.raw.Read(func(fd uintptr) (done bool) {
		before := len(s.input())
		if !s.readFD(fd) {
			return false
		}
		mayHaveMore := len(s.buf) == cap(s.buf)
		if s.readErr != nil || !handle(len(s.input())-before) || mayHaveMore {
			return true
		}
		s.shrink()
		s.used = 0
		return false
	})
}

func (s *socket) fillTLS() error {
	// There is no telling whether this read will wait, unless the last filled its buffer.
	if len(s.buf) == 0 || len(s.buf) < cap(s.buf) {
		s.shrink()
	}
	if s.buf == nil {
		s.buf = s.smallBuffer()
	}
	room := s.buf[len(s.buf):cap(s.buf)]
	if len(room) == 0 || s.start > 0 {
		room = s.room()
	}
	n, err := s.Read(room)
	if n == 0 {
		return err
	}
	s.took(n)
	return nil // a TLS error comes again with the next read
}

// room returns ample free space after the input.
func (s *socket) room() []byte {
	switch {
	case cap(s.buf) < bufferSize:
		s.buf = append(getBuffer(), s.input()...)
	case s.start > 0:
		s.buf = s.buf[:copy(s.buf, s.input())]
	case len(s.buf) == cap(s.buf):
		s.buf = slices.Grow(s.buf, len(s.buf))
	}
	s.start = 0
	return s.buf[len(s.buf):cap(s.buf)]
}

// shrink gives the buffer back before a wait or at the end, unless there is much input in it.
func (s *socket) shrink() {
	input, large := s.input(), s.buf
	switch {
	case len(input) == 0:
		s.buf = nil
	case len(input) < smallSize:
		s.buf = append(s.smallBuffer(), input...)
	default:
		return
	}
	s.start = 0
	putBuffer(large)
}

func (s *socket) smallBuffer() []byte {
	if s.small == nil {
		s.small = make([]byte, 0, smallSize)
	}
	return s.small
}

// write writes all of p.
func (s *socket) write(p []byte) error {
	if s.raw == nil {
		_, err := s.Write(p)
		return err
	}
	_, err := s.writeRaw(p, true)
	return err
}

// tryWrite writes as much of p as it can without waiting, and returns the rest.
func (s *socket) tryWrite(p []byte) (rest []byte, err error) {
	if s.raw == nil {
		return p, nil
	}
	return s.writeRaw(p, false)
}

func (s *socket) writeRaw(p []byte, mayWait bool) (rest []byte, err error) {
	s.unwritten, s.mayWait = p, mayWait
	if err = s.raw.Write(s.onWritable); err == nil {
		err = s.writeErr
	}
	rest, s.unwritten = s.unwritten, nil
	return rest, err
}

func (s *socket) writeFD(fd uintptr) (done bool) {
	for len(s.unwritten) > 0 {
		n, err := writeNow(fd, s.unwritten)
		if err == syscall.EAGAIN { //nolint:errorlint // a bare errno, on the hot path
			return !s.mayWait
		}
		if err != nil {
			s.writeErr = err
			break
		}
		s.unwritten = s.unwritten[n:]
	}
	return true
}

// peerHasLeft reports, without reading, whether the other end has stopped writing.
func (s *socket) peerHasLeft() bool { return s.poll(pollHangUp) }

// readable reports, without reading, whether more input or its end has arrived.
func (s *socket) readable() bool { return s.poll(unix.POLLIN) }

// poll reports whether one of the events has occurred, or the connection is broken.
func (s *socket) poll(events int16) (occurred bool) {
	raw := rawConn(bare(s.Conn))
	return raw == nil || raw.Control(func(fd uintptr) {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0)
		occurred = err == nil && n > 0
	}) != nil || occurred
}

// bare returns the connection beneath any TLS, whose Close never waits for the peer.
func bare(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}

// closeWrite tells the peer that nothing more will come.
func closeWrite(conn net.Conn) {
	if c, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = c.CloseWrite() // if it fails, so will the next read
	}
	if under := bare(conn); under != conn {
		closeWrite(under)
	}
}
