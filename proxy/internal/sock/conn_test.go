package sock

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

// connect returns both ends of a TCP connection. With hidden set, the Conn cannot reach the
// descriptor, as under TLS.
func connect(t *testing.T, hidden bool) (*Conn, net.Conn) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer ln.Close()
	peer, err := net.Dial("tcp", ln.Addr().String())
	must(err)
	conn, err := ln.Accept()
	must(err)
	yielder, err := NewYielder()
	must(err)
	t.Cleanup(func() { peer.Close(); conn.Close(); yielder.Close() })
	conn.SetDeadline(time.Now().Add(time.Minute))
	if hidden {
		return New(struct{ net.Conn }{conn}, yielder), peer
	}
	return New(conn, yielder), peer
}

func TestInputLastsUntilItIsDropped(t *testing.T) {
	sent := make([]byte, 5*BufferSize)
	for i := range sent {
		sent[i] = byte(i % 251)
	}
	for _, hidden := range []bool{false, true} {
		for _, kept := range []int{0, 1, smallSize, 2 * BufferSize} {
			c, peer := connect(t, hidden)
			go func() {
				_, _ = peer.Write(sent)
				CloseWrite(peer)
			}()
			var got []byte
			err := c.Fill()
			for ; err == nil; err = c.Fill() {
				n := max(0, len(c.Input())-kept)
				got = append(got, c.Input()[:n]...)
				c.Drop(n)
			}
			if got = append(got, c.Input()...); !errors.Is(err, io.EOF) || !bytes.Equal(got, sent) {
				t.Errorf("hidden %t, keeping %d: %d of %d bytes, then %v", hidden, kept, len(got), len(sent), err)
			}
			if kept < smallSize && cap(c.buf) > smallSize {
				t.Errorf("hidden %t: %d bytes hold on to a buffer of %d", hidden, kept, cap(c.buf))
			}
		}
	}
}

func TestTrySendLeavesWhatWouldWait(t *testing.T) {
	c, peer := connect(t, false)
	all := bytes.Repeat([]byte("0123456"), 8<<20)
	rest, err := c.TrySend(all)
	if err != nil || len(rest) == 0 || len(rest) == len(all) {
		t.Fatalf("%d of %d bytes are left; error: %v", len(rest), len(all), err)
	}
	go func() {
		_ = c.Send(rest)
		CloseWrite(c.Conn)
	}()
	if got, err := io.ReadAll(peer); err != nil || !bytes.Equal(got, all) {
		t.Errorf("%d of %d bytes arrived; error: %v", len(got), len(all), err)
	}
}

func TestReadableConsumesNothing(t *testing.T) {
	c, peer := connect(t, false)
	if c.Readable() || PeerHasLeft(c.Conn) {
		t.Fatal("a quiet connection shows an event")
	}
	_, _ = io.WriteString(peer, "x")
	for deadline := time.Now().Add(time.Minute); !c.Readable(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the input does not show")
		}
	}
	if err := c.Fill(); err != nil || string(c.Input()) != "x" || PeerHasLeft(c.Conn) {
		t.Errorf("read %q, and the peer has left: %t; error: %v", c.Input(), PeerHasLeft(c.Conn), err)
	}
}

func TestFollowLeavesTheCloseToFill(t *testing.T) {
	c, peer := connect(t, false)
	_, _ = io.WriteString(peer, "last")
	peer.Close()
	c.Follow(100*time.Millisecond, func(int) bool { return true })
	err := c.Fill()
	for err == nil {
		err = c.Fill()
	}
	if !errors.Is(err, io.EOF) || string(c.Input()) != "last" {
		t.Errorf("read %q, then %v", c.Input(), err)
	}
}
