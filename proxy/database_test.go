package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"weir/rules"
)

const ownClause = "XADD jobs MAXLEN 5 * f v"

// newJobsRig has 500 unread entries in "jobs" in each of the databases 0 to 2. A rule protects
// those in database 1, where another keeps "s" to three entries. The wire is direct, in database 1.
func newJobsRig(t *testing.T) (*rig, *wire) {
	inOne := three
	inOne.Databases = []int{1}
	r := newRig(t, inOne, rules.Rule{Name: "jobs", Match: []string{"jobs"}, Databases: []int{1}, MaxLen: 10, ProtectUnacked: true})
	direct := r.direct()
	direct.do("ACL SETUSER u on >p ~* +@all")
	refillJobs(direct)
	return r, direct
}

func refillJobs(direct *wire) {
	direct.do("FLUSHALL")
	for _, db := range []string{"0", "2", "1"} {
		direct.do("SELECT "+db, "XGROUP CREATE jobs g 0 MKSTREAM", "EVAL for\ti=1,500\tdo\tredis.call('XADD','jobs','*','f','v')\tend 0")
	}
}

func jobLengths(direct *wire) string {
	replies := direct.do("SELECT 0", "XLEN jobs", "SELECT 2", "XLEN jobs", "SELECT 1", "XLEN jobs")
	n := strings.Split(strings.ReplaceAll(replies, ":", ""), " | ")
	return n[1] + " " + n[5] + " " + n[3]
}

func (w *wire) readTo(last string) {
	w.t.Helper()
	for w.read() != last {
		continue
	}
}

func TestXAddBehindSelect(t *testing.T) {
	r, direct := newJobsRig(t)
	var manySelects []string
	for db := 2; db < 2+maxPossibleDBs; db++ {
		manySelects = append(manySelects, fmt.Sprint("SELECT ", db))
	}
	for _, tt := range []struct {
		before  string // commands, between commas, in one write with the XADD
		after   string
		lengths string // in the databases 0, 1 and 2
		skipped int
	}{
		{"SELECT 1", "PING", "500 501 500", 0},
		{"SELECT 1,SELECT 2", "PING", "500 500 5", 0},
		{"SELECT 1,SELECT 9999", "PING", "500 501 500", 0},
		{"SELECT 1,SELECT x,SELECT", "PING", "500 501 500", 0},
		{"SELECT 1,RESET", "PING", "5 500 500", 0},
		{"AUTH u p,SELECT 1", "PING", "500 501 500", 0},
		{"PING,HELLO 3 AUTH u p,SELECT 1", "PING", "500 501 500", 0},
		{"SELECT 1,MULTI", "EXEC", "500 501 500", 0},
		{"PING,AUTH u p,SELECT 1,MULTI,PING", "EXEC", "500 501 500", 0},
		{"MULTI,SELECT 1,EXEC", "PING", "500 501 500", 0},
		{"MULTI,SELECT 1,DISCARD", "PING", "5 500 500", 0},
		{"CLIENT REPLY SKIP,PING,SELECT 1", "PING", "500 501 500", 0},
		{"SELECT 1,CLIENT REPLY OFF", "CLIENT REPLY ON", "500 501 500", 0},
		{strings.Join(manySelects, ",") + ",SELECT 1", "PING", "500 501 500", 0},

		// No reply tells the database in time, but no rule applies in any that it can be.
		{"MULTI,SELECT 2", "EXEC", "500 500 5", 0},
		{"CLIENT REPLY SKIP,SELECT 2", "PING", "500 500 5", 0},

		// The same, and it can be the protected one.
		{"MULTI,SELECT 1", "EXEC", "500 501 500", 1},
		{"SELECT 1,MULTI,SELECT 9999", "EXEC", "500 501 500", 1},
		{"MULTI," + strings.Join(manySelects, ",") + ",SELECT 1", "EXEC", "500 501 500", 1},
		{"CLIENT REPLY SKIP,SELECT 1", "PING", "500 501 500", 1},
		{"CLIENT REPLY OFF,SELECT 1", "CLIENT REPLY ON", "500 501 500", 1},
		{"CLIENT REPLY OFF,MULTI,CLIENT REPLY ON,DISCARD,SELECT 1", "CLIENT REPLY ON", "500 501 500", 1},
		{"REPLCONF ACK 1,SELECT 1", "PING", "500 501 500", 1},
	} {
		refillJobs(direct)
		before := r.metric("weir_xadd_total", "action", "skipped")
		w := r.dial()
		w.send(append(strings.Split(tt.before, ","), ownClause, tt.after, "ECHO end")...)
		w.readTo("end")
		if got, skipped := jobLengths(direct), r.metric("weir_xadd_total", "action", "skipped")-before; got != tt.lengths || skipped != tt.skipped {
			t.Errorf("after %s: lengths %s with %d skipped, want %s with %d", tt.before, got, skipped, tt.lengths, tt.skipped)
		}
	}
}

func TestXAddAfterATransactionWithSelectGetsItsRule(t *testing.T) {
	r, direct := newJobsRig(t)
	const add = "XADD s * f v"
	r.dial().do("MULTI", "SELECT 1", add, add, add, add, "EXEC", add)
	direct.want("XLEN s", ":3")
}

// Redis 8.8 sends no reply to these logins, so there the SELECT never seems to get its own.
func TestXAddBehindSelectAndARefusedLogin(t *testing.T) {
	r, direct := newJobsRig(t)
	for _, login := range [][]string{{"PING", "AUTH u bad"}, {"MULTI", "AUTH u bad", "EXEC"}} {
		refillJobs(direct)
		r.dial().send(append(login, "SELECT 1", ownClause, ownClause, "SET done 1")...)
		direct.await("EXISTS done", ":1")
		direct.want("XLEN jobs", ":502")
	}
}

// blockedBeforeSelect returns a client whose XADD waits, since its SELECT is behind BLPOP.
func (r *rig) blockedBeforeSelect(direct *wire) *wire {
	w := r.dial()
	w.send("BLPOP list 0", "SELECT 1", ownClause)
	direct.await("INFO clients", "blocked_clients:1")
	return w
}

func TestXAddWaitsForASelectBehindABlockedCommand(t *testing.T) {
	r, direct := newJobsRig(t)
	direct.do(slices.Repeat([]string{"XADD s * f v"}, 10)...)
	w := r.dial()
	w.send(fmt.Sprint("BLPOP list ", 1.5*selectPoll.Seconds()), "SELECT 1", "XADD s * f v", "XLEN s")
	w.wantNext("nil", "+OK", "1", ":3")
}

func TestOtherTrafficDoesNotWaitForSelect(t *testing.T) {
	r, _ := newJobsRig(t)
	w := r.dial()
	w.send("BLPOP list 0", "SELECT 2", ownClause, "SELECT 1", "GET k", "XADD other * f v")
	r.awaitMetric(2, "weir_xadd_total", "action", "unmatched")
}

func TestClientStopsWritingWhileItsXAddWaits(t *testing.T) {
	r, direct := newJobsRig(t)
	w := r.dial()
	w.send("SELECT 1", ownClause)
	w.closeWrite()
	w.wantNext("+OK", "1")
	w.wantClosed()
	direct.want("XLEN jobs", ":501")

	// Redis drops a blocked client that leaves, along with its later commands.
	r.blockedBeforeSelect(direct).Close()
	direct.await("INFO clients", "blocked_clients:0")
	r.awaitMetric(0, "weir_client_connections")
	direct.want("XLEN jobs", ":501")
}

func TestRedisClosesWhileAnXAddWaits(t *testing.T) {
	r, direct := newJobsRig(t)
	w := r.blockedBeforeSelect(direct)
	direct.do("CLIENT KILL TYPE normal")
	w.wantClosed()
	w.Close()
	r.awaitMetric(1, "weir_connections_closed_total", "reason", "upstream")
	r.wantMetric(0, "weir_xadd_total")
}

func TestDrainWhileAnXAddWaits(t *testing.T) {
	r, direct := newJobsRig(t)
	w := r.blockedBeforeSelect(direct)
	stopped := r.drain()
	direct.do("SELECT 0", "LPUSH list x", "SELECT 1")
	w.wantNext("[list x]", "+OK", "1")
	w.wantClosed()
	w.Close()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	direct.want("XLEN jobs", ":501")
}

func TestDrainTimeoutWhileAnXAddWaits(t *testing.T) {
	r, direct := newJobsRig(t)
	w := r.blockedBeforeSelect(direct)
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.Shutdown(expired); !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown returned %v", err)
	}
	w.wantClosed()
	r.wantMetric(0, "weir_xadd_total")
}

func TestWaitingXAddDoesNotHoldUpAClientThatOnlyWrites(t *testing.T) {
	const repeats = 200
	value := strings.Repeat("v", 1<<17) // so many of these outgrow every socket buffer
	unread := encode("SET k "+value) + strings.Repeat(encode("GET k"), repeats)
	pipeline := strings.Repeat(encode("SELECT 0", "SELECT 1", ownClause, "SET k "+value), repeats)
	for name, tt := range map[string]struct {
		raw   string
		added int
	}{
		"unread replies":            {unread + encode("SELECT 1", ownClause), 1},
		"unread replies, then more": {unread + pipeline, repeats},
		"blocked, then more":        {encode("BLPOP list 0") + pipeline, repeats},
	} {
		t.Run(name, func(t *testing.T) {
			r, direct := newJobsRig(t)
			r.dial().write(tt.raw + encode("SET done 1"))
			direct.do("SELECT 0", "LPUSH list x", "SELECT 1")
			direct.await("EXISTS done", ":1")
			direct.want("XLEN jobs", fmt.Sprint(":", 500+tt.added))
		})
	}
}
