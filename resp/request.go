package resp

import (
	"slices"

	"github.com/tidwall/redcon"
)

// A Request is a stretch of a client's input. The Raw of all requests, joined,
// is that input.
type Request struct {
	Form Form
	Raw  []byte
	Args [][]byte // the name and arguments; of a [Head], those before the cut
	Argc int      // how many there are in all

	// Irregular marks a command that only some servers accept. Encoding it afresh
	// would hide the others' error.
	Irregular bool
}

// Form says what kind of input a [Request] is.
type Form uint8

// The forms.
const (
	Whole   Form = iota // a multibulk command
	Inline              // a command as a line of text
	Head                // the start of a command too large to hold
	Rest                // more of a Head, or whatever follows Invalid
	Empty               // a blank line, or a count below 1: Redis does not answer
	Invalid             // Redis answers with a protocol error and closes
)

// AppendSpliced appends r in multibulk form, with Args[from:to] replaced by the
// given ones. r must be a regular command, and from must be at least 1.
func (r *Request) AppendSpliced(dst []byte, from, to int, with [][]byte) []byte {
	dst = redcon.AppendArray(dst, r.Argc-(to-from)+len(with))
	if r.Form == Inline {
		return appendBulks(appendBulks(appendBulks(dst, r.Args[:from]), with), r.Args[to:])
	}
	_, header := parseLength(r.Raw)
	dst = append(dst, r.Raw[header:r.endOf(from-1)]...)
	dst = appendBulks(dst, with)
	return append(dst, r.Raw[r.endOf(to-1):]...)
}

// AppendSplicedInline is like AppendSpliced, in inline form. It appends nothing
// and returns false if r is a [Head] or the line would be too long for Redis.
func (r *Request) AppendSplicedInline(dst []byte, from, to int, with [][]byte) ([]byte, bool) {
	if r.Form == Head {
		return dst, false
	}
	line := dst
	for _, arg := range slices.Concat(r.Args[:from], with, r.Args[to:]) {
		line = append(appendQuoted(line, arg), ' ')
	}
	if len(line)-len(dst) > MaxRequest {
		return dst, false
	}
	line[len(line)-1] = '\n'
	return line, true
}

// endOf returns the offset in Raw just past argument i and its CRLF. Args are
// slices of Raw, so their capacities tell where they start.
func (r *Request) endOf(i int) int { return cap(r.Raw) - cap(r.Args[i]) + len(r.Args[i]) + 2 }

func appendBulks(dst []byte, args [][]byte) []byte {
	for _, arg := range args {
		dst = redcon.AppendBulk(dst, arg)
	}
	return dst
}
