package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

const (
	archivedTotal      = "weir_archived_entries_total"
	unarchivedTotal    = "weir_unarchived_entries_total"
	archiveErrorsTotal = "weir_archive_errors_total"

	// Above 500 entries, the script may take a stamp as proof that a stream is the one that was copied.
	remadeLimit, remadeLength = 600, 2000
)

// No rule has a ceiling, so nothing excuses a loss.
var ledgerRules = eagerSweeper +
	rule("counted", "maxlen = 600\narchive = true") +
	rule("aged", "max_age = \"300ms\"\narchive = true") +
	rule("sized", "max_bytes = \"16KiB\"\narchive = true") +
	rule("remade", fmt.Sprintf("maxlen = %d\nexact = true\narchive = true", remadeLimit))

// An archiveRig is two sweeping weirs that share a store, and a Redis under Sentinel.
type archiveRig struct {
	t                *testing.T
	random           *rand.Rand
	primary, replica *redistest.Server
	sentinels        redistest.Sentinels
	direct           *redis.Client // to the primary
	dir              brittleDir
	s3               *fakeS3 // nil if the weirs write to dir themselves
	weirs            [2]*weir
	busy             []*archiveLedger // written all the time
	remade           *archiveLedger
}

func userOf(weir int) string { return fmt.Sprint("weir", weir) }

func newArchiveRig(t *testing.T, seed uint64, overS3 bool) *archiveRig {
	r := &archiveRig{t: t, random: rand.New(rand.NewPCG(seed, 0)), dir: newBrittleDir(t), remade: newArchiveLedger("remade")}
	r.primary = redistest.Start(t)
	r.replica, r.direct = redistest.StartReplica(t, r.primary), r.primary.Client(t)
	r.sentinels = redistest.StartSentinels(t, 1, r.primary)
	for _, key := range []string{"counted", "aged", "sized"} {
		r.busy = append(r.busy, newArchiveLedger(key))
		must(t, r.direct.XGroupCreateMkStream(t.Context(), key, slowGroup, "0").Err())
	}
	if overS3 {
		r.s3 = startFakeS3(t, r.dir.path)
	}
	for i := range r.weirs {
		store := dirArchive(r.dir.path)
		if overS3 {
			store = r.s3.block(userOf(i))
		}
		r.weirs[i] = startWeir(t, setup{upstream: sentinelBlock(r.sentinels), rest: store + ledgerRules})
	}
	return r
}

// TestArchiveLedger checks that every acknowledged entry is in Redis or in the archive, whatever fails.
//
// Producers and a slow group work through two sweeping weirs, while faults come in the order that WEIR_SEED gives.
// Then each entry must be in Redis or in `weir archive cat`, byte for byte, and --group must give all that the group
// never acknowledged. Only the entries that the test's own DEL took are excused.
//
// The fake S3 server holds writes on demand, which lets a fault fall before a write, after it, or between it and the trim.
func TestArchiveLedger(t *testing.T) {
	t.Parallel()
	soak, err := time.ParseDuration(cmp.Or(os.Getenv("WEIR_SOAK"), "0"))
	must(t, err)
	random := seeded(t)
	for start, first := time.Now(), true; first || time.Since(start) < soak && !t.Failed(); first = false {
		seed := random.Uint64()
		together(t, map[string]func(*testing.T){
			"directory": func(t *testing.T) {
				r := newArchiveRig(t, seed, false)
				r.run(r.killOne, r.killOne, r.killOne, r.killBoth, r.killBoth, r.freezeOne, r.failStore, r.failOver, r.remake)
			},
			"s3": func(t *testing.T) {
				r := newArchiveRig(t, seed, true)
				r.run(r.killBeforeWrite, r.killAfterWrite, r.killInTrim, r.stallStore, r.failStore, r.failOverInWrite,
					r.remakeInWrite, r.renameInWrite)
			},
		})
	}
}

// run has each fault happen under load, in random order, and audits.
func (r *archiveRig) run(faults ...func()) {
	t := r.t
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for i, l := range r.busy {
		for _, w := range r.weirs {
			random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
			running.Go(func() { persist(ctx, w.addr, func(c *conn) error { return l.produce(c, random) }) })
		}
		addr := r.weirs[i%len(r.weirs)].addr
		running.Go(func() { persist(ctx, addr, l.consume) })
	}
	r.awaitTrims()
	for _, i := range r.random.Perm(len(faults)) {
		faults[i]()
		r.awaitWrites(between(r.random, 1, 50))
		r.awaitTrims()
	}
	for _, w := range r.weirs {
		redistest.Eventually(t, "each weir to archive", func() bool { return w.metric(t, archivedTotal) > 0 })
	}
	stop()
	running.Wait()

	reader := newCLI(t, setup{upstream: address(r.primary.Addr), rest: dirArchive(r.dir.path) + ledgerRules})
	var tally groupTally
	for _, l := range r.busy {
		l.auditGroup(t, reader, l.audit(t, r.direct, reader), &tally)
	}
	if min(tally.unread, tally.pending, tally.leftOut) == 0 {
		t.Errorf("cat --group was not tried on every kind of entry: %+v", tally)
	}
	r.remade.audit(t, r.direct, reader)
}

// awaitWrites waits until each busy stream has so many more acknowledged entries.
func (r *archiveRig) awaitWrites(n int) {
	var goals []int
	for _, l := range r.busy {
		goals = append(goals, l.owing()+n)
	}
	for i, l := range r.busy {
		redistest.Eventually(r.t, "writes to "+l.key, func() bool { return l.owing() >= goals[i] })
	}
}

// awaitTrims waits until each busy stream has lost its oldest entry.
func (r *archiveRig) awaitTrims() {
	oldest := make([]string, len(r.busy))
	redistest.Eventually(r.t, "every stream to be trimmed", func() bool {
		trimmed := 0
		for i, l := range r.busy {
			first, err := r.direct.XRangeN(r.t.Context(), l.key, "-", "+", 1).Result()
			must(r.t, err)
			if len(first) == 0 {
				continue
			}
			oldest[i] = cmp.Or(oldest[i], first[0].ID)
			if first[0].ID != oldest[i] {
				trimmed++
			}
		}
		return trimmed == len(r.busy)
	})
}

func (r *archiveRig) anyWeir() int { return r.random.IntN(len(r.weirs)) }

// kill crashes weirs, and starts them again.
func (r *archiveRig) kill(weirs ...int) {
	for _, i := range weirs {
		must(r.t, r.weirs[i].Signal(syscall.SIGKILL))
	}
	for _, i := range weirs {
		if err := r.weirs[i].Wait(); !strings.Contains(fmt.Sprint(err), "killed") {
			r.t.Fatalf("weir ended with %v, want it killed", err)
		}
		r.weirs[i] = startWeir(r.t, r.weirs[i].setup)
	}
}

func (r *archiveRig) killOne() {
	r.awaitWrites(between(r.random, 1, 100))
	r.kill(r.anyWeir())
}

func (r *archiveRig) killBoth() {
	r.awaitWrites(between(r.random, 1, 100))
	r.kill(0, 1)
}

// killBeforeWrite takes both weirs, since a survivor's copies would hide a trim that came too early.
func (r *archiveRig) killBeforeWrite() {
	release := r.s3.holdWrites(r.t, &hold{key: "counted"}, 2)
	r.kill(0, 1)
	release()
}

func (r *archiveRig) killAfterWrite() {
	i := r.anyWeir()
	release := r.s3.holdWrites(r.t, &hold{user: userOf(i), stores: true}, 1)
	r.kill(i)
	release()
}

// killInTrim lets a backlog grow, and strikes at about the time when the weirs remove it.
func (r *archiveRig) killInTrim() {
	release := r.s3.holdWrites(r.t, &hold{stores: true}, 2)
	r.awaitWrites(200)
	release()
	time.Sleep(millis(r.random, 0, 10))
	r.kill(0, 1)
}

// freezeOne has a weir wake up to streams that the other has trimmed.
func (r *archiveRig) freezeOne() {
	w := r.weirs[r.anyWeir()]
	must(r.t, w.Signal(syscall.SIGSTOP))
	defer func() { must(r.t, w.Signal(syscall.SIGCONT)) }()
	r.awaitWrites(100)
	r.awaitTrims()
}

func (r *archiveRig) failStore() {
	var before [len(r.weirs)]float64
	for i, w := range r.weirs {
		before[i] = w.metric(r.t, archiveErrorsTotal)
	}
	r.dir.fail(r.t)
	r.awaitWrites(200)
	for i, w := range r.weirs {
		redistest.Eventually(r.t, "each weir to fail a write", func() bool { return w.metric(r.t, archiveErrorsTotal) > before[i] })
	}
	r.dir.mend(r.t)
}

func (r *archiveRig) stallStore() {
	release := r.s3.holdWrites(r.t, &hold{}, 2)
	r.awaitWrites(between(r.random, 200, 400))
	release()
}

func (r *archiveRig) failOver() {
	redistest.Eventually(r.t, "Sentinel to know the replica", func() bool {
		return strings.Contains(once(r.sentinels[0].Addr, "SENTINEL REPLICAS "+redistest.MasterName), r.replica.Addr)
	})
	r.primary.Kill()
	redistest.Eventually(r.t, "the failover", func() bool { return r.sentinels.Primary(r.t) == r.replica.Addr })
	r.primary, r.direct = r.replica, r.replica.Client(r.t)
	r.replica = redistest.StartReplica(r.t, r.primary)
}

// failOverInWrite leaves the weirs with copies from a primary that has gone.
func (r *archiveRig) failOverInWrite() {
	release := r.s3.holdWrites(r.t, &hold{}, 2)
	r.failOver()
	release()
}

// remake replaces the stream at any point of the sweepers' work on it, and once that is done.
func (r *archiveRig) remake() {
	for range 2 {
		next := r.generation()
		r.replaceRemade(r.generation())
		time.Sleep(millis(r.random, 0, 300))
		r.replaceRemade(next)
		r.awaitRemadeTrimmed()
	}
}

// remakeInWrite replaces the stream between the copy and the trim.
func (r *archiveRig) remakeInWrite() {
	next := r.generation()
	release := r.holdCopiesOfRemade()
	r.replaceRemade(next)
	release()
	r.awaitRemadeTrimmed()
}

// renameInWrite does so with no XADD, by which a stamp could notice.
func (r *archiveRig) renameInWrite() {
	next := r.generation()
	r.transact(func(tx redis.Pipeliner) { next.add(r.t.Context(), tx, "spare") })
	release := r.holdCopiesOfRemade()
	r.deleteRemade(next, func(tx redis.Pipeliner) { tx.Rename(r.t.Context(), "spare", r.remade.key) })
	release()
	r.awaitRemadeTrimmed()
}

func (r *archiveRig) holdCopiesOfRemade() (release func()) {
	h := &hold{key: r.remade.key}
	release = r.s3.beginHold(h)
	r.replaceRemade(r.generation())
	h.await(r.t, int64(len(r.weirs)))
	return release
}

// A generation is the fields of the entries 1-0, 2-0 and so on.
type generation [][]string

func (r *archiveRig) generation() (g generation) {
	for range remadeLength {
		g = append(g, r.remade.newFields(r.random))
	}
	return g
}

func (generation) id(i int) string { return fmt.Sprintf("%d-0", i+1) }

func (g generation) add(ctx context.Context, tx redis.Pipeliner, key string) {
	for i, fields := range g {
		tx.XAdd(ctx, &redis.XAddArgs{Stream: key, ID: g.id(i), Values: fields})
	}
}

func (r *archiveRig) replaceRemade(next generation) {
	r.deleteRemade(next, func(tx redis.Pipeliner) { next.add(r.t.Context(), tx, r.remade.key) })
}

// deleteRemade has create put the next generation in its place. Only what the DEL itself takes is excused.
func (r *archiveRig) deleteRemade(next generation, create func(redis.Pipeliner)) {
	var deleted *redis.Cmd
	r.transact(func(tx redis.Pipeliner) {
		deleted = tx.Do(r.t.Context(), "XRANGE", r.remade.key, "-", "+")
		tx.Del(r.t.Context(), r.remade.key)
		create(tx)
	})
	r.remade.excuse(entriesOf(r.t, deleted))
	for i, fields := range next {
		r.remade.owe(newEntry(next.id(i), fields))
	}
}

// transact returns once the replica has the transaction too.
func (r *archiveRig) transact(queue func(redis.Pipeliner)) {
	tx := r.direct.TxPipeline()
	queue(tx)
	_, err := tx.Exec(r.t.Context())
	must(r.t, err)
	awaitReplica(r.t, r.primary)
}

func (r *archiveRig) awaitRemadeTrimmed() {
	awaitLength(r.t, r.direct, r.remade.key, remadeLimit, remadeLimit)
}

func TestArchiveOnEveryPrimary(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 3)
	w := startClusterWeir(t, c, "127.0.0.1", 3, eagerSweeper+dirArchive(t.TempDir())+rule("orders", "maxlen = 10\nexact = true\narchive = true"))
	reader := cli{config: w.ConfigPath}
	tags := []string{"{b}", "{c}", "{a}"} // one for each node, in order
	for i, node := range c.Nodes {
		key, direct := "orders"+tags[i], node.Client(t)
		entries := fill(t, direct, key, numbered(100+i)...)
		trimmed := entries[:len(entries)-10]
		awaitLength(t, direct, key, 10, 10)
		wantEntries(t, "the archive of "+key, reader.cat(t, key), trimmed)

		other := (i + 1) % len(c.Nodes)
		into := "recovered" + tags[other]
		reader.want(t, 0, "archive", "restore", key, "--into", into)
		wantEntries(t, into, inRedis(t, c.Nodes[other].Client(t), into), trimmed)
	}
}

// TestCeilingCountsWhatABrokenStoreMisses holds weir's count of entries that went with no copy against what is missing.
func TestCeilingCountsWhatABrokenStoreMisses(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"exact":       func(t *testing.T) { testBrokenStore(t, true) },
		"approximate": func(t *testing.T) { testBrokenStore(t, false) },
	})
}

func testBrokenStore(t *testing.T, exact bool) {
	const key, maxlen, ceiling, node = "orders", 100, 1000, 100
	server, dir := redistest.Start(t), newBrittleDir(t)
	w := startWeir(t, setup{upstream: address(server.Addr), rest: eagerSweeper + dirArchive(dir.path) +
		rule(key, fmt.Sprintf("maxlen = %d\nhard_maxlen = %d\nexact = %t\narchive = true", maxlen, ceiling, exact))})
	direct, through := server.Client(t), redis.NewClient(&redis.Options{Addr: w.addr, MaxRetries: -1, ReadTimeout: patience})
	defer through.Close()

	written := fill(t, through, key, numbered(500)...)
	awaitLength(t, direct, key, maxlen, maxlen+node-1)
	w.sweep(t)

	dir.fail(t)
	write := func(batches int) {
		for range batches {
			written = append(written, fill(t, through, key, numbered(70)...)...)
			pause(t.Context()) // for visits to fall between the writes
		}
	}
	awaitFailure := func() {
		before := w.metric(t, archiveErrorsTotal)
		redistest.Eventually(t, "a write to fail", func() bool { return w.metric(t, archiveErrorsTotal) > before })
	}
	write(5)
	awaitFailure()
	write(50)
	awaitFailure() // or a copy that was read among the writes could reach the mended store, and split the gap
	awaitLength(t, direct, key, ceiling, ceiling+node)
	w.awaitLog(t, "ERROR", "the archive fails")

	dir.mend(t)
	awaitLength(t, direct, key, maxlen, maxlen+node-1)
	settle(t, w)
	kept := inRedis(t, direct, key)
	out, complaint := cli{config: w.ConfigPath}.want(t, 1, "archive", "cat", key)
	found := append(parseLines(t, key, out), kept...)
	have := setOf(found)
	first := slices.IndexFunc(written, func(e entry) bool { return !have[e] })
	if first < 1 {
		t.Fatalf("the first entry that is missing is number %d, want one after those archived", first)
	}
	missing := len(written) - len(have)
	wantEntries(t, "the archive and Redis", withoutRepeats(found), slices.Concat(written[:first], written[first+missing:]))
	most := missing
	if !exact && !server.Has(t, "spublish") { // with no counters, an XADD on its way to a full stream seems to have dropped an entry
		most += 2 * node
	}
	if counted := int(w.metric(t, unarchivedTotal, "rule", key)); counted < missing || counted > most {
		t.Errorf("%s = %d, want %d to %d", unarchivedTotal, counted, missing, most)
	}
	gap := fmt.Sprintf("gap between %s and %s", written[first-1].id, written[first+missing].id)
	if !strings.Contains(complaint, gap) || strings.Count(complaint, "gap between") != 1 {
		t.Errorf("cat says %q, want only the %s", complaint, gap)
	}
}

// withoutRepeats sorts entries. An approximate trim leaves some in Redis that the archive has too.
func withoutRepeats(entries []entry) []entry {
	slices.SortFunc(entries, func(a, b entry) int { return compareIDs(a.id, b.id) })
	return slices.Compact(entries)
}
