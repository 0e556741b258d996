package keyspace

import (
	"unicode/utf8"

	"weir/internal/display"
	"weir/rules"
)

const maxNameLen = 1024

// A Name is a key or a consumer group: any bytes, chosen by someone else.
type Name string

// String returns the name in a form that is safe on a terminal: as it is if it
// is one plain word, else quoted with Go's escapes.
func (n Name) String() string { return display.Quote(string(n)) }

// MarshalText returns the name itself if it is UTF-8, else its String.
func (n Name) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(n)) {
		return []byte(n), nil
	}
	return []byte(n.String()), nil
}

// Binary returns the name's bytes if MarshalText does not.
func (n Name) Binary() []byte {
	if utf8.ValidString(string(n)) {
		return nil
	}
	return []byte(n)
}

// Clipped bounds the name, for a report or a log.
func (n Name) Clipped() Name { return Name(display.Clip(string(n), maxNameLen)) }

// A Ref names a stream.
type Ref struct {
	DB  int  `json:"db"`
	Key Name `json:"key"`
	// KeyBytes is set if Key is not UTF-8, which a JSON string cannot hold.
	KeyBytes []byte `json:"key_base64,omitempty"`
	Rule     string `json:"rule,omitempty"` // empty if none matches
}

// NewRef returns a Ref. The rule may be nil.
func NewRef(db int, key string, rule *rules.Rule) Ref {
	ref := Ref{DB: db, Key: Name(key), KeyBytes: Name(key).Binary()}
	if rule != nil {
		ref.Rule = rule.Name
	}
	return ref
}

// Clipped returns the Ref with its key clipped.
func (r Ref) Clipped() Ref {
	r.Key = r.Key.Clipped()
	r.KeyBytes = r.Key.Binary()
	return r
}
