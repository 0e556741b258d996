package pairing

import (
	"strings"

	"weir/resp"
)

const keptIDs = 5

// Claims is what a reply to XAUTOCLAIM, XCLAIM or XREADGROUP says about one stream's entries.
// The last two are reported only if there are Nils.
type Claims struct {
	Command              string
	Key, Group, Consumer string
	Live, Nils           int // entries with a body, and without

	// XAUTOCLAIM's other two elements.
	Cursor     string
	Deleted    int
	DeletedIDs []string // the first few

	keys       []string // of the streams that may still come
	entryDepth int      // where the entries stand
}

// newClaims starts on the reply that t opens.
func newClaims(k Kind, args []string, t *resp.Token) *Claims {
	c := &Claims{Group: args[0], Consumer: args[1], keys: args[2:]}
	switch {
	case k == XAutoClaim: // [cursor, [entry...], [id...]]
		c.Command, c.Key, c.entryDepth = "xautoclaim", args[2], t.Depth+2
	case k == xclaim: // [entry...]
		c.Command, c.Key, c.entryDepth = "xclaim", args[2], t.Depth+1
	case t.Kind == resp.Map: // {key: [entry...]}
		c.Command, c.entryDepth = "xreadgroup", t.Depth+2
	default: // [[key, [entry...]]...]
		c.Command, c.entryDepth = "xreadgroup", t.Depth+3
	}
	return c
}

// read takes a token that stands in the given element of the reply, counting from 1. It returns
// the previous stream's Claims if they are to be reported, and whether to skip what t opens.
func (c *Claims) read(k Kind, element int, t *resp.Token) (previous *Claims, skip bool) {
	switch {
	case t.Depth < c.entryDepth && t.Kind == resp.Bulk && k == XAutoClaim:
		c.Cursor = string(t.Text)
	case t.Depth < c.entryDepth && t.Kind == resp.Bulk:
		if c.Nils > 0 {
			previous = new(*c)
		}
		c.turnTo(t)
	case t.Depth < c.entryDepth:
	case k == XAutoClaim && element == 3:
		c.Deleted++
		if len(c.DeletedIDs) < keptIDs {
			c.DeletedIDs = append(c.DeletedIDs, string(t.Text))
		}
	case t.Depth == c.entryDepth && t.Kind == resp.Null:
		c.Nils++
	case t.Depth == c.entryDepth: // [id, fields], or with JUSTID the ID
		c.Live++
	case t.Kind == resp.Null: // in place of the fields
		c.Live--
		c.Nils++
	default:
		skip = t.Open
	}
	return previous, skip
}

// turnTo starts on the stream that t names. A token shows only the start of a long
// key, so the key comes from the request.
func (c *Claims) turnTo(t *resp.Token) {
	c.Key, c.Live, c.Nils = string(t.Text), 0, 0
	for i, key := range c.keys {
		if int64(len(key)) == t.Len && strings.HasPrefix(key, c.Key) {
			c.Key, c.keys = key, c.keys[i+1:]
			return
		}
	}
}
