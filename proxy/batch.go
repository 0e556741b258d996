package proxy

import (
	"weir/proxy/internal/lane"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
	"weir/resp"
)

// A request is what is kept of a command until its reply, with the counters that the reply goes to.
type request = pairing.Request[lane.Counters]

// A batch is the commands that go out in one write.
type batch struct {
	bytes    []byte
	requests []request
	ownOnly  bool // it has something that may not take a lane
}

// buffer returns the bytes, to append to.
func (b *batch) buffer() []byte {
	if b.bytes == nil {
		b.bytes = sock.GetBuffer()
	}
	return b.bytes
}

// addOwn adds bytes that must take the client's own connection.
func (b *batch) addOwn(p []byte) {
	if len(p) > 0 {
		b.bytes, b.ownOnly = append(b.buffer(), p...), true
	}
}

// addOwnWith is like addOwn for r, with arg in the place of its arguments from an index on.
func (b *batch) addOwnWith(r *resp.Request, from int, arg string) {
	b.bytes, b.ownOnly = r.AppendSpliced(b.buffer(), from, r.Argc, [][]byte{[]byte(arg)}), true
}

// fitsLane reports whether r is small, and framed so that no server closes the connection over it.
func fitsLane(r *resp.Request) bool {
	return r.Form == resp.Whole && !r.Irregular && len(r.Raw) <= lane.MaxCommand
}
