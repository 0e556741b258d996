package loss

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"weir/internal/retention"
	"weir/rules"
)

// These tests give the method by example. Package sweep holds it against real servers.

// A moment is a stream whose IDs count from 1, and its one group.
type moment struct {
	added, gone, delivered, read int64
	epoch                        uint64
	active                       []string
}

func id(n int64) rules.ID { return rules.ID{Ms: uint64(n)} }

func (m moment) look(reads ReadCounter, at time.Time) *Look {
	s := retention.Stream{Length: m.added - m.gone, Added: m.added, First: id(m.gone + 1), Last: id(m.added)}
	s.Groups = []retention.Group{{Name: "g", Consumers: 1, Delivered: id(m.delivered), Read: m.read}}
	l := NewLook(&s, Server{Epoch: 1 + m.epoch, Reads: reads}, nil)
	l.Asked, l.Groups[0].Unread, l.Groups[0].Active = at, Exactly(m.added-max(m.gone, m.delivered)), m.active
	return l
}

func TestSettle(t *testing.T) {
	here, there := []string{"here"}, []string{"there"}
	given := func(count, first, last int64) Reads {
		return Reads{Count: count, First: id(first), Last: id(last), Consumers: map[string]bool{"here": true}}
	}
	blind := given(100, 101, 600)
	blind.Blind = true
	before := moment{added: 200, delivered: 100, read: 100}
	for name, c := range map[string]struct {
		counter ReadCounter
		after   moment
		reads   Reads
		want    []string
	}{
		"only what was read has gone":        {SkipsGaps, moment{700, 100, 600, 600, 0, there}, Reads{}, nil},
		"every entry was delivered":          {SkipsGaps, moment{700, 500, 600, 600, 0, here}, given(500, 101, 600), nil},
		"no one has read":                    {SkipsGaps, moment{700, 500, 100, 100, 0, nil}, Reads{}, []string{"unread 400"}},
		"deliveries are missing":             {SkipsGaps, moment{700, 500, 600, 600, 0, here}, given(200, 101, 600), []string{"unread 300"}},
		"and replies too":                    {SkipsGaps, moment{700, 500, 600, 600, 0, here}, blind, []string{"unaccounted 400"}},
		"it reads elsewhere":                 {SkipsGaps, moment{700, 500, 600, 600, 0, there}, Reads{}, []string{"unaccounted 400"}},
		"elsewhere, and is behind again":     {SkipsGaps, moment{700, 500, 450, 450, 0, there}, Reads{}, []string{"unread 50", "unaccounted 350"}},
		"elsewhere, where reads are counted": {CountsReads, moment{700, 500, 600, 300, 0, there}, Reads{}, []string{"unread 300", "unaccounted 100"}},
		"a name is shared":                   {SkipsGaps, moment{700, 500, 600, 600, 0, here}, given(200, 101, 590), []string{"unaccounted 300"}},
		"a failover":                         {CountsReads, moment{700, 150, 600, 100, 1, here}, given(500, 101, 600), []string{"unaccounted 50", "unbounded 0"}},
		"a failover, and no trim":            {CountsReads, moment{700, 0, 600, 100, 1, here}, given(500, 101, 600), nil},
		"another stream":                     {SkipsGaps, moment{5, 0, 0, 0, 0, nil}, Reads{}, []string{"vanished 100"}},
	} {
		var b Book
		b.Settle(before.look(c.counter, time.Unix(1, 0)), Interval{})
		var got []string
		for _, f := range b.Settle(c.after.look(c.counter, time.Unix(2, 0)), Interval{Reads: map[string]Reads{"g": c.reads}}).Findings {
			got = append(got, fmt.Sprint(f.Kind, " ", f.Count))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestWhatAGroupHadBeforeARestartIsNotProvenLost(t *testing.T) {
	var b Book
	var last []Finding
	for i, m := range []moment{{added: 200, delivered: 100, read: 100}, {200, 0, 50, 50, 1, nil}, {200, 80, 50, 50, 1, nil}} {
		last = b.Settle(m.look(SkipsGaps, time.Unix(int64(i), 0)), Interval{}).Findings
	}
	if len(last) != 1 || last[0].Kind != Unaccounted || last[0].Entries != (Entries{30, rules.ID{Ms: 50, Seq: 1}, id(81)}) {
		t.Errorf("got %+v", last)
	}
}

func TestDropsWithoutCounters(t *testing.T) {
	type step struct{ sent, added int64 } // XADDs noted since the last look, and all that Redis has run
	const ceiling = 1000
	for name, c := range map[string]struct {
		steps []step
		want  int64
	}{
		"none on its way":       {[]step{{900, 900}, {70, 970}, {70, 1040}}, 40},
		"on its way at a look":  {[]step{{900, 900}, {140, 910}, {70, 1110}}, 110},
		"at first sight":        {[]step{{1040, 900}, {0, 1040}}, 40},
		"at two looks":          {[]step{{900, 900}, {140, 900}, {0, 950}, {0, 1040}}, 40},
		"once it is full":       {[]step{{1000, 1000}, {70, 1000}, {0, 1070}, {70, 1140}}, 140},
		"many failed long ago":  {[]step{{900, 900}, {5000, 900}, {0, 900}, {1, 901}, {0, 901}, {99, 1000}}, 0},
		"beside another client": {[]step{{900, 900}, {140, 900}, {1, 901}, {0, 1041}}, 41},
		"after some failed":     {[]step{{900, 900}, {5, 900}, {0, 900}, {0, 900}, {140, 900}, {0, 1040}}, 40},
		"at three looks":        {[]step{{900, 900}, {140, 900}, {0, 900}, {0, 900}, {0, 1040}}, 40},
		// Nothing was dropped, but one interval's failed XADDs cannot be told from a pipeline that is always on its way.
		"failures do not add up": {[]step{{900, 900}, {50, 900}, {50, 900}, {50, 900}, {100, 1000}}, 50},
	} {
		var b Book
		var dropped int64
		for i, s := range c.steps {
			look := moment{added: s.added, gone: max(0, s.added-ceiling), delivered: s.added}.look(SkipsGaps, time.Unix(25*int64(i), 0))
			look.Added = retention.Unknown
			dropped += b.Settle(look, Interval{Clause: rules.Clause{MaxLen: ceiling}, Sent: s.sent, SentKnown: true}).Dropped
		}
		if dropped != c.want {
			t.Errorf("%s: got %d, want %d", name, dropped, c.want)
		}
	}
}
