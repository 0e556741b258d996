package traffic

import (
	"strconv"
	"testing"
	"time"

	"weir/internal/loss"
	"weir/internal/retention"
	"weir/rules"
)

var consumer = Consumer{Key{0, "s"}, "g", "c"}

func ten(from uint64) Delivery {
	return Delivery{10, rules.ID{Ms: from}, rules.ID{Ms: from + 9}, false}
}

// take closes the window of a look that found the group at that ID.
func take(w *Window, delivered uint64) loss.Reads {
	look := &loss.Look{Groups: []loss.Group{{Group: retention.Group{Name: "g", Delivered: rules.ID{Ms: delivered}}}}}
	var iv loss.Interval
	w.Take(nil, look, &iv)
	w.Close()
	return iv.Reads["g"]
}

func TestDeliveriesAreLinedUpByID(t *testing.T) {
	var table Table
	var slow, fast Reader
	now := time.Now()
	table.Deliver(consumer, &fast, now, ten(1))
	table.Ask(consumer, &slow, 1, now)
	w := table.Open(consumer.Key)
	table.Deliver(consumer, &fast, now, ten(21)) // Redis served it after the look
	w.Looked(now)
	if w.Ready(now) {
		t.Fatal("ready before the slow connection has its reply")
	}
	table.Deliver(consumer, &slow, now, ten(11))
	slow.Answered(1)
	if !w.Ready(now) {
		t.Fatal("not ready")
	}
	if got := take(w, 20); got.Count != 20 || got.Last.Ms != 20 || got.Repeated || got.Blind {
		t.Errorf("took %+v", got)
	}
	if got := take(table.Open(consumer.Key), 30); got.Count != 10 {
		t.Errorf("then took %+v", got)
	}
}

func TestWaitForAnUnansweredRead(t *testing.T) {
	for name, c := range map[string]struct {
		state func(*Reader)
		wait  time.Duration
		blind bool
	}{
		"blocked in Redis":     {(*Reader).Rest, quietFor, false},
		"stuck on its client":  {(*Reader).Wake, patience, true},
		"closed, or untracked": {(*Reader).Blind, 0, true},
	} {
		var table Table
		var r Reader
		began := time.Now()
		table.Ask(consumer, &r, 1, began)
		c.state(&r)
		w := table.Open(consumer.Key)
		w.Looked(began)
		var waited time.Duration
		for !w.Ready(began.Add(waited)) {
			waited += 100 * time.Millisecond
		}
		if blind := take(w, 0).Blind; waited != c.wait || blind != c.blind {
			t.Errorf("%s: waited %v, blind %t", name, waited, blind)
		}
	}
}

func TestAFullTableOwnsUpAndEmpties(t *testing.T) {
	var table Table
	var r Reader
	now := time.Now()
	for i := range maxItems {
		table.Deliver(Consumer{Key{0, "typo"}, strconv.Itoa(i), "c"}, &r, now, Delivery{})
	}
	table.Deliver(consumer, &r, now, ten(1))
	if table.items > maxItems || table.streams[consumer.Key] != nil {
		t.Fatalf("%d items", table.items)
	}
	for table.items > 0 {
		table.EndSweep()
	}
	table.Deliver(consumer, &r, now, ten(11))
	if got := take(table.Open(consumer.Key), 20); got.Count != 10 || !got.Blind {
		t.Errorf("took %+v", got)
	}
}

func TestABlockedConsumerStaysKnown(t *testing.T) {
	var table Table
	var r Reader
	now := time.Now()
	table.Ask(consumer, &r, 1, now.Add(-time.Hour))
	w := table.Open(consumer.Key)
	w.Looked(now)
	var iv loss.Interval
	w.Take(&loss.Look{Asked: now.Add(-time.Minute)}, &loss.Look{Groups: []loss.Group{{Group: retention.Group{Name: "g"}}}}, &iv)
	if !iv.Reads["g"].Consumers["c"] {
		t.Errorf("took %+v", iv.Reads)
	}
}

func TestADeliveryThatWasGivenUpIsNotTakenLater(t *testing.T) {
	var table Table
	var r Reader
	table.Ask(consumer, &r, 1, time.Now())
	w := table.Open(consumer.Key)
	w.Looked(time.Now())
	w.GiveUp()
	take(w, 10)
	table.Deliver(consumer, &r, time.Now(), ten(1))
	if got := take(table.Open(consumer.Key), 10); got.Count != 0 {
		t.Errorf("took %+v", got)
	}
}
