package archive

import (
	"archive/zip"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"weir/rules"
)

// testdata/v1.zip is an archive that weir sweep wrote in format 1. Users have such files, so it must never change.
func TestFormat1Opens(t *testing.T) {
	f := start(t)
	sample, err := zip.OpenReader("testdata/v1.zip")
	f.must(err)
	defer sample.Close()
	f.must(os.CopyFS(f.dir, sample))

	id, billing := func(ms uint64) rules.ID { return rules.ID{Ms: ms} }, []string{"billing"}
	want := map[Stream][]Entry{
		{0, ""}:        {{id(1), []string{"", ""}, nil}},
		{0, "../\xff"}: {{id(1), []string{"f", "\x00\xff"}, []string{"\xfe"}}},
		{0, "orders:EU"}: {
			{id(1), []string{"item", "1", "item", "é"}, nil},
			{id(2), []string{"item", "2", "item", "é"}, billing},
			{id(3), []string{"item", "3", "item", "é"}, billing},
			{id(5), []string{"item", "5"}, billing},
			{id(6), []string{"item", "6"}, billing},
		},
		{2, strings.Repeat("k", 300)}: {{rules.ID{Ms: 1, Seq: math.MaxUint64}, []string{"f", "v"}, nil}},
	}
	holdings, err := f.Holdings(t.Context(), func() {}, func(err error) { t.Error(err) })
	f.must(err)
	got, faults := make(map[Stream][]Entry), []string(nil)
	for _, h := range holdings {
		entries, found := f.read(h.Stream, Everything)
		got[h.Stream], faults = entries, append(faults, found...)
	}
	f.equal("entries", got, want)
	f.equal("faults", faults, []string{Gap{id(3), id(5)}.Error()})

	// The name has the hash of the lines, so this holds what is written to the format too.
	files := f.files()
	path := f.write(Stream{0, "orders:EU"}, Link{Gone: new(int64(0)), Added: new(int64(3))}, want[Stream{0, "orders:EU"}][:3]...)
	f.equal("the files after writing "+filepath.Base(path)+" again", f.files(), files)
}
