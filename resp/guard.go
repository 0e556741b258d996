// Package resp finds the boundaries in both directions of a Redis connection,
// without changing a byte and without holding a value.
//
// It has redcon split and encode commands, but redcon's server cannot face clients. Version 1.6.4
// panics on a huge length, spins on a huge count, drops a good command that comes before a bad one,
// buffers a whole value, closes at EOF before the replies are in, and allocates for every command.
package resp

import (
	"bytes"
	"math"

	"github.com/tidwall/redcon"
)

// MaxRequest is the size past which a [Guard] streams a request. It is also
// Redis's limit for an inline one.
const MaxRequest = 64 << 10

// A Guard frames a client's input as Redis does. redcon's parser reads some input
// differently from Redis, so it sees only whole, regular, small commands; the rest
// is marked for Redis to judge, so that any error is Redis's own.
// The zero value is ready to use.
type Guard struct {
	state     guardState
	pos       int   // how much of an incomplete request has been checked
	argc      int   // arguments announced
	argsLeft  int   // those not yet reached
	bulkLeft  int64 // bytes to go in the argument being streamed
	irregular bool
	request   Request
	words     []byte // backs the arguments of an inline request
}

type guardState uint8

const (
	betweenRequests guardState = iota
	inMultibulk                // waiting for the rest of a small request
	streamingArgs
	streamingLine
	pastError // Redis reads no further request
)

// Next returns the request, or piece of one, at the start of p; nil if it needs
// more input, which it never does once p has 2*MaxRequest bytes. The caller drops
// len(Raw) bytes before the next call, until which the result is valid.
func (g *Guard) Next(p []byte) *Request {
	if len(p) == 0 {
		return nil
	}
	switch g.state {
	case betweenRequests:
		if p[0] != '*' {
			return g.inline(p)
		}
		return g.startMultibulk(p)
	case inMultibulk:
		return g.multibulk(p)
	case streamingArgs:
		return g.streamArgs(p)
	case streamingLine:
		if end := bytes.IndexByte(p, '\n'); end >= 0 {
			g.state, p = betweenRequests, p[:end+1]
		}
	case pastError:
	}
	return g.emit(Rest, p)
}

// Streaming reports whether a request has been returned in part.
func (g *Guard) Streaming() bool { return g.state == streamingArgs || g.state == streamingLine }

// Failed reports whether the input has turned out not to be RESP. All that follows is [Rest].
func (g *Guard) Failed() bool { return g.state == pastError }

func (g *Guard) emit(form Form, raw []byte) *Request {
	r := &g.request
	r.Form, r.Raw, r.Args, r.Argc, r.Irregular = form, raw, r.Args[:0], 0, false
	g.pos = 0
	return r
}

// Release drops every reference to input that Next has returned, and the room
// for a long command's arguments.
func (g *Guard) Release() {
	const keptArgs = 256
	if cap(g.request.Args) > keptArgs {
		g.request.Args = nil
	}
	clear(g.request.Args[:cap(g.request.Args)])
	g.request.Raw, g.words = nil, nil
}

func (g *Guard) fail(p []byte) *Request {
	g.state = pastError
	return g.emit(Invalid, p)
}

func (g *Guard) startMultibulk(p []byte) *Request {
	count, size := parseLength(p)
	switch {
	case size == needMore:
		return nil
	case size == badLength || count > math.MaxInt32:
		return g.fail(p)
	case count <= 0:
		return g.emit(Empty, p[:size])
	}
	g.state, g.pos, g.argc, g.argsLeft = inMultibulk, size, int(count), int(count)
	g.irregular = p[size-1] != '\n'
	return g.multibulk(p)
}

func (g *Guard) multibulk(p []byte) *Request {
	pos := g.pos
	for ; g.argsLeft > 0; g.argsLeft-- {
		length, size := parseBulkHeader(p[pos:])
		if size == badLength {
			return g.fail(p)
		}
		if size != needMore && length > int64(MaxRequest-pos-size-2) {
			g.state = streamingArgs
			return g.command(Head, p[:pos])
		}
		end := pos + size + int(length) + 2
		if size == needMore || end > len(p) {
			g.pos = pos
			return nil
		}
		if p[pos+size-1] != '\n' || p[end-2] != '\r' || p[end-1] != '\n' {
			g.irregular = true
		}
		pos = end
	}
	g.state = betweenRequests
	return g.command(Whole, p[:pos])
}

// command returns the request for raw, which has been checked and ends with an argument.
func (g *Guard) command(form Form, raw []byte) *Request {
	r := g.emit(form, raw)
	r.Argc, r.Irregular = g.argc, g.irregular
	if form == Whole && !r.Irregular {
		_, r.Args, _, _, _ = redcon.ReadNextCommand(raw, r.Args)
		return r
	}
	for _, pos := parseLength(raw); pos < len(raw); {
		length, size := parseLength(raw[pos:])
		end := pos + size + int(length)
		r.Args = append(r.Args, raw[pos+size:end])
		pos = end + 2
	}
	return r
}

func (g *Guard) streamArgs(p []byte) *Request {
	pos := 0
	for {
		step := int(min(g.bulkLeft, int64(len(p)-pos)))
		pos, g.bulkLeft = pos+step, g.bulkLeft-int64(step)
		if g.bulkLeft == 0 && g.argsLeft == 0 {
			g.state = betweenRequests
			break
		}
		length, size := parseBulkHeader(p[pos:])
		if size == needMore {
			break
		}
		if size == badLength {
			g.state, pos = pastError, len(p)
			break
		}
		pos, g.bulkLeft = pos+size, min(length, math.MaxInt64-2)+2
		g.argsLeft--
	}
	if pos == 0 {
		return nil
	}
	return g.emit(Rest, p[:pos])
}

func parseBulkHeader(p []byte) (length int64, size int) {
	if len(p) == 0 {
		return 0, needMore
	}
	length, size = parseLength(p)
	if p[0] != '$' || length < 0 {
		return 0, badLength
	}
	return length, size
}
