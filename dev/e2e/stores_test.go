//go:build stores

package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

// archiveAll keeps one entry of every stream but those that are restored.
const archiveAll = eagerSweeper + `
rule "recovered" {
  match  = ["recovered*"]
  exempt = true
}
rule "all" {
  match   = ["*"]
  maxlen  = 1
  exact   = true
  archive = true
}
`

// An s3Scene is a Redis, an S3 server, and settings that a test may change.
type s3Scene struct {
	server *redistest.Server
	direct *redis.Client
	s3     *redistest.S3

	bucket, prefix, login, keep string
}

func s3Login(secret string) string {
	return fmt.Sprintf("access_key = %q\nsecret_key = %q", redistest.S3AccessKey, secret)
}

func newS3Scene(t *testing.T) s3Scene {
	server := redistest.Start(t)
	return s3Scene{
		server: server, direct: server.Client(t), s3: redistest.StartS3(t),
		bucket: redistest.S3Bucket, prefix: "prod", login: s3Login(redistest.S3SecretKey),
	}
}

func (s s3Scene) setup() setup {
	return setup{upstream: address(s.server.Addr), rest: archiveAll + fmt.Sprintf(
		"archive {\nflush_after = \"0s\"\n%s\ns3 {\nendpoint = %q\nbucket = %q\nprefix = %q\n%s\n}\n}\n",
		s.keep, "http://"+s.s3.Addr, s.bucket, s.prefix, s.login)}
}

func (s s3Scene) cli(t *testing.T) cli { return newCLI(t, s.setup()) }

// filesIn returns the paths of all files below a folder.
func filesIn(t *testing.T, dir string) (paths []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func wantText(t *testing.T, what, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("%s does not match %q:\n%s", what, pattern, got)
	}
}

func TestS3RoundTrip(t *testing.T) {
	t.Parallel()
	s := newS3Scene(t)
	weir := s.cli(t)
	var entries []entry
	for range 3 {
		entries = append(entries, fill(t, s.direct, "orders:eu", numbered(700)...)...)
		weir.want(t, 0, "sweep")
	}
	trimmed := entries[:len(entries)-1]
	wantEntries(t, "Redis", inRedis(t, s.direct, "orders:eu"), entries[len(trimmed):])

	out, _ := weir.want(t, 0, "archive", "list")
	wantText(t, "list", out, `\n3 .* `+trimmed[0].id+` +`+trimmed[len(trimmed)-1].id+` .* 0 +orders:eu\n`)
	out, _ = weir.want(t, 0, "archive", "list", "orders:eu")
	wantText(t, "list KEY", out, "2,099 entries, each counted once, in 3 segments")
	wantEntries(t, "cat", weir.cat(t, "orders:eu"), trimmed)
	wantEntries(t, "cat of a range", weir.cat(t, "orders:eu", "--from", entries[600].id, "--to", entries[800].id), entries[600:801])
	weir.want(t, 0, "archive", "restore", "orders:eu", "--into", "recovered")
	wantEntries(t, "the restored stream", inRedis(t, s.direct, "recovered"), trimmed)

	downloaded := newCLI(t, setup{upstream: address(s.server.Addr), rest: archiveAll + dirArchive(filepath.Join(s.s3.Dir, s.prefix))})
	wantEntries(t, "the objects as a directory", downloaded.cat(t, "orders:eu"), trimmed)
}

func TestS3KeepsAnyKeyAndValue(t *testing.T) {
	t.Parallel()
	s := newS3Scene(t)
	long := strings.Repeat("k", 10<<10)
	keys := []string{"../x", "x", "..", "a/b", "a", "a//b/", "\xff\xfe\n\x01", "", "~", "50% a+b C", "50% a+b c", "%41", "A", "é?#&", long, long + "2"}
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	want := map[string][]entry{}
	for _, key := range keys {
		lists := [][]string{{"key", key}, {"\xff", "\x00\xc3\r\n"}, {"f", "1", "f", "2", "", ""}, {"text", "\"\\\x00\u2028\ufffd<é>"}}
		if key == "x" { // enough for two segments
			lists = append(lists, slices.Repeat([][]string{{"noise", string(noise)}, {"text", strings.Repeat("é", 1<<19)}}, 5)...)
		}
		want[key] = fill(t, s.direct, key, append(lists, []string{"stays", "1"})...)[:len(lists)]
	}
	weir := s.cli(t)
	weir.want(t, 0, "sweep")

	for i, key := range keys {
		into := fmt.Sprint("recovered", i)
		wantEntries(t, fmt.Sprintf("the archive of %.20q", key), weir.cat(t, key), want[key])
		weir.want(t, 0, "archive", "restore", "--into", into, "--", key)
		wantEntries(t, fmt.Sprintf("%.20q, restored,", key), inRedis(t, s.direct, into), want[key])
	}
	out, _ := weir.want(t, 0, "archive", "list")
	if rows := strings.Count(out, "\n") - 1; rows != len(keys) {
		t.Errorf("list has %d streams, want %d:\n%.3000s", rows, len(keys), out)
	}
	for _, path := range filesIn(t, filepath.Dir(s.s3.Dir)) {
		if filepath.Dir(filepath.Dir(path)) != filepath.Join(s.s3.Dir, s.prefix, "v1", "0") {
			t.Errorf("%s is not in a stream's folder", path)
		}
	}
}

func TestS3KeepDeletesOnlyItsOwnExpiredSegments(t *testing.T) {
	t.Parallel()
	s := newS3Scene(t)
	sweep := func(s s3Scene, key string) []entry {
		entries := fill(t, s.direct, key, numbered(10)...)
		s.cli(t).want(t, 0, "sweep")
		return entries
	}
	old := sweep(s, "orders")
	sweep(s, "A key/%")
	expired := filesIn(t, s.s3.Dir)
	if len(expired) != 2 {
		t.Fatalf("the bucket has %q, want two segments", expired)
	}
	for _, prefix := range []string{"prod2", "prod/inner", "prod/v1/0"} {
		neighbour := s
		neighbour.prefix = prefix
		sweep(neighbour, "theirs")
	}
	segment := filepath.Base(expired[0])
	for _, name := range []string{"notes", "prod/notes", "prod/v1/0/orders/notes", "prod/v1/0/orders/" + segment + ".bak", "prod/v1/" + segment} {
		must(t, os.WriteFile(filepath.Join(s.s3.Dir, name), []byte("foreign"), 0o600))
	}
	for _, path := range filesIn(t, s.s3.Dir) {
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	s.s3.Kill()
	s.s3.Start(t)
	fresh := sweep(s, "orders")
	before := filesIn(t, s.s3.Dir)
	want := slices.DeleteFunc(slices.Clone(before), func(path string) bool { return slices.Contains(expired, path) })
	if len(want) == len(before) {
		t.Fatal("segments have gone with no keep")
	}

	s.keep = `keep = "1h"`
	s.cli(t).want(t, 0, "sweep")
	if got := filesIn(t, s.s3.Dir); !slices.Equal(got, want) {
		t.Errorf("the bucket has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	wantEntries(t, "cat", s.cli(t).cat(t, "orders"), slices.Concat(old[9:], fresh[:9]))
}

func TestS3CheckConnect(t *testing.T) {
	t.Parallel()
	const wrongSecret = "wr0ng-s3cr3t"
	for name, c := range map[string]struct {
		change func(*s3Scene)
		status int
		says   string
	}{
		"good":           {func(*s3Scene) {}, 0, "The archive in s3://streams/prod/ can be written"},
		"wrong secret":   {func(s *s3Scene) { s.login = s3Login(wrongSecret) }, 1, "cannot write to the archive in s3://streams/prod/: .*signature"},
		"missing bucket": {func(s *s3Scene) { s.bucket = "missing" }, 1, "cannot write to the archive in s3://missing/prod/: .*bucket does not exist"},
		"server down":    {func(s *s3Scene) { s.s3.Kill() }, 1, "cannot write to the archive in s3://streams/prod/: .*connection refused"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newS3Scene(t)
			c.change(&s)
			weir := s.cli(t)
			var all string
			run := func(args ...string) {
				out, complaint := weir.want(t, c.status, args...)
				all += out + complaint
			}
			run("check", "--connect")
			wantText(t, "check", all, c.says)
			if left := filesIn(t, filepath.Dir(s.s3.Dir)); len(left) > 0 {
				t.Errorf("check has left %q", left)
			}

			entries := fill(t, s.direct, "orders", numbered(10)...)
			run("sweep")
			run("archive", "list")
			run("archive", "cat", "orders")
			if c.status != 0 {
				wantEntries(t, "Redis", inRedis(t, s.direct, "orders"), entries)
			}
			if strings.Contains(all, redistest.S3SecretKey) || strings.Contains(all, wrongSecret) {
				t.Errorf("the output has a secret:\n%s", all)
			}
		})
	}
}

func TestS3CredentialsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	s := newS3Scene(t)
	inFile := s.cli(t)
	s.login = ""
	weir := s.cli(t)
	weir.env = []string{"AWS_ACCESS_KEY_ID=" + redistest.S3AccessKey, "AWS_SECRET_ACCESS_KEY=" + redistest.S3SecretKey}
	entries := fill(t, s.direct, "orders", numbered(10)...)
	weir.want(t, 0, "sweep")
	wantEntries(t, "cat", weir.cat(t, "orders"), entries[:9])

	weir.env[1] = "AWS_SECRET_ACCESS_KEY=wrong"
	_, complaint := weir.want(t, 1, "check", "--connect")
	wantText(t, "check", complaint, "signature")
	inFile.env = weir.env
	inFile.want(t, 0, "check", "--connect")
}

func TestS3OutageTrimsNothing(t *testing.T) {
	t.Parallel()
	s := newS3Scene(t)
	w := startWeir(t, s.setup())
	through := redis.NewClient(&redis.Options{Addr: w.addr, MaxRetries: -1, ReadTimeout: patience})
	defer through.Close()
	entries := fill(t, through, "orders", numbered(100)...)
	awaitLength(t, s.direct, "orders", 1, 1)

	s.s3.Kill()
	for range 2 {
		failures := w.metric(t, archiveErrorsTotal)
		entries = append(entries, fill(t, through, "orders", numbered(1000)...)...)
		redistest.Eventually(t, "a write to fail", func() bool { return w.metric(t, archiveErrorsTotal) > failures })
	}
	w.awaitLog(t, "ERROR", "the archive fails")
	wantEntries(t, "Redis", inRedis(t, s.direct, "orders"), entries[99:])
	status := w.status(t)
	wantText(t, "the status", status, "cannot write to the archive")

	s.s3.Start(t)
	awaitLength(t, s.direct, "orders", 1, 1)
	wantEntries(t, "cat", s.cli(t).cat(t, "orders"), entries[:len(entries)-1])
	w.awaitLog(t, "the archive works again")
	if strings.Contains(w.Log()+status, redistest.S3SecretKey) {
		t.Error("the log or the status has the secret")
	}
}

// duckDB runs a query, with only the extensions that are built in, and decodes its rows.
func duckDB(t *testing.T, query string, rows any) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "duckdb", "-json", "-bail", "-c",
		"SET autoinstall_known_extensions = false; SET autoload_known_extensions = false; "+query)
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir()}, t.Output()
	out, err := cmd.Output()
	must(t, err)
	must(t, json.Unmarshal(out, rows))
}

// TestDuckDBReadsTheArchive runs the manual's own query, with no extension downloaded.
func TestDuckDBReadsTheArchive(t *testing.T) {
	t.Parallel()
	const key, rounds, each = "orders:eu", 3, 100
	server, dir := redistest.Start(t), t.TempDir()
	direct, weir := server.Client(t), newCLI(t, setup{upstream: address(server.Addr), rest: archiveAll + dirArchive(dir)})
	must(t, direct.XGroupCreateMkStream(t.Context(), key, "billing", "0").Err())
	entries := fill(t, direct, key, numbered(each)...)
	must(t, direct.XReadGroup(t.Context(), &redis.XReadGroupArgs{Group: "billing", Consumer: "c", Streams: []string{key, ">"}, Count: 30, Block: -1}).Err())
	for _, e := range entries[:20] {
		must(t, direct.XAck(t.Context(), key, "billing", e.id).Err())
	}
	fill(t, direct, "\xff", []string{"binary", "\xff"}, []string{"stays", "1"})
	weir.want(t, 0, "sweep")
	for range rounds - 1 {
		entries = append(entries, fill(t, direct, key, slices.Repeat([][]string{{"f", "\"é\"\n", "f", "2"}}, each)...)...)
		weir.want(t, 0, "sweep")
	}
	if segments := filesIn(t, dir); len(segments) != rounds+1 {
		t.Fatalf("the archive has %q, want %d segments", segments, rounds+1)
	}

	root, err := redistest.ProductDir()
	must(t, err)
	manual, err := os.ReadFile(filepath.Join(root, "docs", "archive.md"))
	must(t, err)
	block := regexp.MustCompile("(?s)```sql\n(.*?)```").FindSubmatch(manual)
	if block == nil {
		t.Fatal("the manual has no SQL")
	}
	var rows []struct {
		ID     string
		Fields []string
	}
	duckDB(t, strings.ReplaceAll(string(block[1]), "/var/lib/weir/archive", dir), &rows)
	var got []entry
	for _, row := range rows {
		got = append(got, newEntry(row.ID, row.Fields))
	}
	slices.SortFunc(got, func(a, b entry) int { return compareIDs(a.id, b.id) })
	wantEntries(t, "the manual's query", got, entries[20:len(entries)-1])

	var counts []struct{ N int }
	duckDB(t, fmt.Sprintf("SELECT count(*) AS n FROM '%s/v1/*/*/*.jsonl.zst'", dir), &counts)
	if want := rounds * each; len(counts) != 1 || counts[0].N != want { // one stays, and the other stream gives one
		t.Errorf("count(*) = %v, want %d", counts, want)
	}
}
