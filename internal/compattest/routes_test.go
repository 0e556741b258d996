package compattest

import (
	"strings"
	"testing"
)

func TestRoutes(t *testing.T) {
	t.Parallel()
	w, found := startWeir(t, upstream(startSeeded(t), "full")+"sweeper { enabled = false }\n"+sharedRules(t)), facts{}
	try := func(when, route string) {
		method, target, _ := strings.Cut(route, " ")
		anonymous, err := request(method, "http://"+w.admin+target)
		must(t, err)
		r := w.ask(t, method, target)
		mediaType, _, _ := strings.Cut(r.contentType, ";")
		found.add("%s%s: %d %s, and %d without the login", route, when, r.status, mediaType, anonymous.status)
	}
	for _, route := range []string{
		"GET /", "GET /metrics", "GET /-/healthy", "GET /-/ready", "GET /api/v1/status",
		"GET /api/v1/explain?key=orders:1", "GET /api/v1/explain?key=orders:1&db=1",
		"GET /api/v1/explain", "GET /api/v1/explain?key=orders:1&db=-1",
		"POST /-/reload", "GET /-/reload",
	} {
		try("", route)
	}

	w.editConfig(t, "hard_maxlen     = 1000", "hard_maxlen = 10")
	try(" after a steep cut", "POST /-/reload")
	try(" after a steep cut", "POST /-/reload?force=true")
	checkAll(t, "routes.txt", found)
}

func TestExplainJSON(t *testing.T) {
	t.Parallel()
	server, found := startSeeded(t), facts{}
	for _, user := range []string{"full", "limited"} {
		w := startWeir(t, upstream(server, user)+"sweeper { enabled = false }\n"+sharedRules(t))
		for _, key := range []string{"orders:shadowed", "orders:1&db=1", "logs:1", "jobs:1", "watched:1", "idle:1", "archive:1", "audit:1"} {
			found.addJSON(t, "explain", w.ask(t, "GET", "/api/v1/explain?key="+key).body)
		}
	}
	checkAll(t, "explain.txt", found)
}
