package rules

import "strconv"

// A Decision is what [Set.Decide] makes of one XADD. Reusing one saves allocations.
type Decision struct {
	Rule   *Rule // nil if none matches
	Action Action
	Reason Reason // why the XADD does not get the rule's clause, if the rule has one or the producer's stands

	// If Rewrite is set, Options take the place of the arguments between the key
	// and the ID, which stands at index IDAt. Under a rule that observes, Options
	// are filled in all the same, but Rewrite is false.
	Rewrite bool
	Options [][]byte
	IDAt    int

	// Idempotent reports IDMP or IDMPAUTO, with which an XADD can succeed and write nothing.
	Idempotent bool

	numbers []byte // backs the numbers in Options
}

// An Action is what a decision does to an XADD, or would do under a rule that observes.
type Action uint8

// The actions.
const (
	Unmatched Action = iota // no rule matches the key
	Added                   // the rule's clause is added
	Replaced                // it replaces the producer's
	Loosened                // the same, and more entries may now be kept
	Kept                    // the producer's clause stands
	Skipped                 // the rule cannot be applied safely
	Deferred                // the XADD can carry nothing of the rule; the sweeper applies it
	Exempt                  // the rule says to leave the key alone
	Malformed               // Redis will refuse the command, or weir does not know an option
	Refused                 // the stream is full; Decide never says so, since only the proxy knows its length
)

// String returns the action as the metrics spell it.
func (a Action) String() string {
	return [...]string{"unmatched", "added", "replaced", "loosened", "kept", "skipped", "deferred", "exempt", "malformed", "refused"}[a]
}

// A Reason says why an XADD does not get its rule's clause.
type Reason uint8

// The reasons.
const (
	NoReason Reason = iota
	BadSyntax
	HeadTooLong
	UncertainDB
	NoClock
	UnknownCapabilities
	NoReferences
	BelowMinID
	NotATime
	Emptying
	ProducerKept
	ProducerStricter
	NoBound
	UnsafeMinID
	CrashingAcked
)

// String returns the reason as a phrase for people.
func (r Reason) String() string {
	return [...]string{
		NoReason:            "",
		BadSyntax:           "Redis would refuse the command's syntax, or it has an option that weir does not know",
		HeadTooLong:         "the arguments before the ID are too long to hold",
		UncertainDB:         "the rule depends on the database, which is not certain",
		NoClock:             "Redis's clock is not known; weir's own user needs TIME",
		UnknownCapabilities: "it is not known whether Redis has DELREF and ACKED; weir's own user needs COMMAND DOCS",
		NoReferences:        "this server has no DELREF or ACKED; use Redis 8.2 or later, or remove references from the rule",
		BelowMinID:          "the new entry's ID is below the rule's MINID, which would delete it at once",
		NotATime:            "the new entry's ID is not a time, so an age does not apply",
		Emptying:            "MAXLEN 0 is a deliberate emptying",
		ProducerKept:        `producer_trim is "keep"`,
		ProducerStricter:    "the producer's clause is at least as tight as the rule's",
		NoBound:             "the rule does not limit the stream's length, age or size, so the producer's clause stands",
		UnsafeMinID:         "ACKED and DELREF need an exact MINID, which can leave a dump that Redis cannot load, so only the sweeper trims, to the rule's limits",
		CrashingAcked:       "ACKED can crash Redis 8.2.0; upgrade to 8.2.1 or later, or use protect_unacked in its place",
	}[r]
}

var (
	wordMaxLen = []byte("MAXLEN")
	wordMinID  = []byte("MINID")
	wordLimit  = []byte("LIMIT")
	wordExact  = []byte("=")
	wordAbout  = []byte("~")
	wordRefs   = [...][]byte{KeepRef: []byte("KEEPREF"), DelRef: []byte("DELREF"), Acked: []byte("ACKED")}
)

// rewrite spells out x's options with the given references and clause.
func (d *Decision) rewrite(x *xadd, refs References, c *clause) {
	d.Rewrite, d.IDAt = d.Rule.Mode == Enforce, x.idAt
	if x.noMkStream != nil {
		d.Options = append(d.Options, x.noMkStream)
	}
	if refs != ProducerRefs {
		d.Options = append(d.Options, wordRefs[refs])
	}
	d.Options = append(d.Options, x.idempotent...)

	sign := wordAbout
	if c.exact {
		sign = wordExact
	}
	switch c.kind {
	case noTrim:
		return
	case byLength:
		d.numbers = strconv.AppendInt(d.numbers[:0], c.maxLen, 10)
		d.Options = append(d.Options, wordMaxLen, sign, d.numbers)
	case byID:
		d.numbers = c.minID.append(d.numbers[:0])
		d.Options = append(d.Options, wordMinID, sign, d.numbers)
	}
	if c.hasLimit {
		start := len(d.numbers)
		d.numbers = strconv.AppendInt(d.numbers, c.limit, 10)
		d.Options = append(d.Options, wordLimit, d.numbers[start:])
	}
}
