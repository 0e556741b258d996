package readdress

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"

	"weir/resp"
)

// A value is a decoded reply that keeps the bytes of whatever is not changed.
type value struct {
	kind     resp.Kind
	raw      []byte // all of a scalar, or an aggregate's header
	elements []*value
}

// decode reads one reply, which must be whole and well-formed.
func decode(reply []byte) *value {
	var scanner resp.Scanner
	var t resp.Token
	open := []*value{{}}
	for {
		n, _ := scanner.Next(&t, reply)
		parent := open[len(open)-1]
		switch t.Kind {
		case resp.None:
			return open[0].elements[0]
		case resp.End:
			parent.raw = slices.Concat(parent.raw, reply[:n]) // the rest of a long string
			open = open[:len(open)-1]
		default:
			v := &value{kind: t.Kind, raw: reply[n-t.Size : n]}
			parent.elements = append(parent.elements, v)
			if t.Open {
				open = append(open, v)
			}
		}
		reply = reply[n:]
	}
}

func (v *value) appendTo(dst []byte) []byte {
	dst = append(dst, v.raw...)
	for _, e := range v.elements {
		dst = e.appendTo(dst)
	}
	return dst
}

// field returns the value for a key of a map or a flat array; a detached one if there is none.
func (v *value) field(name string) *value {
	for i := 0; i+1 < len(v.elements); i += 2 {
		if v.elements[i].text() == name {
			return v.elements[i+1]
		}
	}
	return new(value)
}

// ensureField is like field, but appends a key that is missing. The caller sets its value.
func (v *value) ensureField(name string) *value {
	found := v.field(name)
	if found.raw != nil || len(v.elements) == 0 {
		return found
	}
	v.elements = append(v.elements, &value{kind: resp.Bulk, raw: redcon.AppendBulkString(nil, name)}, found)
	count := len(v.elements)
	if v.kind == resp.Map {
		count /= 2
	}
	v.raw = fmt.Appendf(nil, "%c%d\r\n", v.raw[0], count)
	return found
}

func (v *value) text() string {
	line, body, _ := bytes.Cut(v.raw, []byte("\r\n"))
	switch v.kind {
	case resp.Bulk, resp.Verbatim:
		return string(body[:len(body)-2])
	case resp.Integer, resp.Status:
		return string(line[1:])
	default:
		return ""
	}
}

func (v *value) int() int {
	n, _ := strconv.Atoi(v.text())
	return n
}

func (v *value) setText(text string) {
	v.raw = redcon.AppendBulkString(nil, text)
	if v.kind == resp.Verbatim {
		v.raw[0] = '='
	}
}

func (v *value) setInt(n int) { v.raw = redcon.AppendInt(nil, int64(n)) }
