package traffic

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"weir/internal/upstream"
)

func TestWritesAreSummedUntilTaken(t *testing.T) {
	var table Table
	var b Batch
	first, second := new(upstream.Node), new(upstream.Node)
	key := []byte("a")
	b.XAdd(0, key, 10)
	b.XAdd(0, key, 20)
	b.XAdd(1, key, 1)
	key[0] = 'b' // the proxy reuses its buffer
	b.NewGroup(0, key)
	b.XAdd(0, nil, 5)
	b.XAdd(0, []byte(strings.Repeat("k", MaxKeyLen+1)), 5)
	table.Add(first, &b)
	b.XAdd(0, []byte("a"), 40)
	b.XAdd(0, []byte("b"), 7)
	table.Add(second, &b)

	want := map[Key]Writes{
		{0, "a"}: {second, 3, 70, 0, false},
		{1, "a"}: {first, 1, 1, 0, false},
		{0, "b"}: {second, 1, 7, 0, true},
		{0, ""}:  {first, 1, 5, 0, false},
	}
	if got := table.Take(); !maps.EqualFunc(got, want, func(a *Writes, b Writes) bool { return *a == b }) {
		t.Errorf("took %v, want %v", got, want)
	}
	if again := table.Take(); len(again) > 0 {
		t.Errorf("took %v a second time", again)
	}
}

func TestAFullTableStillCountsItsStreams(t *testing.T) {
	var table Table
	var b Batch
	for i := range 2 * maxStreams {
		b.XAdd(0, []byte(strconv.Itoa(i)), 1)
		b.XAdd(0, []byte("busy"), 1)
	}
	table.Add(nil, &b)
	if got := table.Take(); len(got) != maxStreams || got[Key{0, "busy"}].Entries != 2*maxStreams {
		t.Errorf("%d streams, and the busy one has %+v", len(got), got[Key{0, "busy"}])
	}
	if cap(b.names)+cap(b.runs) > 0 {
		t.Error("the batch keeps the memory of a long pipeline")
	}
}

func TestAKnownStreamCostsNoAllocation(t *testing.T) {
	var table Table
	var b Batch
	key := []byte(strings.Repeat("k", 100))
	if n := testing.AllocsPerRun(100, func() { b.XAdd(0, key, 1); table.Add(nil, &b) }); n > 0 {
		t.Errorf("%v allocations for a batch", n)
	}
}
