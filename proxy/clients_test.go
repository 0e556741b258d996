package proxy

import (
	"net"
	osexec "os/exec"
	"strings"
	"testing"
	"time"

	redigo "github.com/gomodule/redigo/redis"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"weir/internal/redistest"
)

func TestClientLibrariesWithTheirDefaults(t *testing.T) {
	const n = 50
	r := newRig(t, three)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()

	goRedis := goredis.NewClient(&goredis.Options{Addr: r.addr})
	defer goRedis.Close()
	ru, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{r.addr}})
	must(err)
	defer ru.Close()
	gomodule, err := redigo.Dial("tcp", r.addr)
	must(err)
	defer gomodule.Close()

	for range n {
		must(goRedis.XAdd(ctx, &goredis.XAddArgs{Stream: "s1", Values: []string{"f", "v"}}).Err())
		must(ru.Do(ctx, ru.B().Xadd().Key("s2").Id("*").FieldValue().FieldValue("f", "v").Build()).Error())
		_, err := gomodule.Do("XADD", "s3", "*", "f", "v")
		must(err)
	}
	wantSame(t, "lengths", r.direct().do("XLEN s1", "XLEN s2", "XLEN s3"), ":3 | :3 | :3")

	// rueidis's cache depends on invalidations getting through.
	for _, value := range []string{"old", "new"} {
		must(goRedis.Set(ctx, "k", value, 0).Err())
		redistest.Eventually(t, "the cache to hold "+value, func() bool {
			got, _ := ru.DoCache(ctx, ru.B().Get().Key("k").Cache(), time.Hour).ToString()
			return got == value
		})
	}
	r.wantMetric(0, "weir_untracked_connections_total")
}

func TestRedisCLIPipe(t *testing.T) {
	r := newRig(t, three)
	cli, err := redistest.Tool("cli")
	if err != nil {
		t.Fatal(err)
	}
	host, port, _ := net.SplitHostPort(r.addr)
	cmd := osexec.CommandContext(t.Context(), cli, "-h", host, "-p", port, "--pipe")
	cmd.Stdin = strings.NewReader(strings.Repeat(encode("XADD s * f v")+"XADD s * f inline\n", 5000))
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "errors: 0, replies: 10000") {
		t.Fatalf("%v: %s", err, out)
	}
	r.direct().want("XLEN s", ":3")
	r.wantMetric(10_000, "weir_xadd_total", "action", "added")
}
