package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
)

const slowGroup = "slow"

// An archiveLedger is what clients sent to one stream that archives, and what they were told.
type archiveLedger struct {
	key string

	mu       sync.Mutex
	sent     map[string]bool // by fields
	owed     map[entry]bool  // acknowledged, and not deleted by the test
	given    map[string]bool // IDs that slowGroup has read
	finished map[string]bool // IDs that it may have acknowledged
}

func newArchiveLedger(key string) *archiveLedger {
	return &archiveLedger{key: key, sent: map[string]bool{}, owed: map[entry]bool{}, given: map[string]bool{}, finished: map[string]bool{}}
}

// newFields returns fields that no other entry has. They repeat a name, and some are not UTF-8.
func (l *archiveLedger) newFields(random *rand.Rand) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	fields := []string{"n", fmt.Sprint(len(l.sent)), "n", []string{`"é\`, "\xff\x00"}[random.IntN(2)] + fmt.Sprint(random.Uint64())}
	l.sent[newEntry("", fields).fields] = true
	return fields
}

func (l *archiveLedger) owe(entries ...entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		l.owed[e] = true
	}
}

func (l *archiveLedger) excuse(entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		delete(l.owed, e)
	}
}

func (l *archiveLedger) owing() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.owed)
}

// persist repeats a step until ctx ends, on a new connection after each failure.
func persist(ctx context.Context, addr string, step func(*conn) error) {
	for ; ctx.Err() == nil; pause(ctx) {
		c, err := tryDial(addr)
		if err != nil {
			continue
		}
		for ctx.Err() == nil && step(c) == nil {
			pause(ctx)
		}
		c.Close()
	}
}

// produce writes a batch. It counts as acknowledged once the replica has it, since a failover may lose it until then.
func (l *archiveLedger) produce(c *conn, random *rand.Rand) error {
	var batch [][]string
	var commands []string
	for range between(random, 1, 8) {
		fields := l.newFields(random)
		batch, commands = append(batch, fields), append(commands, "XADD "+l.key+" * "+strings.Join(fields, " "))
	}
	replies, err := c.pipeline(append(commands, "WAIT 1 500")...)
	if err != nil || replies[len(batch)] != integer(1) {
		return err
	}
	for i, fields := range batch {
		if id := bulk(replies[i]); id != "" {
			l.owe(newEntry(id, fields))
		}
	}
	return nil
}

var idInReply = regexp.MustCompile(`\r\n(\d+-\d+)\r\n`)

// consume reads fewer entries than are written, and leaves the first pending for good.
func (l *archiveLedger) consume(c *conn) error {
	reply, err := c.try("XREADGROUP GROUP " + slowGroup + " c COUNT 3 STREAMS " + l.key + " >")
	var done []string
	l.mu.Lock()
	for i, match := range idInReply.FindAllStringSubmatch(reply, -1) {
		l.given[match[1]] = true
		if i > 0 {
			l.finished[match[1]], done = true, append(done, match[1])
		}
	}
	l.mu.Unlock()
	if len(done) > 0 {
		_, err = c.try("XACK " + l.key + " " + slowGroup + " " + strings.Join(done, " "))
	}
	return err
}

// audit returns the acknowledged entries that only the archive has. The clients must have stopped.
func (l *archiveLedger) audit(t *testing.T, direct *redis.Client, reader cli) (trimmed []entry) {
	t.Helper()
	kept := setOf(inRedis(t, direct, l.key)) // first, since sweepers may still be moving entries
	lines := reader.cat(t, l.key)
	archived := setOf(lines)
	if len(archived) != len(lines) {
		t.Errorf("cat gives %d lines for %d entries of %s", len(lines), len(archived), l.key)
	}
	if !slices.IsSortedFunc(lines, func(a, b entry) int { return compareIDs(a.id, b.id) }) {
		t.Errorf("cat gives %s out of order", l.key)
	}
	if i := slices.IndexFunc(lines, func(e entry) bool { return !l.sent[e.fields] }); i >= 0 {
		t.Errorf("no one sent %s to %s", lines[i], l.key)
	}
	var lost []entry
	for e := range l.owed {
		switch {
		case kept[e]:
		case archived[e]:
			trimmed = append(trimmed, e)
		default:
			lost = append(lost, e)
		}
	}
	if len(lost) > 0 {
		t.Errorf("%d acknowledged entries of %s are neither in Redis nor in the archive, such as %s", len(lost), l.key, lost[0])
	}
	if len(trimmed) == 0 {
		t.Errorf("nothing of %s has moved to the archive", l.key)
	}
	t.Logf("%s: %d entries owed, %d only in the archive", l.key, len(l.owed), len(trimmed))
	return trimmed
}

// A groupTally counts trimmed entries by what slowGroup had done with them.
type groupTally struct{ unread, pending, leftOut int }

func (l *archiveLedger) auditGroup(t *testing.T, reader cli, trimmed []entry, tally *groupTally) {
	t.Helper()
	unfinished := setOf(reader.cat(t, l.key, "--group", slowGroup))
	for _, e := range trimmed {
		switch {
		case !unfinished[e] && !l.finished[e.id]:
			t.Errorf("cat --group lacks %s of %s, which the group never acknowledged", e, l.key)
			return
		case !unfinished[e]:
			tally.leftOut++
		case !l.given[e.id]:
			tally.unread++
		case !l.finished[e.id]:
			tally.pending++
		}
	}
}

func setOf(entries []entry) map[entry]bool {
	set := make(map[entry]bool, len(entries))
	for _, e := range entries {
		set[e] = true
	}
	return set
}
