package metrics

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"weir/internal/loss"
	"weir/rules"
)

func entries(from, count uint64) loss.Entries {
	return loss.Entries{Count: int64(count), From: rules.ID{Ms: from}, Below: rules.ID{Ms: from + count}}
}

func TestViewsOfTheSameEntriesMakeOneRow(t *testing.T) {
	var a Activity
	record := func(kind LossKind, e loss.Entries, want int64) {
		t.Helper()
		a.RecordLoss(Loss{Time: time.Now(), Kind: kind, Stream: "s", Entries: e})
		if got := a.Losses(); len(got) != 1 || got[0].Count != want {
			t.Fatalf("got %+v, want one row of %d", got, want)
		}
	}
	for page := range uint64(20) { // twice through the same
		record(NilEntry, entries(1+100*(page%10), 100), min(100*int64(page+1), 1000))
	}
	record(Pending, entries(1, 1000), 1000)
	record(Deleted, entries(1, 600), 1000)
	if parts := a.Losses()[0].ByView(); len(parts) != 2 || parts[0].Kind != Deleted || parts[0].Count != 600 || parts[1].Count != 400 {
		t.Errorf("by view: %+v", parts)
	}
	record(Deleted, entries(601, 500), 1100)
}

func TestALossGoesOnUntilItPauses(t *testing.T) {
	var a Activity
	began := time.Now()
	for i, at := range []time.Duration{0, lossGap / 2, lossGap, 3 * lossGap} {
		a.RecordLoss(Loss{Time: began.Add(at), Kind: Unread, Stream: "s", Entries: entries(1+10*uint64(i), 10)})
	}
	if got := a.Losses(); len(got) != 2 || got[0].Entries != entries(31, 10) || got[1].Entries != entries(1, 30) || !got[1].Since.Equal(began) {
		t.Errorf("got %+v", got)
	}
}

func TestTheLargestLossAndTheLiveGroupsStayInSight(t *testing.T) {
	var a Activity
	now := time.Now()
	a.RecordLoss(Loss{Time: now, Kind: Unread, Group: "largest", Entries: entries(1, 4999)})
	a.RecordLoss(Loss{Time: now, Kind: Unread, Group: "live", Entries: entries(1, 1), Live: true})
	a.RecordLoss(Loss{Time: now, Kind: Unbounded, Group: "unsure"})
	for i := range 2 * maxLosses {
		a.RecordLoss(Loss{Time: now, Kind: Unread, Group: fmt.Sprint(i), Entries: entries(1, 99)})
	}
	got := a.Losses()
	if len(got) != maxLosses || got[maxLosses-1].Group != "largest" || got[maxLosses-2].Group != "live" {
		t.Errorf("got %+v", got)
	}
	if kinds := a.DroppedLosses(now.Add(-time.Second)); !slices.Equal(kinds, []LossKind{Unread, Unbounded}) {
		t.Errorf("dropped %v", kinds)
	}
}

func TestBoundsDoNotPushOutProvenLosses(t *testing.T) {
	var a Activity
	now := time.Now()
	a.RecordLoss(Loss{Time: now, Kind: Vanished, Group: "largest bound", Entries: entries(1, 9999)})
	for i := range 2 * keptLargest {
		a.RecordLoss(Loss{Time: now, Kind: Unread, Group: fmt.Sprint("proven", i), Entries: entries(1, 7)})
	}
	for i := range 2 * maxLosses {
		a.RecordLoss(Loss{Time: now, Kind: Unaccounted, Group: fmt.Sprint(i), Entries: entries(1, 5000), Live: true})
	}
	if kinds := a.DroppedLosses(now.Add(-time.Second)); !slices.Equal(kinds, []LossKind{Unaccounted}) {
		t.Errorf("dropped %v", kinds)
	}
}
