package sweep

import (
	"errors"
	"math"
	"strconv"
	"time"

	"weir/rules"
)

// unknown stands for a counter that the server lacks, has no value for, or gives a value that cannot be true.
const unknown = -1

// maxCounter is more entries than any stream has seen, and the most that a script counts exactly.
const maxCounter = 1<<53 - 1

// A stream is what XINFO said of a key at one moment.
type stream struct {
	key  string
	rule *rules.Rule // nil if none matches

	length, nodes int64
	bytes         int64    // 0 if MEMORY USAGE is denied
	first         rules.ID // zero if it is empty
	last          rules.ID // the last one generated, whose entry may be gone
	added         int64    // entries ever added, or unknown
	maxDeleted    rules.ID // the highest that XDEL removed
	idempotent    bool     // it holds records of idempotent producers
	groups        []group
	stepped       bool   // trim.lua gave this state
	mark          string // by which trim.lua knows the stream again, after a step towards max_bytes

	unopened    bool // only its size is known: see [Exposure]
	active      bool // it may be in use, however old its last ID is: see [idleWatch]
	losesOldIDs bool // for a forecast: other limits will have taken the entries whose IDs are not times
}

type group struct {
	name               string
	consumers, pending int64
	delivered          rules.ID
	read, lag          int64 // or unknown
	lost               int64 // unread entries that the sweeper's latest step removed
}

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
	n, err := strconv.ParseInt(f.byName[name], 10, 64)
	f.note(err)
	return n
}

// counter reads a field that clients can set to anything, with XSETID or ENTRIESREAD.
func (f fields) counter(name string, least, most int64) int64 {
	n, err := strconv.ParseInt(f.byName[name], 10, 64)
	if err != nil || n < least || n > most {
		return unknown
	}
	return n
}

func (f fields) note(err error) {
	if err != nil {
		*f.err = errors.Join(*f.err, badReply{err})
	}
}

func (f fields) id(name string) rules.ID {
	if f.byName[name] == "" {
		return rules.ID{}
	}
	id, err := rules.ParseID(f.byName[name])
	f.note(err)
	return id
}

// update takes the stream's state from the fields of XINFO STREAM and XINFO GROUPS.
func (s *stream) update(all []fields) {
	f := all[0]
	s.length, s.nodes = f.number("length", 0), f.number("radix-tree-keys", 0)
	s.first, s.last = f.id("first-entry"), f.id("last-generated-id")
	s.added, s.maxDeleted = f.counter("entries-added", s.length, maxCounter), f.id("max-deleted-entry-id")
	s.idempotent = f.number("pids-tracked", 0) > 0
	s.stepped, s.mark = f.byName["outcome"] != "", f.byName["mark"]
	s.groups = s.groups[:0]
	for _, f := range all[1:] {
		g := group{
			name:      f.byName["name"],
			consumers: f.number("consumers", 0),
			pending:   f.number("pending", 0),
			delivered: f.id("last-delivered-id"),
			read:      f.counter("entries-read", 0, s.added),
			lag:       f.counter("lag", 0, maxCounter),
			lost:      f.number("lost", 0),
		}
		if g.read == unknown && f.byName["entries-read"] != "" {
			g.lag = unknown // Redis works it out from entries-read
		}
		s.groups = append(s.groups, g)
	}
}

// limited reports whether a rule sets limits for the stream.
func (s *stream) limited() bool { return s.rule != nil && !s.rule.Exempt }

// The IDs that may be Unix milliseconds are those of 13 digits, from 2001 to 2286.
// trim.lua has the same test.
var firstTime, afterLastTime = rules.ID{Ms: 1e12}, rules.ID{Ms: 1e13}

func isTime(id rules.ID) bool { return id.Compare(firstTime) >= 0 && id.Compare(afterLastTime) < 0 }

// timed reports whether an age applies to the stream. Only its oldest ID counts:
// newer ones that are ahead of the clock do not make the older ones any less old.
func (s *stream) timed() bool {
	return isTime(s.first) || isTime(s.last) && s.length == 0 || s.losesOldIDs
}

// clockSkew is how far ahead of Redis's clock a producer's may be without a finding.
const clockSkew = time.Minute

// ageObstacle returns what in the stream's IDs defeats the rule's max_age or expire_idle, if anything.
func (s *stream) ageObstacle(now int64) Obstacle {
	wantsAge := s.rule.MaxAge > 0 || s.rule.ExpireIdle > 0 && len(s.groups) == 0
	switch {
	case !wantsAge || s.length == 0:
		return ""
	case !s.timed():
		return IDsNotTime
	case s.last.Ms > uint64(now+clockSkew.Milliseconds()):
		return AheadOfClock
	}
	return ""
}

// floor returns the lowest ID that the rule's max_age or minid retains in this stream.
func (s *stream) floor(now int64) rules.ID {
	if s.rule.MaxAge > 0 && !s.timed() {
		return rules.ID{}
	}
	return s.rule.Floor(now)
}

// idleBelow returns the ID that the last one must reach to keep the stream from expiring.
func (s *stream) idleBelow(now int64) rules.ID {
	return rules.ID{Ms: uint64(max(0, now-s.rule.ExpireIdle.Milliseconds()))}
}

func (s *stream) expired(now int64) bool {
	return s.rule.ExpireIdle > 0 && len(s.groups) == 0 && !s.active && s.timed() && s.last.Compare(s.idleBelow(now)) < 0
}

// perNode returns how many entries a node holds on average. Few means large
// entries, so work that is counted in nodes is bounded in bytes too.
func (s *stream) perNode() int64 { return min(max(1, s.length/max(1, s.nodes)), 100) }

// age returns how old an ID is; 0 if it is not a time, or the clock is not known.
func age(id rules.ID, now int64) time.Duration {
	if now == 0 || !id.IsTime(now) {
		return 0
	}
	return max(0, time.UnixMilli(now).Sub(time.UnixMilli(int64(id.Ms))))
}

// after returns the next ID. The highest has none, and is returned itself.
func after(id rules.ID) rules.ID {
	switch {
	case id.Seq < math.MaxUint64:
		return rules.ID{Ms: id.Ms, Seq: id.Seq + 1}
	case id.Ms < math.MaxUint64:
		return rules.ID{Ms: id.Ms + 1}
	}
	return id
}

func lower(a, b rules.ID) rules.ID {
	if b.Compare(a) < 0 {
		return b
	}
	return a
}
