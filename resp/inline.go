package resp

import (
	"bytes"
	"encoding/hex"
	"math"
	"slices"
	"strings"
)

func (g *Guard) inline(p []byte) *Request {
	window := p[:min(len(p), MaxRequest+1)]
	end := bytes.IndexByte(window[g.pos:], '\n')
	if end < 0 && len(window) <= MaxRequest {
		g.pos = len(window)
		return nil
	}
	if end < 0 {
		// Whether Redis takes so long a line depends on how its reads fall.
		g.state = streamingLine
		r := g.emit(Head, window)
		g.split(window)
		r.Args, r.Argc, r.Irregular = r.Args[:max(0, len(r.Args)-1)], math.MaxInt32, true
		return r
	}
	end += g.pos
	r := g.emit(Inline, p[:end+1])
	if balanced := g.split(bytes.TrimSuffix(p[:end], []byte("\r"))); !balanced {
		return g.fail(p)
	}
	r.Argc = len(r.Args)
	if r.Argc == 0 {
		r.Form = Empty
	}
	return r
}

// split puts the words of line in g.request, and reports whether all quotes closed.
func (g *Guard) split(line []byte) (balanced bool) {
	const (
		blanks     = " \t\r\v\f"
		separators = " \t\r"
	)
	r := &g.request
	r.Irregular = bytes.IndexByte(line, 0) >= 0 // hides the line's end from Redis
	words := slices.Grow(g.words[:0], len(line))
	g.words = words
	for balanced = true; balanced; {
		line = bytes.TrimLeft(line, blanks)
		if len(line) == 0 {
			break
		}
		start := len(words)
		for len(line) > 0 && strings.IndexByte(separators, line[0]) < 0 {
			if line[0] != '"' && line[0] != '\'' {
				words, line = append(words, line[0]), line[1:]
				continue
			}
			words, line, balanced = appendUnquoted(words, line)
			if len(line) == 0 || strings.IndexByte(blanks, line[0]) >= 0 {
				break
			}
			r.Irregular = true // text after a closing quote, which only Valkey accepts
		}
		r.Args = append(r.Args, words[start:])
	}
	return balanced
}

// appendUnquoted decodes the quoted string at the start of line.
func appendUnquoted(dst, line []byte) (_, rest []byte, closed bool) {
	quote := line[0]
	for i := 1; i < len(line); i++ {
		c := line[i]
		if c == quote {
			return dst, line[i+1:], true
		}
		if c == '\\' && i+1 < len(line) && (quote == '"' || line[i+1] == '\'') {
			var size int
			c, size = unescape(line[i+1:])
			i += size
		}
		dst = append(dst, c)
	}
	return dst, nil, false
}

// unescape decodes what follows a backslash.
func unescape(p []byte) (c byte, size int) {
	if p[0] == 'x' && len(p) >= 3 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], p[1:3]); err == nil {
			return decoded[0], 3
		}
	}
	if i := strings.IndexByte("nrtba", p[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return p[0], 1
}

// appendQuoted leaves only printable ASCII bare. Servers differ on other bytes:
// Valkey 9.1 drops a bare 0xff.
func appendQuoted(dst, arg []byte) []byte {
	dst = append(dst, '"')
	for i, c := range arg {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ' || c > '~':
			dst = hex.AppendEncode(append(dst, `\x`...), arg[i:i+1])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
