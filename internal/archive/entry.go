package archive

import (
	"io"
	"slices"
	"unicode/utf8"

	"github.com/segmentio/encoding/json" // the standard library's would take a third of all the time

	"weir/rules"
)

// An Entry is a stream entry, and who still needed it. Its strings are any bytes.
type Entry struct {
	ID         rules.ID
	Fields     []string // names and values in turn
	Unfinished []string // the groups that had not read it, or not acknowledged it
}

// A line is an entry in JSON, whose strings must be UTF-8. Of each pair of fields, at most one is set.
type line struct {
	Key             *string  `json:"key,omitempty"`
	KeyBytes        []byte   `json:"key_base64,omitempty"`
	ID              string   `json:"id"`
	Fields          []string `json:"fields,omitempty"`
	FieldBytes      [][]byte `json:"fields_base64,omitempty"`
	Unfinished      []string `json:"unfinished,omitempty"`
	UnfinishedBytes [][]byte `json:"unfinished_base64,omitempty"`
	Link            *Link    `json:"segment,omitempty"`
}

// An Encoder writes one stream's entries as JSON lines, each with one call of Write.
type Encoder struct {
	w    io.Writer
	line line
	text []byte
}

// NewEncoder returns an Encoder for the stream of that key.
func NewEncoder(w io.Writer, key string) *Encoder {
	e := &Encoder{w: w, line: line{Key: &key}}
	if !utf8.ValidString(key) {
		e.line = line{KeyBytes: []byte(key)}
	}
	return e
}

// Encode writes one line.
func (e *Encoder) Encode(entry Entry) (err error) {
	l := &e.line
	l.ID = entry.ID.String()
	l.Fields, l.FieldBytes = textOrBytes(entry.Fields)
	l.Unfinished, l.UnfinishedBytes = textOrBytes(entry.Unfinished)
	if e.text, err = json.Append(e.text[:0], l, 0); err == nil {
		e.text = append(e.text, '\n')
		_, err = e.w.Write(e.text)
	}
	return err
}

func textOrBytes(list []string) (text []string, binary [][]byte) {
	if !slices.ContainsFunc(list, func(s string) bool { return !utf8.ValidString(s) }) {
		return list, nil
	}
	for _, s := range list {
		binary = append(binary, []byte(s))
	}
	return nil, binary
}

func (l *line) key() string {
	if l.Key != nil {
		return *l.Key
	}
	return string(l.KeyBytes)
}

func (l *line) entry() (Entry, error) {
	id, err := rules.ParseID(l.ID)
	return Entry{id, appendBytes(l.Fields, l.FieldBytes), appendBytes(l.Unfinished, l.UnfinishedBytes)}, err
}

func appendBytes(text []string, binary [][]byte) []string {
	for _, b := range binary {
		text = append(text, string(b))
	}
	return text
}
