package resp

import (
	"bytes"
	"errors"
)

// MaxText is the most of a string that a [Token] shows.
const MaxText = 512

const (
	maxDepth  = 8       // aggregates below this are skipped
	maxLength = 1 << 40 // keeps sums of lengths from overflowing
)

// ErrNotRESP reports bytes that are not a reply. A [Scanner] cannot go on after it.
var ErrNotRESP = errors.New("resp: not a RESP2 or RESP3 reply")

// Kind is the type of a [Token].
type Kind uint8

// The kinds.
const (
	None Kind = iota // no token: more input is needed
	End              // the end of the last token that was Open
	Status
	Error
	Integer
	Bulk
	Verbatim
	Null  // in all three spellings
	Other // a double, a boolean or a big number
	Array // or a set
	Map
	Push
)

// A Token is a value in a reply, or the start or end of one.
type Token struct {
	Kind  Kind
	Open  bool   // an End follows: this is an aggregate, or a string longer than MaxText
	Depth int    // how many aggregates lie around it
	Len   int64  // the bytes of a bulk, or the elements of an aggregate (two for each of a map's pairs)
	Text  []byte // the start of a scalar; a slice of the input
	Size  int    // how many of the bytes just consumed belong to the token
}

// A Scanner splits replies into tokens in constant space, wherever its input is
// cut. It passes over attributes, and over pushes that older servers put inside
// an array without counting them. The zero value is ready to use.
type Scanner struct {
	depth int
	left  [maxDepth + 1]int64 // elements to come in each open aggregate

	// What to pass over before the next token, in this order.
	skipBytes  int64
	skipLine   bool
	skipValues int64
}

// Next puts the next token of p in t and returns how many bytes it consumed. If
// t.Kind is [None], the caller presents the others again with more after them;
// they are never much more than MaxText.
func (s *Scanner) Next(t *Token, p []byte) (n int, err error) {
	for {
		if s.skipping() {
			skipped, err := s.skip(p[n:])
			n += skipped
			if err != nil || s.skipping() {
				*t = Token{}
				return n, err
			}
		}
		if s.depth > 0 && s.left[s.depth-1] == 0 {
			s.depth--
			*t = Token{Kind: End, Depth: s.depth}
			return n, nil
		}
		*t = Token{Depth: s.depth}
		if n == len(p) {
			return n, nil
		}
		err := s.value(t, p[n:])
		n += t.Size
		if err != nil || t.Size == 0 || t.Kind != None {
			return n, err
		}
	}
}

// Skip passes over what is left of the innermost open token, up to its End.
func (s *Scanner) Skip() {
	if s.depth > 0 {
		s.skipValues += s.left[s.depth-1]
		s.left[s.depth-1] = 0
	}
}

// SkipSome passes over the next n elements of the innermost open aggregate, or all that it has left.
func (s *Scanner) SkipSome(n int64) {
	if s.depth > 0 && n > 0 {
		n = min(n, s.left[s.depth-1])
		s.skipValues += n
		s.left[s.depth-1] -= n
	}
}

// Between reports whether the input so far ends between two replies.
func (s *Scanner) Between() bool { return s.depth == 0 && !s.skipping() }

func (s *Scanner) skipping() bool { return s.skipBytes > 0 || s.skipLine || s.skipValues > 0 }

var kinds = [256]Kind{
	'+': Status, '-': Error, ':': Integer, '_': Null, ',': Other, '#': Other, '(': Other,
	'$': Bulk, '=': Verbatim, '!': Error,
	'*': Array, '~': Array, '%': Map, '>': Push,
}

// value reads the start of one value. It leaves t.Size 0 if p is too short, and
// t.Kind None for a value that is no token.
func (s *Scanner) value(t *Token, p []byte) (err error) {
	var elements int64
	switch p[0] {
	case '+', '-', ':', '_', ',', '#', '(':
		s.line(t, p)
	case '$', '=', '!':
		err = s.bulk(t, p)
	case '*', '~', '%', '>', '|':
		elements, t.Size, err = parseCount(p)
		if t.Size == 0 {
			return err
		}
		if p[0] == '|' || p[0] == '>' && s.depth > 0 {
			s.skipValues = elements
			return nil
		}
		t.Len, t.Open = elements, elements >= 0
	default:
		err = ErrNotRESP
	}
	if t.Size == 0 {
		return err
	}
	t.Kind = kinds[p[0]]
	if t.Len < 0 {
		t.Kind, t.Len = Null, 0
	}
	if s.depth > 0 {
		s.left[s.depth-1]--
	}
	if t.Open {
		s.left[s.depth] = elements
		s.depth++
		if s.depth > maxDepth {
			s.Skip()
		}
	}
	return nil
}

func (s *Scanner) line(t *Token, p []byte) {
	const longest = 1 + MaxText + 2
	if end := bytes.IndexByte(p[:min(len(p), longest)], '\n'); end >= 0 {
		t.Text, t.Size = p[1:max(1, end-1)], end+1
	} else if len(p) >= longest {
		t.Text, t.Size, t.Open = p[1:1+MaxText], 1+MaxText, true
		s.skipLine = true
	}
}

func (s *Scanner) bulk(t *Token, p []byte) error {
	length, size, err := parseCount(p)
	switch {
	case size == 0:
	case length < 0:
		t.Len, t.Size = length, size
	case length <= MaxText && len(p) >= size+int(length)+2:
		t.Len, t.Text, t.Size = length, p[size:size+int(length)], size+int(length)+2
	case length > MaxText && len(p) >= size+MaxText:
		t.Len, t.Text, t.Size, t.Open = length, p[size:size+MaxText], size+MaxText, true
		s.skipBytes = length - MaxText + 2
	}
	return err
}

// skip is the path that large replies take. It needs no stack: a count of the
// values still to come is enough to find the end.
func (s *Scanner) skip(p []byte) (n int, err error) {
	for {
		step := min(s.skipBytes, int64(len(p)-n))
		n, s.skipBytes = n+int(step), s.skipBytes-step
		if s.skipLine {
			end := bytes.IndexByte(p[n:], '\n')
			if end < 0 {
				return len(p), nil
			}
			n, s.skipLine = n+end+1, false
		}
		if s.skipBytes == 0 {
			n += s.skipPlain(p[n:])
		}
		if s.skipValues == 0 || n == len(p) {
			return n, nil
		}

		kind := p[n]
		var count int64
		var size int
		switch kind {
		case '+', '-', ':', '_', ',', '#', '(':
			s.skipLine = true
		case '$', '=', '!', '*', '~', '%', '>', '|':
			count, size, err = parseCount(p[n:])
			if size == 0 {
				return n, err
			}
		default:
			return n, ErrNotRESP
		}
		n += size
		switch {
		case kind == '|' || kind == '>':
			s.skipValues += count
		case count < 0:
			s.skipValues--
		case kind == '$' || kind == '=' || kind == '!':
			s.skipBytes = count + 2
			s.skipValues--
		default:
			s.skipValues += count - 1
		}
	}
}

// skipPlain passes over short bulks and arrays that are all there, which is nearly all of a list of entries.
func (s *Scanner) skipPlain(p []byte) (n int) {
	const longestHeader = len("$999\r\n")
	left := s.skipValues
	for left > 0 && len(p)-n >= longestHeader {
		h := p[n : n+longestHeader]
		count, i := int(h[1]-'0'), 2
		for ; i < 4 && count > 0 && h[i]-'0' <= 9; i++ {
			count = 10*count + int(h[i]-'0')
		}
		if h[1]-'0' > 9 || h[i] != '\r' || h[i+1] != '\n' {
			break
		}
		if end := n + i + 2; h[0] == '*' {
			n, left = end, left+int64(count)-1
		} else if h[0] == '$' && end+count+2 <= len(p) {
			n, left = end+count+2, left-1
		} else {
			break
		}
	}
	s.skipValues = left
	return n
}

// parseCount reads a reply's header: a length, a number of elements, or -1 for
// a null. size is 0 if p is too short or err is set.
func parseCount(p []byte) (count int64, size int, err error) {
	count, size = parseLength(p)
	switch {
	case size == badLength || count > maxLength || count < -1 || count < 0 && p[0] != '$' && p[0] != '*':
		return 0, 0, ErrNotRESP
	case p[0] == '%' || p[0] == '|':
		count *= 2
	}
	return count, size, nil
}
