// Package sock reads and writes connections with few system calls, holds a buffer only for
// those that have input, and keeps a flood on one of them from holding up the others.
package sock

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

// BufferSize holds any request that resp.Guard does not stream.
const BufferSize = 128 << 10

const (
	smallSize = 2 << 10

	// A reader lets the others have their turn once it has read turnSize bytes
	// without a wait. Each read counts for readCost more than it brings.
	turnSize = 2 * BufferSize
	readCost = 4 << 10
)

var buffers = sync.Pool{New: func() any { return new([BufferSize]byte) }}

// GetBuffer returns an empty buffer with room for [BufferSize] bytes.
func GetBuffer() []byte { return buffers.Get().(*[BufferSize]byte)[:0] }

// PutBuffer takes back a buffer. One that has grown is left to the collector.
func PutBuffer(b []byte) {
	if cap(b) == BufferSize {
		buffers.Put((*[BufferSize]byte)(b[:BufferSize]))
	}
}

// Recycle empties a slice for reuse, unless an idle client would hold too much with it.
func Recycle[T any](s []T) []T {
	const keep = 1024
	if cap(s) > keep {
		return nil
	}
	return s[:0]
}

// Signal wakes whoever waits on c, now or next. c must have room for one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// A Conn is a connection that holds a buffer only while it has input, and can
// try a write without waiting. One goroutine may read and one may write at a time.
type Conn struct {
	net.Conn
	raw syscall.RawConn // nil under TLS

	buf   []byte
	start int    // the input is buf[start:]
	small []byte // holds a little input during a wait; made on first need

	yielder *Yielder
	used    int // of this turn

	// The callbacks for raw are bound once and pass their values here, because a
	// closure for each call would allocate.
	onReadable, onWritable func(fd uintptr) (done bool)
	readErr, writeErr      error
	unwritten              []byte
	mayWait                bool
}

// New wraps conn, which the caller still has to close.
func New(conn net.Conn, yielder *Yielder) *Conn {
	c := &Conn{Conn: conn, raw: rawConn(conn), yielder: yielder}
	c.onReadable, c.onWritable = c.readFD, c.writeFD
	return c
}

func rawConn(conn net.Conn) syscall.RawConn {
	if c, ok := conn.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// Input returns what has been read and not dropped. It is valid until Fill.
func (c *Conn) Input() []byte { return c.buf[c.start:] }

// Drop removes the first n bytes of the input.
func (c *Conn) Drop(n int) { c.start += n }

// Yield lets other connections have their turn, and other processes that wait for this core. Only the reader may call it.
func (c *Conn) Yield() {
	c.yielder.shareCore()
	c.yielder.yield()
	c.used = 0
}

// Fill waits for more input.
func (c *Conn) Fill() (err error) {
	if c.used >= turnSize {
		c.yielder.yield()
		c.used = 0
	}
	if c.raw == nil {
		err = c.fillTLS()
	} else if err = c.raw.Read(c.onReadable); err == nil {
		err = c.readErr
	}
	if err != nil {
		c.shrink()
	}
	return err
}

func (c *Conn) readFD(fd uintptr) (done bool) {
	n, err := readNow(fd, c.room())
	switch {
	case err == syscall.EAGAIN: //nolint:errorlint // a bare errno, on the hot path
		c.shrink()
		c.used = 0
		return false
	case err != nil:
		c.readErr = err
	case n == 0:
		c.readErr = io.EOF
	default:
		c.took(n)
	}
	return true
}

// took adds n bytes that were read into the free space to the input.
func (c *Conn) took(n int) {
	c.buf = c.buf[:len(c.buf)+n]
	c.used += n + readCost
}

// Follow calls handle with the size of each read for as long as it returns true,
// but for no longer than d. It leaves errors for the next Fill to find.
//
// Fill must try a read before it waits, and that read nearly always finds nothing.
// Follow takes a short read to mean the same, and saves the call. The price is that
// it can miss a close that came together with data, until d is up.
func (c *Conn) Follow(d time.Duration, handle func(n int) bool) {
	if c.raw == nil {
		return
	}
	c.SetReadDeadline(time.Now().Add(d))
	defer c.SetReadDeadline(time.Time{})
	_ = c.raw.Read(func(fd uintptr) (done bool) {
		before := len(c.Input())
		if read := c.readFD(fd); !read {
			return false
		}
		mayHaveMore := len(c.buf) == cap(c.buf)
		if c.readErr != nil {
			return true
		}
		if goOn := handle(len(c.Input()) - before); !goOn || mayHaveMore {
			return true
		}
		c.shrink()
		c.used = 0
		return false
	})
}

func (c *Conn) fillTLS() error {
	// There is no telling whether this read will wait, unless the last filled its buffer.
	if len(c.buf) == 0 || len(c.buf) < cap(c.buf) {
		c.shrink()
	}
	if c.buf == nil {
		c.buf = c.smallBuffer()
	}
	room := c.buf[len(c.buf):cap(c.buf)]
	if len(room) == 0 || c.start > 0 {
		room = c.room()
	}
	n, err := c.Read(room)
	if n == 0 {
		return err
	}
	c.took(n)
	return nil // a TLS error comes again with the next read
}

// room returns ample free space after the input.
func (c *Conn) room() []byte {
	switch {
	case cap(c.buf) < BufferSize:
		c.buf = append(GetBuffer(), c.Input()...)
	case c.start > 0:
		c.buf = c.buf[:copy(c.buf, c.Input())]
	case len(c.buf) == cap(c.buf):
		c.buf = slices.Grow(c.buf, len(c.buf))
	}
	c.start = 0
	return c.buf[len(c.buf):cap(c.buf)]
}

// shrink gives the buffer back before a wait or at the end, unless there is much input in it.
func (c *Conn) shrink() {
	input, large := c.Input(), c.buf
	switch {
	case len(input) == 0:
		c.buf = nil
	case len(input) < smallSize:
		c.buf = append(c.smallBuffer(), input...)
	default:
		return
	}
	c.start = 0
	PutBuffer(large)
}

func (c *Conn) smallBuffer() []byte {
	if c.small == nil {
		c.small = make([]byte, 0, smallSize)
	}
	return c.small
}

// Send writes all of p.
func (c *Conn) Send(p []byte) error {
	if c.raw == nil {
		_, err := c.Write(p)
		return err
	}
	_, err := c.writeRaw(p, true)
	return err
}

// TrySend writes as much of p as it can without waiting, and returns the rest.
func (c *Conn) TrySend(p []byte) (rest []byte, err error) {
	if c.raw == nil {
		return p, nil
	}
	return c.writeRaw(p, false)
}

func (c *Conn) writeRaw(p []byte, mayWait bool) (rest []byte, err error) {
	c.unwritten, c.mayWait = p, mayWait
	if err = c.raw.Write(c.onWritable); err == nil {
		err = c.writeErr
	}
	rest, c.unwritten = c.unwritten, nil
	return rest, err
}

func (c *Conn) writeFD(fd uintptr) (done bool) {
	for len(c.unwritten) > 0 {
		n, err := writeNow(fd, c.unwritten)
		if err == syscall.EAGAIN { //nolint:errorlint // a bare errno, on the hot path
			return !c.mayWait
		}
		if err != nil {
			c.writeErr = err
			break
		}
		c.unwritten = c.unwritten[n:]
	}
	return true
}

// PeerHasLeft reports, without reading, whether the other end has stopped writing.
func PeerHasLeft(conn net.Conn) bool { return poll(conn, pollHangUp) }

// Readable reports, without reading, whether more input or its end has arrived.
func (c *Conn) Readable() bool { return poll(c.Conn, unix.POLLIN) }

// poll reports whether one of the events has occurred, or the connection is broken.
func poll(conn net.Conn, events int16) (occurred bool) {
	raw := rawConn(Bare(conn))
	if raw == nil {
		return true
	}
	err := raw.Control(func(fd uintptr) {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0)
		occurred = err == nil && n > 0
	})
	return err != nil || occurred
}

// Bare returns the connection beneath any TLS, whose Close never waits for the peer.
func Bare(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}

// Reset closes conn, and discards what is still on its way. Unlike an orderly close,
// it does not leave the local port taken for a minute.
func Reset(conn net.Conn) {
	conn = Bare(conn)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it fails only if conn is closed
	}
	conn.Close()
}

// CloseWrite tells the peer that nothing more will come.
func CloseWrite(conn net.Conn) {
	if c, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = c.CloseWrite() // if it fails, so will the next read
	}
	if under := Bare(conn); under != conn {
		CloseWrite(under)
	}
}
