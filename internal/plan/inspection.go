package plan

import (
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/rules"
)

// An Inspection is one stream as it is now. Its fields are described in docs/appendix.md.
// Every name in it is safe to print, as from [keyspace.Name.String].
type Inspection struct {
	Time   time.Time `json:"time"`
	Server string    `json:"server"`
	DB     int       `json:"db"`
	Key    string    `json:"key"`

	Rule     string `json:"rule,omitempty"` // empty if none matches
	Observed bool   `json:"observed,omitempty"`
	Exempt   bool   `json:"exempt,omitempty"`

	Length         int64   `json:"length"`
	Bytes          int64   `json:"bytes,omitempty"` // 0 if MEMORY USAGE is denied
	BytesEstimated bool    `json:"bytes_estimated,omitempty"`
	Share          int64   `json:"share_bytes,omitempty"` // the most that total_bytes leaves it
	Oldest         *Entry  `json:"oldest,omitempty"`
	LastID         string  `json:"last_id"`
	Fullness       float64 `json:"fullness"`
	Full           bool    `json:"full,omitempty"` // it is at a hard_maxlen that refuses writes

	Excess          int64               `json:"excess"` // entries over the rule's limits
	Remove          int64               `json:"remove"` // those of them that nothing holds
	ExcessEstimated bool                `json:"excess_estimated,omitempty"`
	RemoveEstimated bool                `json:"remove_estimated,omitempty"`
	Expires         bool                `json:"expires,omitempty"`
	ExpiresIf       retention.Condition `json:"expires_if,omitempty"` // as in [Expiring]
	Obstacle        retention.Obstacle  `json:"obstacle,omitempty"`
	Hold            *Hold               `json:"hold,omitempty"` // with the obstacle Unacked
	Summary         string              `json:"summary"`

	Groups []Group  `json:"groups"` // the one that holds the stream back first, then the most unfinished
	Notes  []string `json:"notes"`  // what could not be found out, and why
}

// An Entry is an entry without its payload.
type Entry struct {
	ID  string  `json:"id"`
	Age float64 `json:"age_seconds,omitempty"` // 0 if the ID is not a time
}

// A Pending is an entry that a consumer has not acknowledged.
type Pending struct {
	Entry
	Consumer   string  `json:"consumer"`
	Idle       float64 `json:"idle_seconds"` // since it was last delivered
	Deliveries int64   `json:"deliveries"`
}

// A Hold is the entry that keeps a stream over its limit. It is Pending or Unread, unless it could not be looked up.
type Hold struct {
	Group       string   `json:"group"`
	Pending     *Pending `json:"pending,omitempty"`
	Unread      *Entry   `json:"unread,omitempty"`
	OtherGroups int      `json:"other_groups"` // those that are at least as far behind
}

// A Group is where a consumer group stands.
type Group struct {
	Group         string `json:"group"`
	Consumers     int64  `json:"consumers"`
	LastDelivered string `json:"last_delivered_id"`

	Unread          int64   `json:"unread"`
	UnreadEstimated bool    `json:"unread_estimated,omitempty"`
	OldestUnread    *Entry  `json:"oldest_unread,omitempty"`
	Ratio           float64 `json:"ratio"` // loss of unread entries starts at 1

	Pending          int64    `json:"pending"`
	OldestPending    *Pending `json:"oldest_pending,omitempty"`
	PendingRatio     float64  `json:"pending_ratio"`                       // as Ratio, for OldestPending
	Trimmed          int64    `json:"pending_trimmed,omitempty"`           // of Pending
	TrimmedEstimated bool     `json:"pending_trimmed_estimated,omitempty"` // Trimmed is a lower bound

	NeverRead         bool     `json:"never_read,omitempty"`
	LastRead          *float64 `json:"last_read_seconds,omitempty"`   // nil if it is not known
	LastReadEstimated bool     `json:"last_read_estimated,omitempty"` // it may be longer ago

	Expires           bool                `json:"expires,omitempty"` // expire_groups would destroy it
	ExpiresIf         retention.Condition `json:"expires_if,omitempty"`
	ExpiringConsumers int64               `json:"expiring_consumers,omitempty"`
}

func printable(name string) string { return keyspace.Name(name).Clipped().String() }

func newEntry(id rules.ID, now int64) *Entry {
	if id.IsZero() {
		return nil
	}
	return &Entry{id.String(), retention.Age(id, now).Seconds()}
}

func newPending(d *keyspace.Delivery, now int64) *Pending {
	if d == nil {
		return nil
	}
	return &Pending{Entry{d.ID.String(), retention.Age(d.ID, now).Seconds()}, printable(d.Consumer), d.Idle.Seconds(), d.Times}
}
