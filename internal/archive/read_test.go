package archive

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/rules"
)

func next(ms int) Link { return Link{Next: new(fmt.Sprint(ms, "-0"))} }

func between(from, to uint64) Selection {
	return Selection{From: rules.ID{Ms: from}, To: rules.ID{Ms: to}}
}

func TestOverlappingSegmentsGiveEachEntryOnce(t *testing.T) {
	for seed := range uint64(20) {
		f, random := start(t), rand.New(rand.NewPCG(seed, 0))
		named := make(map[uint64][]string)
		for range 12 {
			first := 1 + random.Uint64N(60)
			last, group := first+random.Uint64N(25), fmt.Sprint("g", random.IntN(3))
			f.write(orders, Link{}, run(first, last, group)...)
			for ms := first; ms <= last; ms++ {
				named[ms] = slices.Compact(slices.Sorted(slices.Values(append(named[ms], group))))
			}
		}
		selection := between(random.Uint64N(30), 30+random.Uint64N(60))
		selection.Group = new("g0")
		var want []Entry
		for ms := selection.From.Ms; ms <= selection.To.Ms; ms++ {
			if slices.Contains(named[ms], "g0") {
				want = append(want, run(ms, ms, named[ms]...)...)
			}
		}
		got, faults := f.read(orders, selection)
		f.equal(fmt.Sprint("entries with seed ", seed), got, want)
		f.equal("faults", faults, []string{})
	}
}

func TestEntriesThatShareAnIDComeInTheOrderOfArchiving(t *testing.T) {
	f := start(t)
	var want []Entry
	for i, value := range []string{"c", "a", "d", "b"} {
		e := Entry{ID: rules.ID{Ms: 1}, Fields: []string{"f", value}}
		f.must(os.Chtimes(f.write(orders, Link{}, e), time.Time{}, time.Unix(int64(1000+i), 0)))
		want = append(want, e)
	}
	got, _ := f.read(orders, Everything)
	f.equal("entries", got, want)
}

func TestGaps(t *testing.T) {
	type segment struct {
		first, last uint64
		link        Link
	}
	count := func(n int64) *int64 { return &n }
	aroundACopyAhead := []segment{{1, 3, Link{Added: count(3)}}, {6, 9, Link{Ahead: true, Added: count(9)}}, {20, 22, Link{Gone: count(19)}}}
	for name, c := range map[string]struct {
		segments  []segment
		selection Selection
		want      []string
	}{
		"sparse IDs":                         {[]segment{{1, 3, next(10)}, {10, 12, next(13)}}, Everything, nil},
		"the next is missing":                {[]segment{{1, 3, next(4)}, {10, 12, next(20)}, {21, 22, Link{}}}, Everything, []string{"3-0 and 10-0", "12-0 and 21-0"}},
		"another segment covers it":          {[]segment{{1, 11, next(12)}, {2, 3, next(4)}, {12, 13, Link{}}}, Everything, nil},
		"emptied, and all is there":          {[]segment{{1, 3, Link{Added: count(3)}}, {10, 12, Link{Gone: count(3)}}}, Everything, nil},
		"emptied, and some went":             {[]segment{{1, 3, Link{Added: count(3)}}, {10, 12, Link{Gone: count(4)}}}, Everything, []string{"3-0 and 10-0"}},
		"copied ahead of the trims":          {[]segment{{1, 3, next(4)}, {10, 12, Link{Ahead: true}}}, Everything, nil},
		"a copy ahead fills it":              {[]segment{{1, 3, next(4)}, {4, 12, Link{Ahead: true}}, {8, 10, next(11)}}, Everything, nil},
		"a copy ahead narrows it":            {[]segment{{1, 3, next(4)}, {6, 12, Link{Ahead: true}}, {8, 10, next(11)}}, Everything, []string{"3-0 and 6-0"}},
		"emptied, then copied ahead":         {[]segment{{1, 3, Link{Added: count(3)}}, {10, 11, Link{Ahead: true}}, {10, 12, Link{Gone: count(4)}}}, Everything, []string{"3-0 and 10-0"}},
		"emptied, and a copy ahead has all":  {[]segment{{1, 3, Link{Added: count(3)}}, {4, 9, Link{Ahead: true}}, {10, 12, Link{Gone: count(9)}}}, Everything, nil},
		"emptied, and a copy ahead has some": {[]segment{{1, 3, Link{Added: count(3)}}, {6, 9, Link{Ahead: true}}, {8, 12, Link{Gone: count(7)}}}, Everything, []string{"3-0 and 6-0"}},
		"gaps around a copy ahead":           {aroundACopyAhead, Everything, []string{"3-0 and 6-0", "9-0 and 20-0"}},
		"the later of them is selected":      {aroundACopyAhead, between(7, 30), []string{"9-0 and 20-0"}},
		"the earlier of them is selected":    {aroundACopyAhead, between(1, 4), []string{"3-0 and 6-0"}},
		"selected, and in doubt":             {[]segment{{1, 3, Link{Added: count(3)}}, {6, 9, Link{Ahead: true}}, {8, 12, Link{Gone: count(7)}}}, between(1, 4), []string{"3-0 and 6-0"}},
		"a gap only behind a copy ahead":     {[]segment{{1, 3, Link{Added: count(3)}}, {4, 9, Link{Ahead: true, Added: count(9)}}, {20, 22, Link{Gone: count(19)}}}, Everything, []string{"9-0 and 20-0"}},
		"a copy ahead with no count":         {[]segment{{1, 3, Link{Added: count(3)}}, {6, 9, Link{Ahead: true, Next: next(10).Next}}, {20, 22, Link{Gone: count(19)}}}, Everything, []string{"3-0 and 20-0"}},
		"a copy ahead spans two trims":       {[]segment{{1, 3, Link{Added: count(3)}}, {6, 20, Link{Ahead: true}}, {8, 12, Link{Gone: count(7), Next: next(13).Next}}, {16, 22, Link{Gone: count(15)}}}, Everything, []string{"3-0 and 6-0"}},
		"made again":                         {[]segment{{1, 3, Link{Added: count(3)}}, {10, 12, Link{Gone: count(0)}}}, Everything, nil},
		"the selection is in it":             {[]segment{{1, 3, next(4)}, {10, 12, Link{}}}, between(5, 6), []string{"3-0 and 10-0"}},
		"the selection is before":            {[]segment{{1, 3, next(4)}, {10, 12, Link{}}}, between(1, 3), nil},
		"the selection is after":             {[]segment{{1, 3, next(4)}, {10, 12, Link{}}}, between(10, 20), nil},
	} {
		f := start(t)
		for _, s := range c.segments {
			f.write(orders, s.link, run(s.first, s.last)...)
		}
		_, faults := f.read(orders, c.selection)
		for i, fault := range faults {
			faults[i], _, _ = strings.Cut(strings.TrimPrefix(fault, "gap between "), ":")
		}
		f.equal(name, faults, c.want)
	}
}

func TestADamagedSegmentIsNamedAndTheRestIsGiven(t *testing.T) {
	_, other := segmentOf(orders, next(7), run(4, 6, "g")...).finish()
	for name, damage := range map[string]func([]byte) []byte{
		"empty":         func([]byte) []byte { return nil },
		"cut short":     func(b []byte) []byte { return b[:len(b)-5] },
		"a flipped bit": func(b []byte) []byte { b[len(b)/2] ^= 1; return b },
		"other content": func([]byte) []byte { return other },
	} {
		f := start(t)
		f.write(orders, next(4), run(1, 3)...)
		path := f.write(orders, next(7), run(4, 6)...)
		f.write(orders, Link{}, run(7, 9)...)
		content, err := os.ReadFile(path)
		f.must(err)
		f.must(os.WriteFile(path, damage(content), 0o600))

		got, faults := f.read(orders, Everything)
		f.equal(name, got, slices.Concat(run(1, 3), run(7, 9)))
		if len(faults) != 1 || !strings.Contains(faults[0], filepath.Base(path)) {
			t.Errorf("%s: the faults are %q", name, faults)
		}
		_, faults = f.read(orders, between(7, 9))
		f.equal(name+": faults outside the selection", faults, []string{})
	}
}

func TestASegmentOfAnotherStreamIsNotGiven(t *testing.T) {
	f := start(t)
	path := f.write(Stream{Key: "other"}, Link{}, run(1, 3)...)
	f.must(os.Rename(filepath.Dir(path), filepath.Join(f.dir, orders.folder())))
	got, faults := f.read(orders, Everything)
	f.equal("entries and faults", []int{len(got), len(faults)}, []int{0, 1})
}

// A flakyStore is out of reach for one file.
type flakyStore struct {
	Dir
	name string
}

func (s flakyStore) Get(ctx context.Context, name string) ([]byte, error) {
	if name == s.name {
		return nil, errUnavailable
	}
	return s.Dir.Get(ctx, name)
}

// A restore could never fill the hole.
func TestAnOutageEndsAReading(t *testing.T) {
	f := start(t)
	for first := uint64(1); first < 9; first += 3 {
		f.write(orders, Link{}, run(first, first+2)...)
	}
	segments, err := f.Segments(t.Context(), orders)
	f.must(err)
	f.Store = flakyStore{Dir(f.dir), segments[1].Name}
	var got []string
	for e, err := range f.Read(t.Context(), Reading{Everything, segments, func(Segment, int) {}, func(err error) { t.Error(err) }}) {
		got = append(got, fmt.Sprint(e.ID.Ms, errors.Is(err, errUnavailable)))
	}
	f.equal("entries and errors", got, []string{"1 false", "2 false", "3 false", "0 true"})
}
