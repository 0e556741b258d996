package ceiling

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/rules"
)

// A rig is a stream with a ceiling of 4 on a real server, under a clock that the test moves.
type rig struct {
	*Stream
	server *redistest.Server
	rule   *rules.Rule
	now    atomic.Int64
}

func newRig(t *testing.T) *rig {
	r := &rig{server: redistest.Start(t), rule: &rules.Rule{Name: "r", MaxLen: 2, HardMaxLen: 4, OnFull: rules.Refuse}}
	u := upstream.New(upstream.Config{Address: r.server.Addr}, slog.New(slog.DiscardHandler))
	workers := new(sync.WaitGroup)
	workers.Go(func() { u.Run(t.Context()) })
	t.Cleanup(workers.Wait)
	r.Stream = NewTable(t.Context(), r.clock, workers).Stream(u.Nodes()[0], 0, []byte("s"), nil)
	return r
}

func (r *rig) clock() time.Duration { return time.Duration(r.now.Load()) }

// after lets time pass, reads the length, and decides on n entries.
func (r *rig) after(d time.Duration, n int64) (Verdict, *Tally) {
	r.now.Add(int64(d))
	r.Take(r.rule, 0, r.clock())
	for range 2 { // one may have been under way
		r.refresh()
		r.mu.Lock()
		asking := r.asking
		r.mu.Unlock()
		if asking != nil {
			<-asking
		}
	}
	return r.Take(r.rule, n, r.clock())
}

func TestUnansweredEntriesKeepTheirRoomUntilOthersGetThrough(t *testing.T) {
	r := newRig(t)
	verdict, tally := r.after(0, 4)
	if verdict != Pass {
		t.Fatalf("an empty stream gives %d", verdict)
	}
	for range 5 {
		if verdict, _ := r.after(tallyFor, 1); verdict != Wait {
			t.Fatalf("while no write gets through, the verdict is %d", verdict)
		}
	}
	tally.Answered(1)
	if verdict, _ := r.after(tallyFor, 2); verdict != Wait {
		t.Fatalf("with room for one entry, two get %d", verdict)
	}
	tally.Answered(1)
	if verdict, _ := r.after(tallyFor, 4); verdict != Pass {
		t.Fatalf("long after, the verdict is %d", verdict)
	}
}

func TestRoomGoesStale(t *testing.T) {
	r := newRig(t)
	r.after(0, 0)
	for range 4 {
		r.server.Client(t).Do(t.Context(), "XADD", "s", "*", "f", "v")
	}
	r.now.Add(int64(roomFor + 1))
	if verdict, _ := r.Take(r.rule, 1, r.clock()); verdict != Wait {
		t.Fatalf("an old length gives %d", verdict)
	}
	if verdict, _ := r.Await(t.Context(), r.rule, 1); verdict != Refuse {
		t.Fatalf("a new length gives %d", verdict)
	}
}

func (r *rig) setLength(t *testing.T, n int) {
	const script = `for _ = 1, ARGV[1] do redis.call('XADD', 's', '*', 'f', 'v') end return redis.call('XTRIM', 's', 'MAXLEN', ARGV[1])`
	if err := r.server.Client(t).Eval(t.Context(), script, nil, n).Err(); err != nil {
		t.Fatal(err)
	}
}

func TestAStreamReopensWithRoomToSpareOrAfterAWhile(t *testing.T) {
	r := newRig(t)
	r.rule.MaxLen, r.rule.HardMaxLen = 100, 200
	for i, step := range []struct {
		length int
		after  time.Duration
		want   Verdict
	}{{200, 0, Refuse}, {196, drainingFor / 2, Refuse}, {195, 0, Pass}, {200, 0, Refuse}, {199, drainingFor, Pass}} {
		r.setLength(t, step.length)
		if verdict, _ := r.after(step.after, 0); verdict != step.want {
			t.Errorf("step %d: got %d, want %d", i, verdict, step.want)
		}
	}
}

func TestAFullStreamStaysShutWhileRedisDoesNotAnswer(t *testing.T) {
	for name, steps := range map[string][]struct {
		after time.Duration
		want  Verdict
	}{
		"full just before":  {{drainingFor / 2, Refuse}, {stalledFor / 2, Refuse}, {stalledFor / 2, Pass}},
		"full a while back": {{2 * drainingFor, Pass}},
	} {
		r := newRig(t)
		r.setLength(t, 4)
		r.after(0, 0)
		r.server.Kill()
		for _, step := range steps {
			r.after(step.after, 0)
			if verdict, _ := r.Await(t.Context(), r.rule, 1); verdict != step.want {
				t.Errorf("%s, at %s: got %d, want %d", name, r.clock(), verdict, step.want)
			}
		}
	}
}

func TestRecordsAreBounded(t *testing.T) {
	now := time.Duration(0)
	table := NewTable(context.Background(), func() time.Duration { return now }, nil)
	const keyLen = 60_000
	for i := range 2 * maxSize / keyLen {
		table.Stream(nil, 0, fmt.Appendf(make([]byte, keyLen), "%d", i), nil)
	}
	if n := len(table.streams); n > maxSize/keyLen || n < maxSize/keyLen/2 {
		t.Errorf("it holds %d long keys", n)
	}
	now = 2 * keptFor
	table.prune()
	if len(table.streams) > 0 || table.size != 0 {
		t.Errorf("it keeps %d unused records, of %d bytes", len(table.streams), table.size)
	}
}
