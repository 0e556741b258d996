package sweep

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/internal/metrics"
	"weir/internal/traffic"
	"weir/rules"
)

func TestJournalSaysWhoRemovedWhat(t *testing.T) {
	f := start(t)
	path := filepath.Join(t.TempDir(), "journal.jsonl")
	f.Sweeper = New(Options{Upstream: f.Upstream, Metrics: metrics.New(), Log: f.Sweeper.Log, Journal: path, CommandsPerSecond: unpaced})
	const key = "s\xff"
	rule := rules.Rule{MaxLen: 80, Exact: true, ExpireIdle: time.Hour}
	f.fill(key, 1, 100, 1)
	f.group(key, "g", 5, 5)
	f.sweep(rule)

	var batch traffic.Batch
	batch.XAdd(0, []byte(key), 1)
	f.Traffic.Add(nil, &batch)
	f.do("XADD %s MAXLEN 80 101-0 f v", key)
	f.sweep(rule)
	f.do("XTRIM %s MAXLEN 70", key)
	f.sweep(rule)
	f.fill("idle", 1_600_000_000_000, 3, 1)
	f.sweep(rule)
	f.must(f.Close())

	const stream = `"db":0,"key":"\"s\\xff\"","key_base64":"c/8=","rule":"r",`
	want := []string{
		`"trim",` + stream + `"by":"sweeper","limit":"maxlen","from":"1-0","below":"21-0","count":20}`,
		`"unread",` + stream + `"group":"g","by":"sweeper","limit":"maxlen","from":"5-1","below":"21-0","count":15}`,
		`"trim",` + stream + `"by":"xadd","limit":"maxlen","from":"21-0","below":"22-0","count":1}`,
		`"unread",` + stream + `"group":"g","by":"xadd","limit":"maxlen","from":"21-0","below":"22-0","count":1}`,
		`"trim",` + stream + `"by":"other","from":"22-0","below":"32-0","count":10}`,
		`"unread",` + stream + `"group":"g","by":"other","from":"22-0","below":"32-0","count":10}`,
		`"expiry","db":0,"key":"idle","rule":"r","by":"sweeper","limit":"expire_idle","from":"1600000000000-0","below":"1600000000002-1","count":3}`,
	}
	text, err := os.ReadFile(path)
	f.must(err)
	got := strings.Split(strings.TrimSpace(regexp.MustCompile(`(?m)^\{"v":1,"time":"20[^"]+Z","event":`).ReplaceAllString(string(text), "")), "\n")
	if !f.hasCounters() {
		got, want = append(got[:2], got[len(got)-1]), append(want[:2], want[len(want)-1])
	}
	equal(t, "journal", got, want)
}

func TestAGroupThatKeepsLosingGetsOneLineForAll(t *testing.T) {
	var text logBuffer
	log, began := newLossLog(slog.New(slog.NewTextHandler(&text, nil))), time.Now()
	for i := range uint64(12) {
		entries := loss.Entries{Count: 5, From: rules.ID{Ms: 10 * i}, Below: rules.ID{Ms: 10*i + 5}}
		log.add(keyspace.Ref{Key: "s"}, loss.Finding{Group: "g", Entries: entries}, attribution{})
		log.flush(began.Add(time.Duration(i)*lossLinePause/10), i == 11)
	}
	equal(t, "lines", regexp.MustCompile(`count=.*`).FindAllString(text.String(), -1),
		[]string{"count=5 from=0-0 below=5-0", "count=50 from=10-0 below=105-0", "count=5 from=110-0 below=115-0"})
}
