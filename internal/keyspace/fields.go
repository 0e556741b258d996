package keyspace

import (
	"errors"
	"strconv"

	"weir/internal/retention"
	"weir/rules"
)

// fields holds the names and values of one reply. A field that is absent or nil
// reads as its default; one that cannot be parsed sets err.
type fields struct {
	byName map[string]string
	err    *error
}

// splitFields returns a stream's fields, and then each group's, from one flat list.
func splitFields(words []string, err *error) []fields {
	all := []fields{{make(map[string]string), err}}
	for i := 0; i+1 < len(words); i += 2 {
		if words[i] == "name" {
			all = append(all, fields{make(map[string]string), err})
		}
		all[len(all)-1].byName[words[i]] = words[i+1]
	}
	return all
}

func (f fields) number(name string, absent int64) int64 {
	if f.byName[name] == "" {
		return absent
	}
	return f.parseNumber(f.byName[name])
}

func (f fields) parseNumber(word string) int64 {
	n, err := strconv.ParseInt(word, 10, 64)
	f.note(err)
	return n
}

// counter reads a field that clients can set to anything, with XSETID or ENTRIESREAD.
func (f fields) counter(name string, least, most int64) int64 {
	n, err := strconv.ParseInt(f.byName[name], 10, 64)
	if err != nil || n < least || n > most {
		return retention.Unknown
	}
	return n
}

func (f fields) id(name string) rules.ID { return f.parseID(f.byName[name]) }

func (f fields) parseID(word string) rules.ID {
	if word == "" {
		return rules.ID{}
	}
	id, err := rules.ParseID(word)
	f.note(err)
	return id
}

func (f fields) note(err error) {
	if err != nil {
		*f.err = errors.Join(*f.err, badReply{err})
	}
}
