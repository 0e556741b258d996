package pairing

import (
	"weir/resp"
	"weir/rules"
)

// maxIDs is how many IDs of entries that are gone are kept from one reply.
const maxIDs = 1 << 16

// Claims is what a reply to XAUTOCLAIM, XCLAIM or XREADGROUP says about one stream's entries.
// The last two are reported only if there are Nils.
type Claims struct {
	Command              string
	Key, Group, Consumer string
	Live, Nils           int        // entries with a body, and without
	Gone                 []rules.ID // of the Nils and the Deleted, as far as the reply names them

	// XAUTOCLAIM's other two elements.
	Cursor  string
	Deleted int
}

// A Delivery is what a reply to a read or a claim has given a consumer of one stream.
type Delivery struct {
	*Read
	Key string
	DB  int

	Count       int64    // entries that are new to the group
	First, Last rules.ID // of those

	Gone              []rules.ID // as in [Claims]
	Claimed, Withheld []rules.ID // of those that XCLAIM named
}

// A claimsReader reads one reply to a read or a claim as it passes, and holds no entry's fields. Where all
// entries are new, it takes their number from the header, reads the first and the last ID, and skips the rest.
type claimsReader struct {
	Claims
	delivery Delivery
	open     bool // a stream's entries have begun, and not been reported

	kind       Kind
	entryDepth int      // where the entries stand
	next       int      // the index of the first key that may still come
	fresh      bool     // this stream's entries were asked for with ">"
	between    int64    // of its entries, those after the first and before the last
	id         rules.ID // of the entry in hand
	part       int      // how many of its elements have begun
}

// begin starts on the reply that t opens.
func (c *claimsReader) begin(k Kind, read *Read, t *resp.Token) {
	*c = claimsReader{Claims: Claims{Group: read.Group, Consumer: read.Consumer}, delivery: Delivery{Read: read}, kind: k}
	switch {
	case k == XAutoClaim: // [cursor, [entry...], [id...]]
		c.Command, c.Key, c.open, c.entryDepth = "xautoclaim", read.Keys[0], true, t.Depth+2
	case k == xclaim: // [entry...]
		c.Command, c.Key, c.open, c.entryDepth = "xclaim", read.Keys[0], true, t.Depth+1
	case t.Kind == resp.Map: // {key: [entry...]}
		c.Command, c.entryDepth = "xreadgroup", t.Depth+2
	default: // [[key, [entry...]]...]
		c.Command, c.entryDepth = "xreadgroup", t.Depth+3
	}
}

// take reads a token that stands in the given element of the reply, counting from 1, and has s skip what does not matter.
func (c *claimsReader) take(s *resp.Scanner, element int, t *resp.Token) {
	onlyNew := c.fresh && !c.delivery.claims
	switch {
	case t.Kind == resp.End:
		if t.Depth == c.entryDepth && onlyNew {
			s.SkipSome(c.between)
			c.between = 0
		}
	case t.Depth < c.entryDepth:
		c.takeOuter(t)
	case c.kind == XAutoClaim && element == 3:
		c.Deleted++
		c.noteGone(parseID(t.Text))
	case t.Depth == c.entryDepth && t.Kind == resp.Null:
		c.Nils++
	case t.Depth == c.entryDepth && t.Kind == resp.Bulk: // with JUSTID
		c.Live++
		c.takeID(t)
	case t.Depth == c.entryDepth: // [id, fields], and with CLAIM the idle time and the earlier deliveries
		c.Live, c.part = c.Live+1, 0
	default:
		c.takePart(s, t, onlyNew)
	}
}

func (c *claimsReader) takeOuter(t *resp.Token) {
	switch {
	case t.Kind == resp.Bulk && c.kind == XAutoClaim:
		c.Cursor = string(t.Text)
	case c.kind != XReadGroup || t.Depth < c.entryDepth-1:
	case t.Kind == resp.Bulk:
		c.turnTo(t)
	default:
		c.open, c.between = true, t.Len-2
		if c.fresh && !c.delivery.claims {
			c.delivery.Count = t.Len
		}
	}
}

func (c *claimsReader) takePart(s *resp.Scanner, t *resp.Token, onlyNew bool) {
	c.part++
	switch {
	case c.part == 1:
		c.takeID(t)
		if onlyNew {
			c.noteNew()
			s.Skip()
		}
	case t.Kind == resp.Null: // in place of the fields
		c.Live--
		c.Nils++
		c.noteGone(c.id, true)
	case t.Open:
		s.Skip()
	case c.part == 4 && c.fresh && string(t.Text) == "0":
		c.delivery.Count++
		c.noteNew()
	}
}

func (c *claimsReader) takeID(t *resp.Token) {
	c.id, _ = parseID(t.Text)
	if c.kind == xclaim && len(c.delivery.Claimed) < len(c.delivery.ids) {
		c.delivery.Claimed = append(c.delivery.Claimed, c.id)
	}
}

func (c *claimsReader) noteNew() {
	if c.delivery.First.IsZero() {
		c.delivery.First = c.id
	}
	c.delivery.Last = c.id
}

func (c *claimsReader) noteGone(id rules.ID, ok bool) {
	if ok && len(c.Gone) < maxIDs {
		c.Gone = append(c.Gone, id)
	}
}

// turnTo starts on the stream that t names. A token shows only the start of a long
// key, so the key comes from the request.
func (c *claimsReader) turnTo(t *resp.Token) {
	read := c.delivery.Read
	c.delivery, c.Live, c.Nils, c.Gone = Delivery{Read: read}, 0, 0, nil
	for i := c.next; i < len(read.Keys); i++ {
		if key := read.Keys[i]; int64(len(key)) == t.Len && key[:len(t.Text)] == string(t.Text) {
			c.Key, c.fresh, c.next = key, read.fresh[i], i+1
			return
		}
	}
	c.Key, c.fresh = string(t.Text), false
}

// end returns the Delivery of the stream in hand.
func (c *claimsReader) end(db int) Delivery {
	d := c.delivery
	c.open, d.Key, d.DB, d.Gone = false, c.Key, db, c.Gone
	// XCLAIM returns entries in the order that it was given them.
	returned := d.Claimed
	for _, id := range d.ids {
		if len(returned) > 0 && returned[0] == id {
			returned = returned[1:]
		} else {
			d.Withheld = append(d.Withheld, id)
		}
	}
	return d
}
