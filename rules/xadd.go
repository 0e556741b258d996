package rules

// An xadd is the head of an XADD: what stands between its key and its first field.
type xadd struct {
	trim       clause
	refs       References
	noMkStream []byte   // the producer's token, if any
	idempotent [][]byte // IDMP or IDMPAUTO with its arguments, if any
	idAt       int      // where the ID stands among the arguments
	id         ID       // zero for "*"
	autoID     bool     // "*"
	autoSeq    bool     // "ms-*"
}

// A clause is a MAXLEN or MINID option with its modifiers.
type clause struct {
	kind     trimKind
	maxLen   int64
	minID    ID
	exact    bool
	hasLimit bool
	limit    int64
}

type trimKind uint8

const (
	noTrim trimKind = iota
	byLength
	byID
)

// keepsMore reports whether c can retain an entry that other removes.
func (c *clause) keepsMore(other *clause) bool {
	return c.kind != other.kind || c.maxLen > other.maxLen || c.minID.Compare(other.minID) < 0
}

// parse reads an XADD of argc arguments, of which args are the first. It returns
// [BadSyntax] for one that Redis would refuse, and [HeadTooLong] if args end
// before the ID.
func (x *xadd) parse(args [][]byte, argc int) Reason {
	const shortest = 5
	if argc < shortest {
		return BadSyntax
	}
	for i := 2; i < len(args); {
		width, ok := x.parseOption(args[i:])
		switch {
		case i+width > len(args):
			i += width
		case !ok:
			return BadSyntax
		case width > 0:
			i += width
		default:
			x.idAt = i
			if fields := argc - i - 1; fields < 2 || fields%2 != 0 {
				return BadSyntax
			}
			if valid := x.parseEntryID(args[i]); !valid || !x.consistent() {
				return BadSyntax
			}
			return NoReason
		}
	}
	if len(args) < argc {
		return HeadTooLong
	}
	return BadSyntax
}

// parseOption reads the option at the start of args and returns how many
// arguments it takes up, which may be more than there are. The width is 0 if
// args[0] is no option, and so the ID.
func (x *xadd) parseOption(args [][]byte) (width int, ok bool) {
	word := cString(args[0])
	switch {
	case isWord(word, "maxlen"):
		return x.trim.parse(byLength, args)
	case isWord(word, "minid"):
		return x.trim.parse(byID, args)
	case isWord(word, "limit"):
		if len(args) >= 2 {
			x.trim.hasLimit = true
			x.trim.limit, ok = parseCount(args[1])
		}
		return 2, ok
	case isWord(word, "nomkstream"):
		x.noMkStream = args[0]
		return 1, true
	case isWord(word, "keepref"):
		return 1, x.setRefs(KeepRef)
	case isWord(word, "delref"):
		return 1, x.setRefs(DelRef)
	case isWord(word, "acked"):
		return 1, x.setRefs(Acked)
	case isWord(word, "idmpauto"):
		return 2, len(args) >= 2 && x.setIdempotent(args[:2])
	case isWord(word, "idmp"):
		return 3, len(args) >= 3 && x.setIdempotent(args[:3])
	}
	return 0, true
}

func (c *clause) parse(kind trimKind, args [][]byte) (width int, ok bool) {
	width, c.exact = 2, true
	if len(args) >= 2 {
		if sign := string(cString(args[1])); sign == "~" || sign == "=" {
			width, c.exact = 3, sign == "="
		}
	}
	if len(args) < width || c.kind != noTrim {
		return width, false
	}
	c.kind = kind
	if kind == byLength {
		c.maxLen, ok = parseCount(args[width-1])
		return width, ok
	}
	var autoSeq bool
	c.minID, autoSeq, ok = parseID(args[width-1])
	return width, ok && !autoSeq
}

func (x *xadd) setRefs(refs References) (first bool) {
	first, x.refs = x.refs == ProducerRefs, refs
	return first
}

func (x *xadd) setIdempotent(option [][]byte) (ok bool) {
	ok = x.idempotent == nil && len(option[1]) > 0 && len(option[len(option)-1]) > 0
	x.idempotent = option
	return ok
}

func (x *xadd) parseEntryID(token []byte) (ok bool) {
	x.autoID = string(cString(token)) == "*"
	if x.autoID {
		return true
	}
	x.id, x.autoSeq, ok = parseID(token)
	return ok && (x.autoSeq || !x.id.IsZero())
}

// consistent reports whether the options may stand together.
func (x *xadd) consistent() bool {
	approximate := x.trim.kind != noTrim && !x.trim.exact
	return (!x.trim.hasLimit || approximate) && (x.idempotent == nil || x.autoID)
}

// refusedBy reports whether s is known not to have an option that x uses.
func (x *xadd) refusedBy(s *Server) bool {
	return s.Known && (x.refs != ProducerRefs && !s.References ||
		x.idempotent != nil && !s.Idempotency ||
		x.autoSeq && !s.AutoSeq)
}

// isWord compares a token with a word of lower-case letters, folding ASCII only.
func isWord(token []byte, word string) bool {
	if len(token) != len(word) {
		return false
	}
	for i, c := range token {
		if c|0x20 != word[i] {
			return false
		}
	}
	return true
}
