package pairing

import (
	"bytes"

	"weir/resp"
)

// NewRefusal returns the Detail for the requests that stand in for refused ones: those of
// the kinds [Refused], [RefusedInMulti] and [Abort], and an [Exec] that has been given an argument.
// The client gets text, which must be one line, in the place of Redis's complaint about their arguments.
func NewRefusal(text string) *Detail {
	return &Detail{refusal: &refusal{
		xadd: []byte("-" + text + "\r\n"),
		exec: []byte("-EXECABORT Transaction discarded because of: " + text + "\r\n"),
	}}
}

type refusal struct{ xadd, exec []byte }

// What an EXEC with no argument would have got.
var (
	errDirty   = []byte("-EXECABORT Transaction discarded because of previous errors.\r\n")
	errNoMulti = []byte("-ERR EXEC without MULTI\r\n")
)

func (r *Request[T]) standsIn() bool { return r.Detail != nil && r.Detail.refusal != nil }

// editRefusal takes the error reply to a stand-in, and changes the text of Redis's complaint about its arguments.
// It returns false for an error that is to pass as it is, such as NOPERM or MOVED.
func (r *Reader[T]) editRefusal(req *Request[T], token *resp.Token) (edited bool) {
	t, text := r.tracker, req.Detail.refusal.xadd
	switch {
	case req.Kind == Abort && !r.owesRefusal:
		text = nil // the client has had the error for the first stand-in
	case !bytes.Contains(token.Text, []byte("wrong number of arguments")):
		return false
	case req.Kind != Exec:
	case !t.inMulti:
		text = errNoMulti
	case t.dirty:
		text = errDirty
	default:
		text = req.Detail.refusal.exec
	}
	r.owesRefusal = false
	r.emitToken(Event[T]{Type: Replace, Text: text})
	return true
}
