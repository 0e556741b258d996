package proxy

import (
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"testing"

	"weir/rules"
)

// roomy rewrites every XADD and trims nothing, so that no reply may differ.
var roomy = rules.Rule{Name: "r", Match: []string{"*"}, MaxLen: 1 << 40}

// Commands for the differential tests. KEY becomes a client's own prefix, ID a rising number, and OLD an earlier one.
var (
	laneForms = []string{
		"XADD KEYs ID f v", "xadd KEYs NOMKSTREAM ID a 1 b 2 c 3", "XADD KEYs MAXLEN ~ 99999 LIMIT 5 ID f v",
		"XADD KEYs 1-1 f v", "XADD KEYk ID f v", "XADD KEYnone NOMKSTREAM ID f v",
		"XLEN KEYs", "xlen KEYk", "XLEN", "XACK KEYs g OLD-0 1-0", "XACK KEYs g", "XDEL KEYs OLD-0", "XDEL KEYs x", "XACKDEL KEYs g ACKED IDS 2 OLD-0 1-0",
	}
	oneReplyForms = append([]string{
		"XADD KEYs ID f", "XADD KEYs LIMIT 5 ID f v", "XADD KEYs ACKED ID f v", "XADD KEYs ID f LARGE",
		"XREVRANGE KEYs + - COUNT 2", "XGROUP CREATE KEYs g 0", "XREADGROUP GROUP g c COUNT 2 STREAMS KEYs >",
		"XREADGROUP GROUP g c COUNT 2 STREAMS KEYs 0", "XTRIM KEYs MAXLEN 2", "XAUTOCLAIM KEYs g d 0 0 COUNT 3",
		"SET KEYk v", "GET KEYk", "INCR KEYk", "HSET KEYh a 1", "HGETALL KEYh", "ZINCRBY KEYz 1.5 a", "ECHO LARGE", "PING", "NOSUCH a",
		"EVAL return{1,{'message',false},redis.error_reply('X')} 0", "SELECT 1", "SELECT 0", "SELECT 9999",
		"MULTI", "EXEC", "EXEC", "DISCARD", "WATCH KEYk", "UNWATCH",
	}, laneForms...)
	anyForms = append([]string{
		"SUBSCRIBE a b", "PSUBSCRIBE a*", "UNSUBSCRIBE", "PUNSUBSCRIBE", "PUBLISH a m", "RESET", "RESET", "HELLO 2", "HELLO 3",
		"CLIENT REPLY SKIP", "CLIENT REPLY ON", "CLIENT TRACKING ON", "WAIT 0 1",
	}, oneReplyForms...)
)

type script struct {
	*rand.Rand
	key string
	id  int
}

func (s *script) next(forms []string) string {
	s.id++
	command := strings.NewReplacer("KEY", s.key, "IDS", "IDS", "ID", fmt.Sprint(s.id), "OLD", fmt.Sprint(1+s.IntN(s.id))).Replace(forms[s.IntN(len(forms))])
	if strings.Contains(command, "LARGE") {
		return encode(strings.Replace(command, "LARGE", strings.Repeat("x", s.IntN(1<<s.IntN(19))), 1))
	}
	if s.IntN(8) == 0 && !strings.Contains(command, "'") {
		return command + []string{"\n", "\r\n", "\r\n\r\n", "\n*0\r\n"}[s.IntN(4)]
	}
	return encode(command)
}

// writeInPieces splits raw at random bytes.
func writeInPieces(w io.Writer, raw string, rng *rand.Rand) {
	for raw != "" {
		n := min(len(raw), 1+rng.IntN(1<<rng.IntN(16)))
		if _, err := io.WriteString(w, raw[:n]); err != nil {
			return // the replies will differ
		}
		raw = raw[n:]
	}
}

var clientID = regexp.MustCompile(`\r\nid\r\n:\d+`)

func TestSameBytesAsDirect(t *testing.T) {
	const seeds = 60
	r := newRig(t, roomy)
	admin := r.direct()
	for seed := range uint64(seeds) {
		s := script{Rand: rand.New(rand.NewPCG(seed, 0))}
		raw := encode(fmt.Sprint("HELLO ", 2+seed%2))
		for range 60 {
			raw += s.next(anyForms)
		}
		raw += encode("RESET", "RESET", "XAUTOCLAIM last last c 0 0", "QUIT")

		var replies [2]string
		calls, untracked := r.metric("weir_xautoclaim_calls_total", "group", "last"), r.metric("weir_untracked_connections_total")
		for i, w := range []*wire{r.direct(), r.dial()} {
			admin.do("FLUSHALL", "XGROUP CREATE last last 0 MKSTREAM")
			writeInPieces(w, raw, s.Rand)
			replies[i] = clientID.ReplaceAllString(w.rest(), "")
			w.Close()
		}
		wantSame(t, fmt.Sprint("seed ", seed), replies[1], replies[0])
		if r.metric("weir_untracked_connections_total") == untracked {
			r.wantMetric(calls+1, "weir_xautoclaim_calls_total", "group", "last")
		}
	}
	if n := r.metric("weir_untracked_connections_total"); n > seeds*2/3 {
		t.Errorf("%d of %d connections went untracked", n, seeds)
	}
}

func TestSameBytesAsDirectOnLanes(t *testing.T) {
	const clients = 12
	r := newRig(t, roomy)
	var transcripts [2][clients]strings.Builder
	for side, connect := range []func() *wire{r.direct, r.dial} {
		r.direct().do("FLUSHALL")
		var running sync.WaitGroup
		for c := range clients {
			w := connect()
			w.do(fmt.Sprint("HELLO ", 2+c%2))
			w.r.Reset(io.TeeReader(w.Conn, &transcripts[side][c]))
			running.Go(func() { converse(w, script{Rand: rand.New(rand.NewPCG(uint64(c), 1)), key: fmt.Sprint(c)}) })
		}
		running.Wait()
	}
	for c := range clients {
		wantSame(t, fmt.Sprint("client ", c), transcripts[1][c].String(), transcripts[0][c].String())
	}
	if rode, all := r.metric("weir_lane_commands_total"), r.metric("weir_commands_total"); rode < all/5 {
		t.Errorf("%d of %d commands took a lane", rode, all)
	}
	r.wantMetric(0, "weir_untracked_connections_total")
}

// converse sends short pipelines, mostly of what may take a lane, and reads each one's replies before the next.
func converse(w *wire, s script) {
	for range 200 {
		var raw string
		n := 1 + s.IntN(4)
		for range n {
			if s.IntN(5) == 0 {
				raw += s.next(oneReplyForms)
			} else {
				raw += s.next(laneForms)
			}
		}
		writeInPieces(w, raw, s.Rand)
		for range n {
			if _, err := w.tryRead(); err != nil {
				w.t.Error(err)
				return
			}
		}
	}
}

func wantSame(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want || want == "" {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		i = max(0, i-60)
		t.Fatalf("%s, from byte %d:\nthrough weir %.200q\ndirectly     %.200q", what, i, got[i:], want[i:])
	}
}

func TestBadInputGetsRedisOwnAnswer(t *testing.T) {
	r := newRig(t, roomy)
	bystander := r.dial()
	ping := encode("PING")
	for _, raw := range []string{
		"*1\r\n$9223372036854775807\r\nab", "*9223372036854775807\r\n", "*1\r\n$600000000\r\n", "*2147483647\r\n",
		ping + "*1\r\n+PING\r\n", ping + "*01\r\n", ping + "*1\r\n$-1\r\n", "*1\n$4\nPING\n", "*1\r\n$4\r\nPINGxx" + ping,
		"*5\r\n$4\r\nXADD\rx$1\r\nn\r\n$3\r\n0-0\r\n$1\r\nf\r\n$1\r\nv\r\n", "*2\r\n$4\r\nECHO\r\n$5\r\nab",
		`ECHO "\x41"` + "\r\n", `ECHO "a"b` + "\n" + ping, ping + `ECHO "a` + "\n", "ECHO a\x00\n" + ping, "$4\r\nPING\r\n",
		`"AUTH" 'no such' "user"` + "\nPING\n\n\nECHO a\r\n", strings.Repeat("a", 65537), "*" + strings.Repeat("1", 65537),
		"POST / HTTP/1.1\r\n", encode("PING", "QUIT", "PING"), encode("XADD n 0-0 f v"),
	} {
		var replies [2]string
		for i, w := range []*wire{r.direct(), r.dial()} {
			w.write(raw)
			w.closeWrite()
			replies[i] = w.rest()
		}
		if replies[0] != replies[1] {
			t.Errorf("%.60q:\nthrough weir %q\ndirectly     %q", raw, replies[1], replies[0])
		}
		bystander.want("PING", "+PONG")
	}
}
