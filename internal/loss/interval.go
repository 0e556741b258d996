package loss

import "weir/rules"

// An Interval is what weir has seen of a stream between two looks, beside the looks themselves.
type Interval struct {
	Clause    rules.Clause // what the rule puts on an XADD, as of the later look
	Overrides bool         // that takes the place of a producer's own
	NearLimit bool         // the stream is near a limit that a sweeper trims to, whatever the groups have done
	DelRef    bool         // a trim takes the pending records along
	Held      bool         // a sweeper, be it another weir's, trims only what all groups have finished
	Acked     bool         // so does the clause, and both leave holes
	Sent      int64        // XADDs through weir, whatever Redis made of them
	SentKnown bool         // none is left out of Sent
	Sweeps
	Reads map[string]Reads // by group
}

// Sweeps is what this weir's sweeper has removed.
type Sweeps struct {
	Swept   int64            // by its script
	Unheld  int64            // of those, the entries that no hold protected
	Unread  map[string]int64 // of those, the entries that each group had not read; they are counted already
	SweptTo rules.ID         // how far those alone have moved the stream's start
	Plain   int64            // without the script, so that it is not known who had read them
	Expired map[string]bool  // the groups that it has destroyed; what they had left is counted already

	Full     bool  // it has found the stream at the clause's MAXLEN
	Uncopied bool  // it has removed entries that it had not archived
	Copied   int64 // entries that it had archived, and that something else removed first
}

// Reads is what has passed through weir for one group.
type Reads struct {
	Count       int64    // new entries that were delivered, up to the later look
	First, Last rules.ID // of those
	NoAck       int64    // of those, the ones that need no XACK
	Acked       int64    // IDs that XACK was given

	Consumers map[string]bool // who has read or claimed
	Bodiless  []rules.ID      // pending entries that a reply showed to be gone
	Blind     bool            // some replies were not seen
	Repeated  bool            // some entries came twice
	Moved     bool            // there was an XGROUP SETID or DESTROY
	Destroyed bool            // there was the latter
	MovedTo   rules.ID        // the lowest ID that those named
	Created   Creation
}

// A Creation is an XGROUP CREATE.
type Creation struct {
	At   Place // Nowhere if there was none
	Sent int64 // XADDs of the interval that came before it
}

// A Place is where a new group starts.
type Place uint8

// The places.
const (
	Nowhere Place = iota // or anywhere but these
	AtStart
	AtEnd
)
