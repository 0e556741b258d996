package proxy

import (
	"fmt"
	"strings"
	"testing"

	"weir/rules"
)

// oneDeleted leaves group g of stream key with two pending entries, the first of them deleted.
func oneDeleted(w *wire, key string) {
	for _, command := range []string{"DEL %s", "XADD %s 1-0 f v", "XADD %s 2-0 f v", "XGROUP CREATE %s g 0", "XREADGROUP GROUP g dead STREAMS %s >", "XDEL %s 1-0"} {
		w.do(fmt.Sprintf(command, key))
	}
}

func inBothProtocols(t *testing.T, test func(t *testing.T, hello string)) {
	for _, protocol := range []string{"2", "3"} {
		t.Run("RESP"+protocol, func(t *testing.T) { test(t, "HELLO "+protocol) })
	}
}

func TestAutoClaim(t *testing.T) {
	const claim = "XAUTOCLAIM s g c 0 0"
	inBothProtocols(t, func(t *testing.T, hello string) {
		for name, commands := range map[string][]string{
			"plain":  {claim, claim},
			"justid": {claim + " JUSTID", claim + " JUSTID"},
			"exec":   {"MULTI", claim, "XRANGE s - +", "XAUTOCLAIM s typo c 0 0", claim, "EXEC"},
		} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, capped)
				w := r.dial()
				w.do(hello)
				oneDeleted(w, "s")
				w.do(commands...)

				claimed, deleted, nils := 2, 1, 0
				if !r.redis.Has(t, "spublish") {
					if deleted, nils = 0, 2; name == "justid" {
						claimed, nils = 4, 0 // there, the dead look alive
					}
				}
				group := []string{"rule", "r", "group", "g"}
				r.wantMetric(2, "weir_xautoclaim_calls_total", group...)
				r.wantMetric(2, "weir_xautoclaim_scans_completed_total", group...)
				r.wantMetric(claimed, "weir_xautoclaim_claimed_total", group...)
				r.wantMetric(deleted, "weir_xautoclaim_deleted_total", group...)
				r.wantMetric(nils, "weir_nil_entries_total", append(group, "command", "xautoclaim")...)
				r.wantMetric(strings.Count(name, "exec"), "weir_xautoclaim_errors_total", "rule", "r", "group", "_other")
				if got := strings.Count(r.logs.String(), "stream=s group=g consumer=c count=1 cursor=0-0 first_ids=1-0"); got != deleted {
					t.Errorf("%d events, want %d, in\n%s", got, deleted, r.logs.String())
				}
			})
		}
	})
}

func TestAutoClaimScan(t *testing.T) {
	r := newRig(t)
	w := r.dial()
	w.do("XGROUP CREATE s g 0 MKSTREAM")
	for range 60 {
		w.do("XADD s * f " + strings.Repeat("v", 5000))
	}
	w.do("XREADGROUP GROUP g dead STREAMS s >")
	for cursor := "0"; cursor != "0-0"; {
		cursor, _, _ = strings.Cut(w.do("XAUTOCLAIM s g c 0 " + cursor + " COUNT 25")[1:], " ")
	}
	r.wantMetric(3, "weir_xautoclaim_calls_total", "rule", "", "group", "g")
	r.wantMetric(60, "weir_xautoclaim_claimed_total")
	r.wantMetric(1, "weir_xautoclaim_scans_completed_total")
}

func TestNilEntries(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, hello string) {
		long := strings.Repeat("k", 2000) + "!"
		r := newRig(t, capped, rules.Rule{Name: "long", Match: []string{"*!"}, MaxLen: 100})
		w := r.dial()
		w.do(hello)
		for _, key := range []string{"s", "t", long} {
			oneDeleted(w, key)
		}
		w.do("XREADGROUP COUNT 5 GROUP g dead STREAMS t s " + long + " > 0 0")
		r.wantMetric(2, "weir_nil_entries_total", "command", "xreadgroup", "group", "g")
		r.wantMetric(1, "weir_nil_entries_total", "rule", "r")
		r.wantMetric(1, "weir_nil_entries_total", "rule", "long")

		reply := w.do("XCLAIM s g c 0 1-0 2-0")
		r.wantMetric(strings.Count(reply, "nil"), "weir_nil_entries_total", "command", "xclaim")
		if strings.Contains(reply, "nil") == r.redis.Has(t, "spublish") {
			t.Errorf("XCLAIM gave %s", reply)
		}
	})
}

func TestObservingRuleDoesNotAnnotate(t *testing.T) {
	observed := capped
	observed.Annotate, observed.Mode = true, rules.Observe
	w := newRig(t, observed).dial()
	w.do("HELLO 3")
	oneDeleted(w, "s")
	w.want("XAUTOCLAIM s g c 0 0", "[0-0 ")
}

func TestAnnotate(t *testing.T) {
	annotated := capped
	annotated.Annotate = true
	r := newRig(t, annotated)
	const claim = "XAUTOCLAIM s g c 0 0"
	w := r.dial()
	oneDeleted(w, "s")
	w.want(claim, "[0-0 ") // RESP2 has no attributes

	w.do("HELLO 3")
	oneDeleted(w, "s")
	deleted := map[bool]string{true: ":1", false: ":0"}[r.redis.Has(t, "spublish")]
	w.send("PING", claim, "PING")
	w.wantNext("+PONG", "|[weir-rule r weir-claimed :1 weir-deleted "+deleted+"]", "[0-0 ", "+PONG")

	w.send("MULTI", claim, "EXEC", "XAUTOCLAIM s typo c 0 0")
	w.wantNext("+OK", "+QUEUED", "[[0-0 ", "-NOGROUP")

	w.do("XADD s 3-0 f "+strings.Repeat("v", 300<<10), "XREADGROUP GROUP g dead STREAMS s >")
	w.send(claim)
	w.wantNext("|[weir-rule r weir-claimed :2", "[0-0 ")
	w.do("XADD s 4-0 f "+strings.Repeat("v", 2<<20), "XREADGROUP GROUP g dead STREAMS s >")
	w.want(claim, "[0-0 ") // too large to hold
	w.want("PING", "+PONG")
}
