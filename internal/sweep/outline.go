package sweep

import (
	"bytes"
	"fmt"
	"strconv"
)

// outlineDepth is how deep IDs, names and numbers lie in the replies to XINFO,
// XRANGE and XPENDING. Entries' fields and values lie one level deeper.
const outlineDepth = 2

// An outline takes in one reply as it arrives, and keeps all but the payloads.
// So an entry of any size costs no memory, and comes out as its ID alone.
type outline struct {
	words  []string // in order; a nil is an empty word
	values int64    // the least that the entries' values take in Redis
	err    error    // if the reply is an error

	line []byte  // the header or the word that is arriving
	bulk int     // bytes of a bulk string, and of its CRLF, still to come
	open []int64 // elements still to come in each aggregate
}

// A replyError is an error reply from Redis.
type replyError string

func (e replyError) Error() string { return string(e) }

// RedisError makes it a [redis.Error].
func (replyError) RedisError() {}

// Write takes the next bytes of a RESP2 reply.
func (o *outline) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if o.bulk > 0 {
			rest = o.readBulk(rest)
			continue
		}
		part, after, whole := bytes.Cut(rest, []byte("\n"))
		o.line, rest = append(o.line, part...), after
		if whole {
			if err := o.readHeader(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (o *outline) readBulk(p []byte) (rest []byte) {
	n := min(o.bulk, len(p))
	if len(o.open) <= outlineDepth {
		o.line = append(o.line, p[:n]...)
	}
	if o.bulk -= n; o.bulk == 0 {
		o.word(bytes.TrimSuffix(o.line, []byte("\r\n")))
		o.line = o.line[:0]
	}
	return p[n:]
}

func (o *outline) readHeader() error {
	line := bytes.TrimSuffix(o.line, []byte("\r"))
	o.line = o.line[:0]
	if len(line) == 0 {
		return fmt.Errorf("empty line in a reply, %d levels deep", len(o.open))
	}
	kind, text := line[0], line[1:]
	if kind == '-' {
		o.err = replyError(text)
	}
	if kind != '$' && kind != '*' {
		o.word(text)
		return nil
	}

	n, err := strconv.Atoi(string(text))
	switch {
	case err != nil:
		return fmt.Errorf("bad length in a reply: %w", err)
	case n < 0:
		o.word(nil)
	case kind == '$':
		o.bulk = n + len("\r\n")
		if depth := len(o.open); depth > outlineDepth && o.open[depth-1]%2 == 1 {
			o.values += leastStored(n)
		}
	case n == 0:
		o.endElement()
	default:
		o.open = append(o.open, int64(n))
	}
	return nil
}

// leastStored allows for a short value being a number, which Redis packs.
func leastStored(length int) int64 {
	const longestNumber = len("-9223372036854775808")
	if length <= longestNumber {
		return int64(length / 2)
	}
	return int64(length)
}

func (o *outline) word(text []byte) {
	if len(o.open) <= outlineDepth {
		o.words = append(o.words, string(text))
	}
	o.endElement()
}

func (o *outline) endElement() {
	for top := len(o.open) - 1; top >= 0; top-- {
		if o.open[top]--; o.open[top] > 0 {
			return
		}
		o.open = o.open[:top]
	}
}

// number returns a reply that is one integer, or 0.
func (o *outline) number() int64 {
	if len(o.words) != 1 {
		return 0
	}
	n, _ := strconv.ParseInt(o.words[0], 10, 64)
	return n
}
