package proxy

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"weir/internal/redistest"
	"weir/internal/traffic"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	full       = `OOM command not allowed when used memory > 'maxmemory'. weir: the stream is at the hard_maxlen of rule "r"`
	refused    = "-" + full
	aborted    = "-EXECABORT Transaction discarded because of previous errors."
	anID, xadd = "1", "XADD s * f v"
)

func refusing(ceiling int64) rules.Rule {
	return rules.Rule{Name: "r", Match: []string{"s*"}, MaxLen: ceiling / 2, ProtectUnacked: true, HardMaxLen: ceiling, OnFull: rules.Refuse}
}

// fill adds entries as a script does, unseen by weir.
func (w *wire) fill(key string, n int) {
	w.t.Helper()
	w.write(encodeArgs("EVAL", "for _ = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'f', 'v') end return 0", "1", key, fmt.Sprint(n)))
	w.wantNext(":0")
}

func (w *wire) wantExactly(want string, commands ...string) {
	w.t.Helper()
	if got := w.do(commands...); got != want {
		w.t.Fatalf("%.200q:\n got %.400s\nwant %s", commands, got, want)
	}
}

func TestEveryFormOfXAddIsRefused(t *testing.T) {
	r := newRig(t, refusing(10))
	direct := r.direct()
	direct.fill("s", 10)
	large := strings.Repeat("v", 300<<10)
	forms := []string{
		encode(xadd), "xadd s * f v\r\n", encode("XADD s NOMKSTREAM MAXLEN ~ 3 * f v"), encode("XADD s * f " + large),
		encode("XADD s * f " + large + " g " + large),
	}
	for _, protocol := range []string{"2", "3"} {
		w := r.dial()
		w.do("HELLO " + protocol)
		for _, form := range forms {
			w.write(form + encode("XADD s2 * f v", "ECHO next"))
			w.wantNext(refused, anID, "next")
			w.write(encode("MULTI", "INCR n") + form + encode("INCR n", "EXEC", "GET n"))
			w.wantNext("+OK", "+QUEUED", refused, "+QUEUED", aborted, "nil")
		}
	}
	direct.wantExactly(":10", "XLEN s")
	r.wantMetric(4*len(forms), "weir_xadd_total", "action", "refused")
	r.wantMetric(0, "weir_xadd_errors_total")
	r.wantMetric(0, "weir_untracked_connections_total")
	r.wantMetric(6*len(forms), "weir_commands_total", "command", "xadd")

	w := r.dial()
	w.want("XADD s * f", "-ERR wrong number of arguments")
	w.want("XADD s MAXLEN 0 * f v", anID)
	w.await(xadd, "-0")
}

func TestBrokenRestOfARefusedXAddRunsNothing(t *testing.T) {
	r := newRig(t, refusing(1))
	r.direct().fill("s", 1)
	w := r.dial()
	w.write("*7\r\n" + encode("XADD s * f " + strings.Repeat("v", 100<<10))[len("*5\r\n"):] + "SET k v\r\n")
	w.wantNext(refused, "-ERR Protocol error")
	w.wantClosed()
	r.direct().wantExactly("nil", "GET k")
}

func TestCeilingIsMetExactly(t *testing.T) {
	loads := []struct {
		name                       string
		ceiling, clients, pipeline int
		transactions               bool
	}{
		{"a ceiling of one", 1, 8, 1, false},
		{"lanes", 2000, 20, 8, false},
		{"one long pipeline", 5000, 1, 20_000, false},
		{"transactions", 600, 20, 6, true},
	}
	for _, load := range loads {
		t.Run(load.name, func(t *testing.T) {
			r := newRig(t, refusing(int64(load.ceiling)))
			commands := slices.Repeat([]string{xadd}, load.pipeline)
			if load.transactions {
				commands = slices.Concat([]string{"MULTI"}, commands, []string{"EXEC"})
			}
			var running sync.WaitGroup
			for range load.clients {
				w := r.dial()
				running.Go(func() {
					for replies := ""; !strings.Contains(replies, full); {
						replies = w.do(commands...)
					}
				})
			}
			running.Wait()
			r.direct().wantExactly(fmt.Sprint(":", load.ceiling), "XLEN s")
		})
	}
}

func TestLaneClientIsRefusedInOrder(t *testing.T) {
	r := newRig(t, refusing(500))
	w := r.onLane("")
	r.direct().fill("s", 500)
	w.await(xadd, full)
	w.send("XADD s2 * f v", xadd, "XADD s2 * f v")
	w.wantNext(anID, refused, anID)
	r.direct().do("DEL s")
	w.await(xadd, "-0")
	r.joinLane(w)
}

func TestFailedXAddsTakeNoRoom(t *testing.T) {
	r := newRig(t, refusing(3))
	w := r.dial()
	w.want("XADD s 5-0 f v", "5-0")
	w.send(slices.Repeat([]string{"XADD s 1-0 f v"}, 20)...)
	w.wantNext(slices.Repeat([]string{"-ERR The ID specified"}, 20)...)
	w.wantExactly("6-0 | 7-0 | "+refused, "XADD s 6-0 f v", "XADD s 7-0 f v", "XADD s 8-0 f v")
}

func TestRefusalLastsForTheBatch(t *testing.T) {
	r := newRig(t, refusing(2))
	w := r.dial()
	w.fill("s", 2)
	// Each new stream makes weir send the batch and ask Redis, which outlasts what it knows of s.
	commands := []string{xadd, "DEL s"}
	for i := range 400 {
		commands = append(commands, fmt.Sprintf("XADD s%d * f v", i))
	}
	if replies := w.do(append(commands, xadd)...); !strings.HasSuffix(replies, refused) {
		t.Errorf("an XADD overtook a refused one: %s", replies[len(replies)-50:])
	}
	w.await(xadd, "-0")
}

func TestTransactionTakesItsRoomAtExec(t *testing.T) {
	r := newRig(t, refusing(4))
	late, other := r.dial(), r.dial()
	late.wantExactly("+OK | +QUEUED | +QUEUED | +QUEUED", "MULTI", xadd, xadd, "INCR n")
	for range 3 {
		other.want(xadd, anID)
	}
	late.wantExactly("-EXECABORT Transaction discarded because of: "+full+" | nil", "EXEC", "GET n")
	r.wantMetric(2, "weir_xadd_total", "action", "refused")

	late.wantExactly("+OK | +QUEUED | +OK", "MULTI", xadd, "DISCARD")
	late.wantExactly("+OK | +QUEUED | [9999999999999-0]", "MULTI", "XADD s 9999999999999-0 f v", "EXEC")
	other.want(xadd, refused)
}

func TestNoXAddOvertakesARefusedTransaction(t *testing.T) {
	r := newRig(t, refusing(10))
	r.direct().fill("s", 8)
	if replies := r.dial().do("MULTI", xadd, xadd, xadd, "EXEC", xadd); !strings.HasSuffix(replies, full+" | "+refused) {
		t.Errorf("got %s", replies)
	}
}

func TestBlockedClientGetsNoOneRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, refusing(3))
	r.dial().send("BLPOP list 0", xadd, xadd, xadd)
	r.awaitMetric(3, "weir_xadd_total")
	r.dial().want(xadd, anID)
}

func TestStrangersLearnNothing(t *testing.T) {
	r := newRigWith(t, redistest.Start(t, "--requirepass", "secret"), func(_ *Options, c *upstream.Config) { c.Password = "secret" }, refusing(2))
	admin := r.direct()
	admin.do("AUTH secret", "ACL SETUSER guest on >p ~other* +@all")
	admin.fill("sfull", 2)
	admin.fill("snear", 1)
	for _, key := range []string{"sfull", "snear"} {
		add := "XADD " + key + " * f v"
		for _, login := range []string{"PING", "AUTH wrong", "AUTH guest p"} {
			commands := []string{login, add, "MULTI", add, add, "EXEC", "PING"}
			if login == "AUTH wrong" {
				commands = slices.Delete(commands, 5, 6)
			}
			r.dial().wantExactly(r.direct().do(commands...), commands...)
		}
	}
	w := r.dial()
	w.send("AUTH secret", "XADD sfull * f v", "XADD snear * f v")
	w.wantNext("+OK", refused, anID)
}

func TestRefusalWithRepliesOff(t *testing.T) {
	r := newRig(t, refusing(5))
	w := r.dial()
	w.send(slices.Concat([]string{"CLIENT REPLY OFF"}, slices.Repeat([]string{xadd}, 20), []string{"CLIENT REPLY ON"})...)
	w.wantNext("+OK")
	w.send("CLIENT REPLY SKIP", xadd, xadd, "MULTI", xadd, "EXEC", "XLEN s")
	w.wantNext(refused, "+OK", refused, aborted, ":5")
}

func TestUntrackedClientGetsRedissError(t *testing.T) {
	r := newRig(t, refusing(1))
	w := r.dial()
	w.fill("s", 1)
	w.send("REPLCONF ACK 0", "PING")
	w.wantNext("+PONG")
	const arity = "-ERR wrong number of arguments"
	w.send(xadd, "MULTI", xadd, "EXEC", "XLEN s")
	w.wantNext(arity, "+OK", arity, aborted, ":1")
}

func TestEachDatabaseHasItsOwnStream(t *testing.T) {
	r := newRig(t, refusing(2))
	direct := r.direct()
	direct.do("SELECT 3")
	direct.fill("s", 2)
	w := r.dial()
	w.send(xadd, "SELECT 3", xadd, "SELECT 99", xadd, "SELECT 0", xadd)
	w.wantNext(anID, "+OK", refused, "-ERR", refused, "+OK", anID)
	w.send("SELECT 1", "MULTI", "SELECT 3", xadd, "EXEC")
	w.wantNext("+OK", "+OK", "+QUEUED", refused, aborted)
}

func TestNewRulesMoveTheCeiling(t *testing.T) {
	r := newRig(t, refusing(100))
	w := r.dial()
	w.fill("s", 10)
	observing := refusing(10)
	observing.Mode = rules.Observe
	for _, step := range []struct {
		list []rules.Rule
		want string
	}{
		{[]rules.Rule{refusing(100)}, anID},
		{[]rules.Rule{refusing(11)}, refused},
		{[]rules.Rule{refusing(12)}, anID},
		{[]rules.Rule{refusing(12)}, refused},
		{[]rules.Rule{observing}, anID},
		{nil, anID},
	} {
		r.SetRules(rules.NewSet(step.list))
		w.want(xadd, step.want)
	}
	r.wantMetric(1, "weir_xadd_total", "action", "refused", "mode", "observe")
	w.wantExactly(":14", "XLEN s")
}

func TestRefusedXAddIsNotedAsNoEntry(t *testing.T) {
	r := newTrafficRig(t, refusing(1))
	r.direct().fill("s", 1)
	r.dial().want(xadd, refused)
	r.dial().do("MULTI", "XADD s2 * f v", "XADD s2 * f v", "EXEC")
	noted := r.traffic.Take()
	if w := noted[traffic.Key{Name: "s2"}]; w == nil || w.Refused != 2 {
		t.Errorf("of a transaction, noted %+v", w)
	}
	if w := noted[traffic.Key{Name: "s"}]; w == nil || w.Entries != 0 || w.Refused != 1 {
		t.Errorf("noted %+v", w)
	}
}

func TestWritesPassWhileTheLengthIsHidden(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	direct := dial(t, server.Addr)
	direct.do("ACL SETUSER weir on >p ~* +@all -xlen -select")
	direct.fill("s", 1)
	r := newRigWith(t, server, func(_ *Options, c *upstream.Config) { c.Username, c.Password = "weir", "p" }, refusing(1))
	awaitCause := func(fix string) {
		t.Helper()
		redistest.Eventually(t, "the fix "+fix, func() bool {
			cause := r.Suspended()["r"]
			return strings.HasSuffix(cause, fix) && (cause == "") == (fix == "")
		})
	}
	awaitCause("+xlen") // before any write
	w := r.dial()
	w.want(xadd, anID)

	direct.do("ACL SETUSER weir +xlen")
	awaitCause("") // and with no further one
	w.want(xadd, refused)

	w.send("SELECT 1", xadd, xadd)
	w.wantNext("+OK", anID, anID)
	awaitCause("+select")
	direct.do("ACL SETUSER weir +select")
	w.await(xadd, full)
	awaitCause("")
}

func TestRefusingRuleWithRoomDoesNotAllocate(t *testing.T) {
	needPools(t)
	w := newRig(t, refusing(1e9)).dial()
	request, reply := []byte(encode("XADD s * f v", "XADD s2 * f v")), make([]byte, 4096)
	roundTrip := func() {
		if _, err := w.Write(request); err != nil {
			t.Fatal(err)
		}
		for lines := 0; lines < 4; {
			n, err := w.Read(reply)
			if err != nil {
				t.Fatal(err)
			}
			lines += bytes.Count(reply[:n], []byte("\n"))
		}
	}
	// The count is the whole process's, so it includes an XLEN now and then.
	if n := min(testing.AllocsPerRun(1000, roundTrip), testing.AllocsPerRun(1000, roundTrip), testing.AllocsPerRun(1000, roundTrip)); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
