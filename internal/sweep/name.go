package sweep

import (
	"unicode/utf8"

	"weir/internal/display"
)

const maxNameLen = 1024 // in reports and logs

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

// binary returns the name's bytes if MarshalText does not.
func (n Name) binary() []byte {
	if utf8.ValidString(string(n)) {
		return nil
	}
	return []byte(n)
}

func (n Name) clipped() Name { return Name(display.Clip(string(n), maxNameLen)) }
