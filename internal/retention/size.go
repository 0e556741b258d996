package retention

import (
	"cmp"
	"slices"

	"weir/rules"
)

// max_bytes limits a stream's entries, by MEMORY USAGE with SAMPLES 0. Memory is freed a node at a time, so a
// cut ends up to two nodes below the limit, and the newest entry always stays.
//
// MEMORY USAGE also counts the records of groups and idempotent producers, which no trim frees. So the most
// that the groups' records can take comes off: a stream may stay above its limit, but they never empty it.
// Nothing bounds an idempotent producer's IDs, nor the names of more than MostConsumers. On such a stream
// MEMORY USAGE justifies no cut, and only [Stream.NewestToFill] can.

// The most that MEMORY USAGE counts for a group's records, in bytes. A name is kept twice, in
// allocations that are rounded up by a quarter at most. A pending ID lies in two radix trees,
// and takes up to four nodes in each, which older servers count as 244 bytes apiece.
// The sweeper's tests hold these against the worst shapes on each server.
const (
	GroupBytes    = 300
	ConsumerBytes = 300
	PendingBytes  = 2100
	NameBytes     = 3 // for each byte in the name of a group or a consumer

	// MostConsumers is the number past which listing their names would hold Redis too long.
	MostConsumers = 3000
)

// LeastEntryBytes is the least that an entry takes beside its values. Field names do not
// count, since the entries of a node can share them.
const LeastEntryBytes = 8

// LeastValueBytes returns the least that a value takes. A short one may be a number, which Redis packs.
func LeastValueBytes(length int64) int64 {
	const longestNumber = int64(len("-9223372036854775808"))
	if length <= longestNumber {
		return length / 2
	}
	return length
}

// Consumers returns how many consumers the groups have in all.
func (s *Stream) Consumers() (n int64) {
	for _, g := range s.Groups {
		n += g.Consumers
	}
	return n
}

// Pending returns how many pending records the groups have in all.
func (s *Stream) Pending() (n int64) {
	for _, g := range s.Groups {
		n += g.Pending
	}
	return n
}

// BlameRecords names the records that keep the stream above limit, and the group that has the most of them.
// nameBytes reads the length of the groups' and consumers' names, and is called only if the answer depends on it.
//
// It names none unless they can account for half of the surplus, which may also be a large
// newest entry or what has been added since the cut. Nor does it for the few of a working
// group, beside which the cut's caution leaves a stream somewhat above its limit: the
// surplus must be over half of the limit for those, and over a tenth for any.
func (s *Stream) BlameRecords(limit int64, nameBytes func() (int64, error)) (Outcome, error) {
	const leastRecordBytes = 64
	surplus, pending, consumers := s.Bytes-limit, s.Pending(), s.Consumers()
	few := (pending+consumers+int64(len(s.Groups)))*leastRecordBytes <= limit/10
	if surplus <= limit/10 || few && surplus <= limit/2 {
		return Outcome{}, nil
	}
	blame := func(o Obstacle, of func(Group) int64) Outcome {
		return Outcome{Obstacle: o, Blocker: slices.MaxFunc(s.Groups, func(a, b Group) int { return cmp.Compare(of(a), of(b)) }).Name}
	}
	switch records := s.Bytes - s.EntryBytes(); {
	case pending*PendingBytes > surplus/2 && pending >= consumers:
		return blame(PendingRecords, func(g Group) int64 { return g.Pending }), nil
	case records > surplus/2 || consumers > MostConsumers:
	case s.Idempotent:
		return Outcome{Obstacle: ProducerRecords}, nil
	default:
		if names, err := nameBytes(); err != nil || records+names*NameBytes <= surplus/2 {
			return Outcome{}, err
		}
	}
	return blame(GroupRecords, func(g Group) int64 { return g.Consumers }), nil
}

// EntryBytes returns about the least that the entries take. It knows no names and nothing
// of idempotent producers, so it may say whether to read, but never whether to trim.
func (s *Stream) EntryBytes() int64 {
	bytes := s.Bytes
	for _, g := range s.Groups {
		bytes -= GroupBytes + g.Consumers*ConsumerBytes + g.Pending*PendingBytes
	}
	return bytes
}

// FullNodeBytes returns about the least that the entries take, by their nodes. By default Redis ends a node
// at 100 entries, or where the next would bring it to 4 KiB. So two in a row that ended early take more than that.
func (s *Stream) FullNodeBytes() int64 {
	if s.MaxDeleted.Compare(s.First) > 0 { // XDEL thins nodes out
		return 0
	}
	return max(0, s.Nodes-2-s.Length/100) * 2048
}

// An Entry is an entry's ID, and the least that it takes in Redis.
type Entry struct {
	ID    rules.ID
	Bytes int64
}

// The most that one read of entries should return.
const (
	PageBytes   = 1 << 20
	PageEntries = 1000
)

// NewestToFill serves where records hide the size of the entries. No sample can justify a trim there,
// so it reads the entries that are to stay: up to limit bytes in each visit, unless the newest suggest that
// nearly all fit. read returns up to count entries, newest first, from an ID down.
//
// It returns how many of the newest entries take at least limit bytes, and the ID of the oldest of
// them. The ID is zero if they have not all been read: then the number is an estimate, or the stream's
// length if all entries seem to fit, or it is too little over the limit to pay for the reading.
func (s *Stream) NewestToFill(limit int64, pages int, read func(from rules.ID, count int64) ([]Entry, error)) (int64, rules.ID, error) {
	const sample = 100 // entries that give a fair mean
	length := s.Length
	if s.Bytes-limit <= limit/10 || s.Nodes <= 1 {
		return length, rules.ID{}, nil
	}
	mean, mayFit := max(1, s.Bytes/max(1, length)), s.EntryBytes()/3 <= limit
	var n, bytes int64
	for page, from := 0, s.Last; page < pages; page++ {
		entries, err := read(from, min(max(1, min(limit-bytes, PageBytes)/mean), max(sample, n), PageEntries))
		if err != nil || len(entries) == 0 {
			return length, rules.ID{}, err
		}
		for _, e := range entries {
			n, bytes, from = n+1, bytes+e.Bytes, Before(e.ID)
			if bytes >= limit {
				return n, e.ID, nil
			}
		}
		mean = bytes / n
		if mayFit && n >= sample && limit/mean >= length-length/10 {
			return length, rules.ID{}, nil
		}
	}
	return min(max(n, limit/mean), length), rules.ID{}, nil
}
