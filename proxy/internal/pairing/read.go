package pairing

import "weir/rules"

// A Read is what an XREADGROUP, XCLAIM or XAUTOCLAIM asks for. It never changes.
type Read struct {
	Group, Consumer string
	Keys            []string
	NoAck           bool

	fresh  []bool     // for each key, whether it asks for new entries
	claims bool       // with CLAIM, old entries come among the new
	ids    []rules.ID // that XCLAIM names
}

func (r *Read) size() int {
	if r == nil {
		return 0
	}
	size := 112 + len(r.Group) + len(r.Consumer) + 16*len(r.ids)
	for _, key := range r.Keys {
		size += 17 + len(key)
	}
	return size
}

// parseID reads "ms" or "ms-seq". It runs for every reply to a read, so unlike rules.ParseID it allocates nothing and checks little.
func parseID(text []byte) (id rules.ID, ok bool) {
	part := &id.Ms
	for _, c := range text {
		switch {
		case c-'0' <= 9:
			*part = *part*10 + uint64(c-'0')
		case c == '-' && part == &id.Ms:
			part = &id.Seq
		default:
			return rules.ID{}, false
		}
	}
	return id, len(text) > 0
}

func classifyClaim(k Kind, args [][]byte) (Kind, *Detail) {
	if len(args) < 3 {
		return Plain, nil
	}
	read := &Read{Group: string(args[1]), Consumer: string(args[2]), Keys: toStrings(args[0])}
	for i := 4; k == xclaim && i < len(args); i++ { // after the idle time, and up to the options
		id, ok := parseID(args[i])
		if !ok {
			break
		}
		read.ids = append(read.ids, id)
	}
	return k, &Detail{Read: read}
}

func classifyReadGroup(args [][]byte, argc int) (Kind, *Detail) {
	var group, consumer []byte
	var claims, noAck bool
	i := 0
	for ; i < len(args) && !IsWord(args[i], "streams"); i++ {
		if IsWord(args[i], "group") && i+2 < len(args) {
			group, consumer = args[i+1], args[i+2]
			i += 2
			continue
		}
		claims, noAck = claims || IsWord(args[i], "claim"), noAck || IsWord(args[i], "noack")
	}
	if len(args) < argc || i == len(args) {
		return Plain, nil
	}

	one := new(struct { // allocation, for the usual read of one stream
		Detail
		read  Read
		keys  [1]string
		fresh [1]bool
	})
	read, streams := &one.read, args[i+1:]
	*read = Read{Group: string(group), Consumer: string(consumer), Keys: one.keys[:0], fresh: one.fresh[:0], claims: claims, NoAck: noAck}
	for i, key := range streams[:len(streams)/2] {
		read.Keys, read.fresh = append(read.Keys, string(key)), append(read.fresh, IsWord(streams[len(streams)/2+i], ">"))
	}
	one.Read = read
	return XReadGroup, &one.Detail
}
