package redistest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"
)

// Disguise returns an address at which the server answers with one text in place of another,
// of the same length. It is for short replies that no server at hand would give.
func (s *Server) Disguise(t testing.TB, text, with string) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", loopback(0))
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	t.Cleanup(func() { listener.Close() })
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { s.relay(client, replacer{client, []byte(text), []byte(with)}) })
		}
	})
	return listener.Addr().String()
}

// relay returns when either side closes.
func (s *Server) relay(client net.Conn, replies io.Writer) {
	defer client.Close()
	server, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(replies, server)
}

type replacer struct {
	w          io.Writer
	text, with []byte
}

func (r replacer) Write(p []byte) (int, error) { return r.w.Write(bytes.ReplaceAll(p, r.text, r.with)) }
