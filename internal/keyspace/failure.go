package keyspace

import (
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"weir/internal/display"
)

// A Failure is a stream, a database or a server that was passed over.
type Failure struct {
	Ref
	Server string `json:"server"`
	Cause  Cause  `json:"cause"`
	Error  string `json:"error"`
}

// A Cause is the kind of a Failure.
type Cause string

// The causes, as weir_sweep_errors_total spells them.
const (
	Deleted     Cause = "deleted" // or replaced
	Retyped     Cause = "retyped"
	Moved       Cause = "moved" // to another cluster node
	Denied      Cause = "denied"
	Suspended   Cause = "suspended" // the sweeper lacks something that the rule needs
	Refused     Cause = "refused"   // any other error reply, or a reply that cannot be read
	Unreachable Cause = "unreachable"
	Missing     Cause = "missing" // a key that was asked for by name is not a stream
)

// Causes lists those that a sweep of all keys can meet.
var Causes = []Cause{Deleted, Retyped, Moved, Denied, Suspended, Refused, Unreachable}

// Routine reports whether the cause is a race that any busy Redis has, and so no fault.
func (c Cause) Routine() bool { return c == Deleted || c == Retyped || c == Moved }

// A badReply is the failure of one exchange with a server that answers others.
type badReply struct{ error }

// CauseOf sorts an error. Redis tells its errors apart only by their text, and
// scripts wrap the errors of their commands, in words that vary by server.
func CauseOf(err error) Cause {
	if _, ok := errors.AsType[Problem](err); ok {
		return Suspended
	}
	if _, ok := errors.AsType[badReply](err); ok {
		return Refused
	}
	if errors.Is(err, ErrReplaced) {
		return Deleted
	}
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return Unreachable
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	says := func(words string) bool { return strings.Contains(reply.Error(), words) }
	switch {
	case code == "MOVED" || code == "ASK" || code == "TRYAGAIN":
		return Moved
	case code == "NOPERM" || code == "NOAUTH" || code == "WRONGPASS" || says("ACL failure") || says("user executing the script"):
		return Denied
	case says("WRONGTYPE"):
		return Retyped
	case says("NOGROUP") || says("no such key") || says("requires the key to exist"):
		return Deleted
	}
	return Refused
}

// Failure describes an error. Redis may quote a key in it, so it is made printable.
func (d *Database) Failure(ref Ref, err error) Failure {
	return Failure{Ref: ref, Server: d.Node.Addr(), Cause: CauseOf(err), Error: display.Printable(display.Clip(err.Error(), maxNameLen))}
}
