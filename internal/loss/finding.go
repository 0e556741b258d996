package loss

import "weir/rules"

// A Kind is what a [Finding] says of a group's entries.
type Kind uint8

// The kinds.
const (
	Unread      Kind = iota // they were trimmed before the group read them
	Pending                 // they were trimmed before it acknowledged them
	Unaccounted             // up to so many may have been trimmed before it had finished them
	Unbounded               // any number may have been
	Vanished                // the stream or the group has gone, with up to so many unfinished
)

func (k Kind) String() string {
	return [...]string{"unread", "pending", "unaccounted", "unbounded", "vanished"}[k]
}

// A Finding is some entries that one group has lost, or may have.
type Finding struct {
	Kind    Kind
	Group   string
	Entries      // zero for Unbounded
	Why     Why  // for all but Unread and Pending
	Earlier bool // it happened before weir's first look
	Live    bool // the group has been reading
}

// Entries are so many entries, whose IDs lie from one to just below another. Others may lie among them.
type Entries struct {
	Count       int64
	From, Below rules.ID
}

// Add takes in more entries.
func (e *Entries) Add(more Entries) {
	if e.Below.IsZero() || more.From.Compare(e.From) < 0 && !more.Below.IsZero() {
		e.From = more.From
	}
	if more.Below.Compare(e.Below) > 0 {
		e.Below = more.Below
	}
	e.Count += more.Count
}

func (e Entries) withCount(n int64) Entries { return Entries{n, e.From, e.Below} }

// A Why is the reason that a finding is no proven count, as a phrase for people.
type Why string

// The reasons.
const (
	OtherReaders     Why = "some consumers do not read through this weir"
	SharedName       Why = "entries have been delivered around this weir, under the name of a consumer that uses it"
	ManyConsumers    Why = "there are too many consumers to tell where they read"
	UnseenReplies    Why = "weir did not see, or had no room to note, every reply to the group's reads"
	Deletions        Why = "they are gone, and XDEL may have removed them"
	GroupMoved       Why = "XGROUP SETID has moved the group"
	SecondTime       Why = "the group has been moved back, and has had some of them before"
	NewGroup         Why = "the group is new, and weir had not yet looked at it"
	NewEpoch         Why = "Redis has restarted or failed over"
	NoCounters       Why = "Redis does not count the entries of this stream, as it does from 7.0 on"
	LongBacklog      Why = "the backlog was too long to count"
	RecordsDropped   Why = "they were pending, and their records may have been dropped with them"
	NoXPending       Why = "they were pending, and weir's user may not run XPENDING"
	TrimmedMeanwhile Why = "entries were removed while weir counted what the group had left"
	StreamGone       Why = "the stream was evicted, expired or deleted, or Redis came back without it"
	GroupGone        Why = "the group was destroyed"
)

// A Result is all that one interval shows.
type Result struct {
	Findings  []Finding
	Watched   []string // groups that the look before did not have
	Recovered []string // groups that had been losing entries, and are now well clear of that
	Removed   Entries  // by anything but the sweeper's script
	ByClause  bool     // the clause on the XADDs through weir explains those
	Dropped   int64    // by the clause's MAXLEN as far as can be told, and not archived
	Bypassed  int64    // entries that were added by anything but an XADD through weir
}
