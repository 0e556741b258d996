package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"weir/internal/redistest"
	"weir/rules"
)

// A fixture is an archive in a directory that does not exist yet.
type fixture struct {
	*testing.T
	*Archive
	dir string
}

func start(t *testing.T) fixture {
	dir := filepath.Join(t.TempDir(), "deep", "archive")
	return fixture{t, &Archive{Store: Dir(dir), Patience: time.Minute}, dir}
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		f.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func segmentOf(s Stream, link Link, entries ...Entry) *Builder {
	b := NewBuilder(s)
	b.Link = link
	for _, e := range entries {
		b.Add(e)
	}
	return b
}

// write returns the path of the segment.
func (f fixture) write(s Stream, link Link, entries ...Entry) string {
	f.Helper()
	f.must(f.Write(f.Context(), segmentOf(s, link, entries...)))
	name, _ := segmentOf(s, link, entries...).finish()
	return filepath.Join(f.dir, name)
}

func (f fixture) read(s Stream, selection Selection) (entries []Entry, faults []string) {
	f.Helper()
	segments, err := f.Segments(f.Context(), s)
	f.must(err)
	for e, err := range f.Read(f.Context(), Reading{
		Selection: selection, Segments: segments, Opened: func(Segment, int) {},
		Report: func(fault error) { faults = append(faults, fault.Error()) },
	}) {
		f.must(err)
		entries = append(entries, e)
	}
	return entries, faults
}

func (f fixture) files() (paths []string) {
	f.must(filepath.WalkDir(filepath.Dir(f.dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

var orders = Stream{Key: "orders"}

// run returns the entries with the IDs from first to last.
func run(first, last uint64, unfinished ...string) (entries []Entry) {
	for ms := first; ms <= last; ms++ {
		entries = append(entries, Entry{rules.ID{Ms: ms}, []string{"n", fmt.Sprint(ms)}, unfinished})
	}
	return entries
}

func TestAnyBytesComeBack(t *testing.T) {
	f := start(t)
	long := strings.Repeat("k", 10_000)
	keys := []string{
		"", "~", ".", "..", "../x", "/etc/x", `a\b`, "a.", "a", "A", "%41", "a b+c", "\xff\x00\n", "é", "e\u0301", "\ufffd",
		long, long + "k", strings.Repeat("k", maxFolder), strings.Repeat("\xfe", 70), escapeKey(long),
	}
	entries := []Entry{
		{rules.ID{Seq: 1}, []string{"f", "1", "f", "2", "", ""}, []string{"", "g"}},
		{rules.ID{Ms: 9}, []string{"\xff", "\x00\r\n\"\\<&>\u2028\x7f"}, []string{"g", "\xc3"}},
		{rules.ID{Ms: 10}, []string{"text", "\x00\x1b\b\"\\\u2028\ufffd😀" + strings.Repeat("v", 1<<20)}, nil},
		{Everything.To, []string{"last", "\xed\xa0\x80"}, nil},
	}
	folders := make(map[string]bool)
	for _, key := range keys {
		folder := filepath.Dir(f.write(Stream{3, key}, Link{}, entries...))
		f.equal("the folder above", filepath.Dir(folder), filepath.Join(f.dir, "v1", "3"))
		folders[strings.ToLower(folder)] = true
	}
	f.equal("folders that differ, whatever the case", len(folders), len(keys))
	for _, key := range keys {
		got, faults := f.read(Stream{3, key}, Everything)
		f.equal(fmt.Sprintf("the entries of %.20q", key), got, entries)
		f.equal("faults", faults, []string{})
	}

	holdings, err := f.Holdings(t.Context(), func() {}, func(err error) { t.Error(err) })
	f.must(err)
	var listed []string
	for _, h := range holdings {
		listed = append(listed, h.Key)
	}
	f.equal("the keys listed", listed, slices.Sorted(slices.Values(keys)))
}

func TestFilesArePrivate(t *testing.T) {
	f := start(t)
	for path := f.write(orders, Link{}, run(1, 1)...); path != filepath.Dir(filepath.Dir(f.dir)); path = filepath.Dir(path) {
		info, err := os.Stat(path)
		f.must(err)
		f.equal(path+": others' permissions", info.Mode().Perm()&0o077, fs.FileMode(0))
	}
}

func TestTryingLeavesNothing(t *testing.T) {
	f := start(t)
	f.must(f.Try(t.Context()))
	left, err := os.ReadDir(filepath.Dir(filepath.Dir(f.dir)))
	f.must(err)
	f.equal("files", len(left), 0)

	f.must(os.WriteFile(filepath.Dir(f.dir), nil, 0o600))
	if err := f.Try(t.Context()); err == nil || !strings.Contains(err.Error(), "not a directory") {
		t.Errorf("with a file in the way: %v", err)
	}
}

func TestKeepDeletesOnlyExpiredSegments(t *testing.T) {
	f := start(t)
	expired, young := f.write(orders, Link{}, run(1, 2)...), f.write(orders, Link{}, run(3, 4)...)
	alone, rewritten := f.write(Stream{Key: "other"}, Link{}, run(1, 1)...), f.write(orders, Link{}, run(5, 6)...)
	broken, underWay := filepath.Join(f.dir, "v1", unfinishedPrefix+"1"), filepath.Join(f.dir, "v1", unfinishedPrefix+"2")
	name := filepath.Base(expired)
	foreign := []string{
		expired + ".bak", filepath.Join(f.dir, name), filepath.Join(f.dir, "v1", "notes.txt"), filepath.Join(f.dir, "v2", "0", "orders", name),
		filepath.Join(f.dir, "v1", "0", "orders", "copy", name), filepath.Join(f.dir, "v1", "0", "orders", "1_2.jsonl.zst"),
		filepath.Join(f.dir, "..", "outside", name),
	}
	for _, path := range slices.Concat(foreign, []string{broken, underWay}) {
		f.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)))
	}
	link := filepath.Join(f.dir, "v1", "0", "linked")
	f.must(os.Symlink(filepath.Join(f.dir, "..", "outside"), link))
	for _, path := range slices.Concat(foreign, []string{expired, alone, rewritten, broken}) {
		f.must(os.Chtimes(path, time.Time{}, time.Now().Add(-25*time.Hour)))
	}
	f.write(orders, Link{}, run(5, 6)...)
	all := f.files()

	_, err := f.Prune(t.Context())
	f.must(err)
	f.equal("files left with no keep", f.files(), slices.DeleteFunc(all, func(path string) bool { return path == broken }))

	f.Keep = 24 * time.Hour
	deleted, err := f.Prune(t.Context())
	f.must(err)
	f.equal("segments deleted", deleted, int64(2))
	f.equal("files left", slices.Sorted(slices.Values(f.files())), slices.Sorted(slices.Values(append(foreign, young, rewritten, underWay, link))))
	if _, err := os.Stat(filepath.Dir(alone)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder of a stream with no segment: %v", err)
	}
}

// A hungStore answers no write until it is released, as a lost mount does.
type hungStore struct {
	Dir
	released chan struct{}
	puts     atomic.Int64
}

func (s *hungStore) Put(ctx context.Context, name string, content []byte) error {
	s.puts.Add(1)
	<-s.released
	return s.Dir.Put(ctx, name, content)
}

func (s *hungStore) Try(context.Context) error {
	<-s.released
	return nil
}

func (s *hungStore) Tidy(time.Time) error {
	<-s.released
	return nil
}

func TestPruningGivesUpOnAStalledStore(t *testing.T) {
	f := start(t)
	store := &hungStore{Dir: Dir(f.dir), released: make(chan struct{})}
	defer close(store.released)
	f.Store, f.Patience = store, 20*time.Millisecond
	if _, err := f.Prune(t.Context()); !errors.Is(err, errNoAnswer) {
		t.Errorf("got %v", err)
	}
}

func TestAStalledStoreHoldsUpOnlyOneWrite(t *testing.T) {
	f := start(t)
	store := &hungStore{Dir: Dir(f.dir), released: make(chan struct{})}
	f.Store, f.Patience = store, 20*time.Millisecond
	for range 3 {
		if err := f.Write(t.Context(), segmentOf(orders, Link{}, run(1, 1)...)); !errors.Is(err, errNoAnswer) {
			t.Fatalf("a write gave %v", err)
		}
	}
	f.equal("writes that reached the store", store.puts.Load(), int64(1))

	f.Patience = time.Minute
	close(store.released)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go f.Watch(ctx, slog.New(slog.DiscardHandler))
	redistest.Eventually(t, "a write to pass", func() bool { return f.Write(ctx, segmentOf(orders, Link{}, run(2, 2)...)) == nil })
	f.must(f.Err())
}
