package keyspace

import (
	"context"
	"strconv"
	"time"

	"weir/rules"
)

// A Detail is what only XINFO STREAM FULL tells of a group. Times are Redis's, in Unix milliseconds.
type Detail struct {
	Oldest    PendingEntry // zero if nothing is pending; its entry may be gone
	Consumers []Consumer
}

// A PendingEntry is a record in a group's pending list.
type PendingEntry struct {
	ID                    rules.ID
	Consumer              string
	Delivered, Deliveries int64 // when it last was, and how often
}

// A Consumer is a member of a group.
type Consumer struct {
	Name   string
	Seen   int64 // when it last asked for entries; before Redis 7.2, when it last got some
	Active int64 // when it last got some, or -1; before Redis 7.2 the same as Seen
}

// InspectFull reads the stream and its groups as they are at one moment, but for Bytes. It returns a Detail for each
// of Groups. Redis lists every consumer for it, so it is not for a stream with over retention.MostConsumers.
func (s *Stream) InspectFull(ctx context.Context) ([]Detail, error) {
	details, _, err := s.inspectFull(ctx, 1)
	return details, err
}

// inspectFull also returns the IDs of up to so many of the oldest entries.
func (s *Stream) inspectFull(ctx context.Context, entries int64) (details []Detail, head []rules.ID, err error) {
	asked, replies := time.Now(), []summary{{nested: true}}
	if err := s.DB.askInto(ctx, replies, command{"XINFO", "STREAM", s.Key, "FULL", "COUNT", entries}); err != nil {
		return nil, nil, err
	}
	reply := &replies[0]
	if reply.err != nil {
		return nil, nil, reply.err
	}

	all := []fields{{make(map[string]string), &err}}
	for _, field := range reply.fieldsAt(1) {
		all[0].byName[field.name] = field.value
		switch {
		case field.name == "entries" && len(field.inner.words) > 0:
			all[0].byName["first-entry"] = field.inner.words[0]
			for _, entry := range field.inner.fieldsAt(3) {
				head = append(head, all[0].parseID(entry.name))
			}
		case field.name == "groups":
			for _, group := range field.inner.recordsAt(3, &err) {
				all, details = append(all, group.fields), append(details, group.detail())
			}
		}
	}
	s.update(all, asked)
	s.DB.Pacer.chargeWork(workPerGroup*s.Consumers() + int64(len(head)))
	return details, head, err
}

// A field is a name and its value in a nested reply. A list's value is empty, and its words are inner.
type field struct {
	name, value string
	inner       nestedWords
}

// nestedWords are words, and how deep each lies.
type nestedWords struct {
	words  []string
	depths []int
}

func (s *summary) fieldsAt(depth int) []field { return nestedWords{s.words, s.depths}.fieldsAt(depth) }

func (n nestedWords) fieldsAt(depth int) (list []field) {
	for i := 0; i+1 < len(n.words); {
		end := i + 2
		for end < len(n.words) && n.depths[end] > depth {
			end++
		}
		list = append(list, field{n.words[i], n.words[i+1], nestedWords{n.words[i+2 : end], n.depths[i+2 : end]}})
		i = end
	}
	return list
}

// A record is a group or a consumer.
type record struct {
	fields
	pending, consumers nestedWords
}

func (n nestedWords) recordsAt(depth int, err *error) (list []record) {
	for _, f := range n.fieldsAt(depth) {
		if f.name == "name" || list == nil {
			list = append(list, record{fields: fields{make(map[string]string), err}})
		}
		switch r := &list[len(list)-1]; f.name {
		case "pending":
			r.pending = f.inner
		case "consumers":
			r.consumers = f.inner
		case "pel-count":
			r.byName["pending"] = f.value // as XINFO GROUPS calls it
		default:
			r.byName[f.name] = f.value
		}
	}
	return list
}

// detail also gives the group's fields their number of consumers.
func (r record) detail() (d Detail) {
	if w := r.pending.words; len(w) >= 4 {
		d.Oldest = PendingEntry{r.parseID(w[0]), w[1], r.parseNumber(w[2]), r.parseNumber(w[3])}
	}
	for _, c := range r.consumers.recordsAt(5, r.err) {
		seen := c.number("seen-time", 0)
		d.Consumers = append(d.Consumers, Consumer{c.byName["name"], seen, c.number("active-time", seen)})
	}
	r.byName["consumers"] = strconv.Itoa(len(d.Consumers))
	return d
}
