package keyspace

import (
	"strconv"

	"weir/internal/retention"
	"weir/resp"
)

// wordDepth is how deep IDs, names and numbers lie in the replies to XINFO,
// XRANGE and XPENDING. Entries' fields and values lie one level deeper.
const wordDepth = 2

// A summary takes in one reply as it arrives, and keeps all but the payloads.
// So an entry of any size costs no memory, and comes out as its ID alone.
type summary struct {
	words  []string // in order; a nil is an empty word
	values []int64  // for each word, the least that the values which follow it take in Redis
	err    error    // if the reply is an error

	// In the reply to XINFO STREAM FULL, words lie at depths 1, 3 and 5, and a list among them is an empty word.
	nested bool
	depths []int // of each word, if nested

	scanner resp.Scanner
	unread  []byte // the start of a token
	long    []byte // a word that comes in parts; nil between those
	isValue bool   // the next payload is a value, and not a field's name
}

// A replyError is an error reply from Redis.
type replyError string

func (e replyError) Error() string { return string(e) }

// RedisError makes it a [redis.Error].
func (replyError) RedisError() {}

// Write takes the next bytes of a reply.
func (s *summary) Write(p []byte) (int, error) {
	s.unread = append(s.unread, p...)
	for rest := s.unread; ; {
		var t resp.Token
		n, err := s.scanner.Next(&t, rest)
		if err != nil {
			return 0, err
		}
		if s.long != nil {
			s.long = append(s.long, rest[:n]...)
		}
		rest = rest[n:]
		if t.Kind == resp.None {
			s.unread = append(s.unread[:0], rest...)
			return len(p), nil
		}
		s.take(&t)
	}
}

func (s *summary) take(t *resp.Token) {
	switch {
	case t.Kind == resp.End && s.long != nil:
		s.addWord(s.long[:len(s.long)-len("\r\n")], t.Depth)
		s.long = nil
	case t.Kind == resp.End:
	case t.Kind == resp.Error:
		s.err = replyError(t.Text)
	case s.nested && t.Depth != 1 && t.Depth != 3 && t.Depth != 5:
	case s.nested && t.Kind == resp.Array:
		s.addWord(nil, t.Depth)
	case t.Kind == resp.Array:
		s.isValue = false
	case !s.nested && t.Depth > wordDepth:
		if s.isValue && len(s.values) > 0 {
			s.values[len(s.values)-1] += retention.LeastValueBytes(t.Len)
		}
		s.isValue = !s.isValue
	case t.Open:
		s.long = append(s.long, t.Text...)
	default:
		s.addWord(t.Text, t.Depth)
	}
}

func (s *summary) addWord(word []byte, depth int) {
	if s.nested {
		s.depths = append(s.depths, depth)
	}
	s.words, s.values = append(s.words, string(word)), append(s.values, 0)
}

// entry returns the entry whose ID is word i. If that is no ID, it sets err.
func (s *summary) entry(i int, err *error) retention.Entry {
	return retention.Entry{ID: fields{err: err}.parseID(s.words[i]), Bytes: retention.LeastEntryBytes + s.values[i]}
}

// number returns a reply that is one integer, or 0.
func (s *summary) number() int64 {
	if len(s.words) != 1 {
		return 0
	}
	n, _ := strconv.ParseInt(s.words[0], 10, 64)
	return n
}
