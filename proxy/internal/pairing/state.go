package pairing

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"weir/resp"
)

// Tracking says how much is known of the replies on a connection.
type Tracking uint8

// A connection starts as Tracked, and never returns to that.
const (
	Tracked   Tracking = iota
	Untracked          // replies are no longer paired; requests are still rewritten
	Piped              // the connection carries replication; nothing is looked at
)

// A State is what is known of a connection at one moment.
type State struct {
	Tracking    Tracking
	Settled     uint64 // the other fields reflect this many requests
	*Identity          // a new pointer after each AUTH, HELLO or SELECT
	Name        string
	LoggedIn    bool   // false means not proven
	ReadOnly    bool   // a cluster's replica answers its reads, where it would redirect a lane's
	Writes      uint64 // rises when a reply proves a write; see [Kind.Wrote]
	Idle        bool   // every request has its reply
	UnsureLogin bool   // a login's reply may have gone missing
	Shareable   bool   // it is idle, and another connection with its Identity would run a write just as it would
}

// An Identity is what a lane must have in common with its clients. It never changes.
type Identity struct {
	Login    string // the AUTH command, encoded; empty for none
	DB       int
	Protocol int
}

var anonymous = &Identity{Protocol: 2}

// connState is what Redis holds for the connection.
type connState struct {
	State // but for its last three fields, which Tracker.State works out

	inMulti, watching, monitoring bool
	repliesOff, skipReply         bool
	changeQueued                  bool  // the transaction holds a command that changes this state
	dirty                         bool  // Redis has refused one of the transaction's commands
	channels, patterns, shards    int64 // subscriptions

	customized bool // it differs from a lane in a way that only RESET undoes

	// proven says that a command that may take a lane has succeeded here since the identity was last set.
	// A lane could not prove the client's login: it stays logged in after a password changes.
	proven bool
}

// apply records what a command that succeeded did to the connection; t starts its reply.
// It returns false if the state is not known from here on.
func (s *connState) apply(k Kind, d *Detail, t *resp.Token) (known bool) {
	s.LoggedIn = true
	switch k {
	case XAdd, XAddIdempotent:
		s.proven = s.proven || t.Kind == resp.Bulk
	case Removal, XLen:
		s.proven = true
	case auth:
		s.newIdentity().Login = encodeAuth(d.Args)
	case hello:
		s.Name = cmp.Or(d.Args[0], s.Name)
		id := s.newIdentity()
		if login := d.Args[1:]; len(login) > 0 {
			id.Login = encodeAuth(login)
		}
		id.Protocol = 2
		if t.Kind == resp.Map {
			id.Protocol = 3
		}
	case Select:
		db, err := strconv.Atoi(strings.Join(d.Args, " ")) // one number, unless t is another request's reply
		if err != nil {
			return false
		}
		s.newIdentity().DB = db
	case Reset:
		*s = connState{State: State{Identity: anonymous, Writes: s.Writes}}
	case setName:
		s.Name = d.Args[0]
	case Multi:
		s.inMulti = true
	case Watch, Unwatch:
		s.watching = k == Watch
	case asking:
		s.proven = false // the next command must follow on the same connection
	case readOnly:
		s.ReadOnly = true
	case customize:
		s.customized = true
	case monitor:
		s.monitoring = true
	case syncData, SyncSlots, Unpairable:
		return false
	default:
	}
	return true
}

// newIdentity replaces the identity with a copy, for the caller to change.
func (s *connState) newIdentity() *Identity {
	s.Identity, s.proven = new(*s.Identity), false
	return s.Identity
}

// applyFailure records what a command that failed may have done to the connection.
func (s *connState) applyFailure(k Kind, d *Detail) {
	if k == hello && len(d.Args) > 1 {
		s.customized = true // it may have logged in before it failed
	}
	if k == hello || k == auth || k == Select || k == Reset {
		s.proven = false
	}
}

func (s *connState) subscribed() bool { return s.channels != 0 || s.patterns != 0 || s.shards != 0 }

// confirm applies the count in a subscription's confirmation, and returns how many
// of that family are left. Redis gives channels and patterns as one sum.
func (s *connState) confirm(k Kind, count int64) (left int64) {
	switch k {
	case subscribe, unsubscribe:
		s.channels = count - s.patterns
		return s.channels
	case psubscribe, punsubscribe:
		s.patterns = count - s.channels
		return s.patterns
	default:
		s.shards = count
		return s.shards
	}
}

func encodeAuth(args []string) string {
	command := fmt.Appendf(nil, "*%d\r\n$4\r\nAUTH\r\n", 1+len(args))
	for _, arg := range args {
		command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return string(command)
}
