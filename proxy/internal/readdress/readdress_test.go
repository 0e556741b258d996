package readdress

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"weir/proxy/internal/pairing"
)

var editor = &Editor{Host: "weir", Timeout: time.Minute, Port: func(_ context.Context, host string, port int) (int, error) {
	switch host {
	case "10.0.0.1", "::1":
		return port + 1000, nil
	case "full":
		return 0, fmt.Errorf("%s: %w", host, ErrNoPort)
	}
	return 0, errors.New("unknown")
}}

type (
	list  []any
	pairs []any
)

func encode(v any) string {
	var header string
	var elements []any
	switch v := v.(type) {
	case int:
		return fmt.Sprintf(":%d\r\n", v)
	case string:
		return fmt.Sprintf("$%d\r\n%s\r\n", len(v), v)
	case list:
		header, elements = fmt.Sprintf("*%d\r\n", len(v)), v
	case pairs:
		header, elements = fmt.Sprintf("%%%d\r\n", len(v)/2), v
	}
	for _, e := range elements {
		header += encode(e)
	}
	return header
}

func lister(e *Editor, k pairing.Kind) func(context.Context, []byte) []byte {
	return func(ctx context.Context, reply []byte) []byte { return e.List(ctx, k, reply) }
}

func TestEdits(t *testing.T) {
	secured := *editor
	secured.TLS = true
	slots := func(host string, port int) string {
		return encode(list{list{0, 99, list{host, port, "id", pairs{"hostname", host}}}})
	}
	shard := func(node ...any) string { return encode(list{pairs{"nodes", list{pairs(node)}}}) }
	lines := func(address, slots string) string {
		return strings.Repeat("id "+address+" master - 0 0 1 connected"+slots+"\n", 20) // longer than a token shows
	}
	const others = "$3\r\n1-0\r\n_\r\n-ERR at 10.0.0.1:1\r\n-MOVED nowhere\r\n"

	for name, tt := range map[string]struct {
		edit        func(context.Context, []byte) []byte
		reply, want string
	}{
		"redirects":         {editor.Redirects, "-MOVED 1 10.0.0.1:7\r\n" + others + "-ASK 2 ::1:8\r\n", "-MOVED 1 weir:1007\r\n" + others + "-ASK 2 weir:1008\r\n"},
		"failing redirects": {editor.Redirects, "-MOVED 1 full:7\r\n-ASK 1 other:7\r\n", NoPortReply + UnknownNodeReply},
		"slots":             {lister(editor, pairing.ClusterSlots), slots("10.0.0.1", 7), slots("weir", 1007)},
		"unknown in slots":  {lister(editor, pairing.ClusterSlots), slots("other", 7), UnknownNodeReply},
		"not slots":         {lister(editor, pairing.ClusterSlots), encode(list{list{0, 99, "10.0.0.1"}}), UnknownNodeReply},
		"shards":            {lister(editor, pairing.ClusterShards), shard("ip", "::1", "port", 7), shard("ip", "weir", "port", 1007)},
		"shards with TLS":   {lister(&secured, pairing.ClusterShards), shard("ip", "::1", "port", 7), shard("ip", "weir", "port", 1007, "tls-port", 1007)},
		"unknown, failed":   {lister(editor, pairing.ClusterShards), shard("ip", "other", "port", 7, "health", "fail"), shard("ip", "weir", "port", 0, "health", "fail")},
		"unknown, online":   {lister(editor, pairing.ClusterShards), shard("ip", "other", "port", 7, "health", "online"), UnknownNodeReply},
		"nodes":             {lister(editor, pairing.ClusterNodes), encode(lines("10.0.0.1:7@17,name", " 0-99")), encode(lines("weir:1007@17", " 0-99"))},
		"replicas":          {lister(editor, pairing.ClusterNodes), encode(list{lines("::1:7@17", "")}), encode(list{lines("weir:1007@17", "")})},
		"unknown, no slots": {lister(editor, pairing.ClusterNodes), encode(lines("other:7@17", "")), encode(lines("weir:0@17", ""))},
		"unknown, slots":    {lister(editor, pairing.ClusterNodes), encode(lines("other:7@17", " 5")), UnknownNodeReply},
		"no port, no slots": {lister(editor, pairing.ClusterNodes), encode(lines("full:7@17", "")), NoPortReply},
	} {
		if got := string(tt.edit(t.Context(), []byte(tt.reply))); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestOneTimeoutCoversAllAddresses(t *testing.T) {
	deadlines := map[time.Time]bool{}
	slow := Editor{Timeout: time.Millisecond, Port: func(ctx context.Context, _ string, _ int) (int, error) {
		<-ctx.Done()
		deadline, _ := ctx.Deadline()
		deadlines[deadline] = true
		return 0, ctx.Err()
	}}
	got := slow.Redirects(t.Context(), []byte("-MOVED 1 a:1\r\n-MOVED 2 b:2\r\n"))
	if string(got) != UnknownNodeReply+UnknownNodeReply || len(deadlines) != 1 {
		t.Errorf("got %q after %d timeouts", got, len(deadlines))
	}
}
