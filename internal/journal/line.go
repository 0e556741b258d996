package journal

import (
	"time"

	"weir/internal/keyspace"
)

// A Line is one event. docs/appendix.md describes its fields.
type Line struct {
	Version version   `json:"v"`
	Time    time.Time `json:"time"`
	Event   Event     `json:"event"`
	*keyspace.Ref

	Group      keyspace.Name `json:"group,omitempty"`
	GroupBytes []byte        `json:"group_base64,omitempty"`
	By         Remover       `json:"by,omitempty"`
	Limit      string        `json:"limit,omitempty"` // the setting's name
	Archived   bool          `json:"archived,omitempty"`
	From       string        `json:"from,omitempty"`
	Below      string        `json:"below,omitempty"`
	Count      int64         `json:"count"`
	Why        string        `json:"why,omitempty"`
	Earlier    bool          `json:"earlier,omitempty"`
}

// version is that of the format.
type version struct{}

func (version) MarshalJSON() ([]byte, error) { return []byte("1"), nil }

// An Event is what a Line reports. That of a loss is the name of its kind in package loss.
type Event string

// The events other than losses.
const (
	Trim       Event = "trim"
	Expiry     Event = "expiry"
	Refusal    Event = "refusal"    // of so many XADDs
	Gap        Event = "gap"        // so many lines before this one are missing
	Unarchived Event = "unarchived" // so many entries of a trim have no copy, though their rule archives

	GroupExpiry    Event = "group_expiry"
	ConsumerExpiry Event = "consumer_expiry" // of so many in one group
)

// A Remover is who removed some entries.
type Remover string

// The removers.
const (
	Sweeper Remover = "sweeper"
	XAdd    Remover = "xadd"  // the clause that the rule puts on XADD
	Other   Remover = "other" // XTRIM, XDEL, a producer's own clause, or another weir
)
