package rules

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
)

// An ID identifies a stream entry.
type ID struct{ Ms, Seq uint64 }

const (
	firstTimeID = 1_000_000_000_000 // September 2001; counters and epoch seconds lie below
	dayMs       = 24 * 60 * 60 * 1000
)

// ParseID reads "ms" or "ms-seq" as Redis reads a MINID.
func ParseID(s string) (ID, error) {
	id, autoSeq, ok := parseID([]byte(s))
	if !ok || autoSeq {
		return ID{}, fmt.Errorf("%q is not a stream ID", s)
	}
	return id, nil
}

// IsZero reports whether id is 0-0, which no entry has.
func (id ID) IsZero() bool { return id == ID{} }

// Compare returns -1, 0 or +1 as id is below, equal to or above other.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Ms, other.Ms), cmp.Compare(id.Seq, other.Seq))
}

// IsTime reports whether id can be a reading of a clock that now shows the given
// Unix milliseconds. An age says nothing about any other ID.
func (id ID) IsTime(now int64) bool {
	return id.Ms >= firstTimeID && id.Ms <= uint64(now)+dayMs
}

// String returns "ms-seq".
func (id ID) String() string { return string(id.append(make([]byte, 0, 41))) }

func (id ID) append(dst []byte) []byte {
	dst = strconv.AppendUint(dst, id.Ms, 10)
	return strconv.AppendUint(append(dst, '-'), id.Seq, 10)
}

// parseID accepts exactly the spellings that Redis does. autoSeq reports "ms-*".
func parseID(token []byte) (id ID, autoSeq, ok bool) {
	const maxLen = 127
	if len(token) > maxLen {
		return ID{}, false, false
	}
	ms, seq, hasSeq := bytes.Cut(cString(token), []byte("-"))
	id.Ms, ok = parseIDPart(ms)
	if !ok || !hasSeq {
		return id, false, ok
	}
	if string(seq) == "*" {
		return id, true, true
	}
	id.Seq, ok = parseIDPart(seq)
	return id, false, ok
}

// parseIDPart follows Redis, which refuses a plain negative number and hands
// all else to strtoull: blanks, a sign and zeros may lead, and a minus wraps.
func parseIDPart(part []byte) (uint64, bool) {
	digits := bytes.TrimLeft(part, " \t\n\v\f\r")
	negative := len(digits) > 0 && digits[0] == '-'
	if negative || len(digits) > 0 && digits[0] == '+' {
		digits = digits[1:]
	}
	n, ok := parseDigits(digits)
	if !ok || !negative {
		return n, ok
	}
	plain := part[0] == '-' && digits[0] != '0' && n <= 1<<63
	return -n, !plain
}

// parseCount accepts what Redis does for MAXLEN and LIMIT: plain decimal, 0 to 2^63-1.
func parseCount(token []byte) (int64, bool) {
	n, ok := parseDigits(token)
	return int64(n), ok && n <= math.MaxInt64 && (token[0] != '0' || len(token) == 1)
}

// parseDigits is strconv.ParseUint without the allocation on failure.
func parseDigits(digits []byte) (n uint64, ok bool) {
	for _, c := range digits {
		d := uint64(c - '0')
		if d > 9 || n > (math.MaxUint64-d)/10 {
			return 0, false
		}
		n = n*10 + d
	}
	return n, len(digits) > 0
}

// cString cuts a token at its first NUL, where Redis stops reading words and IDs.
func cString(token []byte) []byte {
	for i, c := range token {
		if c == 0 {
			return token[:i]
		}
	}
	return token
}
