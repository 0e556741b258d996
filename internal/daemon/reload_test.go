package daemon

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"weir/config"
	"weir/internal/redistest"
)

// reloads writes a file and has it applied.
func (r *running) reloads(text, query string) {
	r.t.Helper()
	r.rewrite(text)
	if status, body := r.request(http.MethodPost, "/-/reload"+query); status != http.StatusOK {
		r.t.Fatalf("the reload gave %d: %s", status, body)
	}
}

// refuses writes a file that must be refused, and returns the reasons.
func (r *running) refuses(text, query string) string {
	r.t.Helper()
	r.rewrite(text)
	status, body := r.request(http.MethodPost, "/-/reload"+query)
	equal(r.t, "the reload's status", status, http.StatusInternalServerError)
	equal(r.t, "weir_config_last_reload_successful", r.metric("weir_config_last_reload_successful"), 0)
	return body
}

// hashOnDisk returns the hash of the rules that are now in the file.
func (r *running) hashOnDisk() string {
	r.t.Helper()
	cfg, err := config.Load(r.path, config.RulesOnly)
	must(r.t, err)
	return cfg.Rules.Hash()
}

func TestReloadReachesOpenConnections(t *testing.T) {
	head := configFor(redistest.Start(t).Addr)
	r := start(t, head+rule("s", "maxlen = 10")+rule("dropped", "maxlen = 1"))
	client := r.client()
	equal(t, "length", fill(t, client, "s"), 10)
	equal(t, "weir_config_last_reload_successful", r.metric("weir_config_last_reload_successful"), 1)

	r.rewrite(head + rule("s", "maxlen = 6") + rule("added", "maxlen = 2"))
	r.reload <- syscall.SIGHUP
	r.awaitMetric(1, "weir_rule_active", "rule", "added")
	equal(t, "length under the edited rule", fill(t, client, "s"), 6)
	equal(t, "length under the added rule", fill(t, client, "added"), 2)
	equal(t, "length under the dropped rule", fill(t, client, "dropped"), 20)
	equal(t, "active rules", r.metric("weir_rule_active"), 2)
	equal(t, "series of weir_config_info", r.metric("weir_config_info"), 1)
	equal(t, "the new hash", r.metric("weir_config_info", "hash", r.hashOnDisk()), 1)
}

func TestRefusedReloadChangesNothing(t *testing.T) {
	head := configFor(redistest.Start(t).Addr)
	first := head + rule("s", "maxlen = 10")
	r := start(t, first)
	hash, client := r.hashOnDisk(), r.client()
	harmless := rule("other", "maxlen = 1")

	contains(t, r.refuses(head+harmless+rule("s", "max_len = 9", `password = "hunter2"`), "?force=true"), `Did you mean "maxlen"?`)
	contains(t, r.refuses(asUser(first)+harmless, "?force=true"), "rejects the new login")
	contains(t, r.refuses(head+harmless+rule("s", "maxlen = 4")+"sweeper {}", ""),
		`rule "s" cuts maxlen from 10 to 4`, "force=true", "only a restart can change sweeper")
	contains(t, r.refuses(head+strings.Replace(rule("s", "maxlen = 4"), `"s"`, `"ahead"`, 1)+rule("s", "maxlen = 10"), ""),
		`rule "ahead" cuts maxlen from 10 to 4 for keys that it takes from rule "s"`)
	contains(t, r.refuses(head+rule("s", `maxlen = "1${1e99999999}"`), ""), "a number is outside the limits")
	contains(t, r.refuses(head+rule("s", "maxlen = "+strings.Repeat("[for x in [1, 2, 3, 4, 5, 6, 7, 8, 9] : ", 9)+"x]]]]]]]]]"), ""), "1,000,000 steps")
	must(t, os.Remove(r.path))
	r.reload <- syscall.SIGHUP
	r.awaitLog(`level=ERROR msg="reload refused.*no such file`)

	equal(t, "length", fill(t, client, "s"), 10)
	equal(t, "length under the rule that never came", fill(t, client, "other"), 20)
	equal(t, "the old hash", r.metric("weir_config_info", "hash", hash), 1)

	r.reloads(first, "")
	equal(t, "weir_config_last_reload_successful", r.metric("weir_config_last_reload_successful"), 1)
	equal(t, "the same hash", r.metric("weir_config_info", "hash", hash), 1)
}

func TestForceAppliesADrasticLowering(t *testing.T) {
	server := redistest.Start(t)
	head := configFor(server.Addr) + "sweeper { interval = \"20ms\" }\n"
	r := start(t, head+rule("s", "maxlen = 100"))
	direct := server.Client(t)
	fill(t, direct, "s")
	r.refuses(head+rule("s", "maxlen = 3"), "")
	r.reloads(head+rule("s", "maxlen = 3"), "?force=true")
	redistest.Eventually(t, "the sweeper to follow", func() bool { return direct.XLen(t.Context(), "s").Val() == 3 })
	redistest.Eventually(t, "the status to follow", func() bool { return strings.Contains(r.status(), `"retention":{"level":"ok"`) })
}

func TestStatusDoesNotVouchForRulesThatNoSweepHasSeen(t *testing.T) {
	server := redistest.Start(t)
	fill(t, server.Client(t), "s")
	head := configFor(server.Addr) + "sweeper { interval = \"1h\" }\n"
	r := start(t, head+rule("s", "maxlen = 20"))
	redistest.Eventually(t, "the first sweep", func() bool { return strings.Contains(r.status(), `"retention":{"level":"ok"`) })

	r.reloads(head+rule("s", "maxlen = 20")+`drain_timeout = "5s"`, "")
	contains(t, r.status(), `"retention":{"level":"ok"`)
	r.reloads(head+rule("s", "maxlen = 10"), "")
	contains(t, r.status(), `"retention":{"level":"unknown"`, `"loss":{"level":"unknown"`, "The rules have changed")
}

func TestReloadRefusesARuleThatWouldBeSuspended(t *testing.T) {
	server := redistest.Start(t)
	addUser(t, server, "+@all", "-time", "-eval")
	first := asUser(configFor(server.Addr)) + "sweeper {}\n" + rule("already", `max_age = "1h"`)
	r := start(t, first)

	contains(t, r.refuses(first+rule("aged", `max_age = "1h"`), "?force=true"), `rule "aged" would be suspended`, "+time")
	contains(t, r.refuses(first+rule("safe", "maxlen = 5", "protect_unacked = true"), ""), `rule "safe" would be suspended`, "+eval")
	r.reloads(first+rule("plain", "maxlen = 5"), "")
}

func TestReloadAsksWhatTheServerCanDo(t *testing.T) {
	server := redistest.Start(t)
	r := start(t, configFor(server.Addr))
	next := configFor(server.Addr) + rule("s", "maxlen = 5", `references = "delref"`)
	if server.Has(t, "xdelex") {
		r.reloads(next, "")
		r.awaitLog(`level=WARN msg="configuration warning" at=\S+proxy.hcl:\d+:\d+ .*delref`)
	} else {
		contains(t, r.refuses(next, ""), "would be suspended", "Redis 8.2")
	}
}

func TestReloadOverHTTPIsOffByDefault(t *testing.T) {
	r := start(t, strings.Replace(configFor(redistest.Start(t).Addr), "allow_reload = true", "", 1))
	status, _ := r.request(http.MethodPost, "/-/reload")
	equal(t, "status", status, http.StatusForbidden)
}

func TestConcurrentReloads(t *testing.T) {
	r := start(t, configFor(redistest.Start(t).Addr)+rule("s", "maxlen = 5"))
	var senders sync.WaitGroup
	for range 10 {
		senders.Go(func() { r.reload <- syscall.SIGHUP })
		senders.Go(func() { r.request(http.MethodPost, "/-/reload") })
	}
	senders.Wait()
	redistest.Eventually(t, "20 reloads", func() bool { return strings.Count(r.logged(), "msg=reloaded") == 20 })
	equal(t, "series of weir_config_info", r.metric("weir_config_info"), 1)
}

func TestReloadRenewsCertificates(t *testing.T) {
	ca, stranger := redistest.NewCA(t), redistest.NewCA(t)
	server := redistest.StartTLS(t, ca)
	file := func(name string, upstreamIssuer *redistest.CA) string {
		own, client := ca.Issue(t, name), upstreamIssuer.Issue(t, name)
		return fmt.Sprintf(`
			listen {
				address = "127.0.0.1:0"
				tls {
					cert_file = %[1]q
					key_file  = %[2]q
				}
			}
			admin {
				address = "127.0.0.1:0"
				tls {
					cert_file = %[1]q
					key_file  = %[2]q
				}
			}
			upstream {
				address = %q
				tls {
					ca_file   = %q
					cert_file = %q
					key_file  = %q
				}
			}`, own.CertFile, own.KeyFile, server.Addr, ca.File, client.CertFile, client.KeyFile)
	}
	r := start(t, file("old", stranger))
	presents := func(want string) {
		t.Helper()
		for _, address := range []string{r.proxy, r.admin} {
			conn, err := tls.Dial("tcp", address, ca.ClientConfig())
			must(t, err)
			equal(t, "the certificate at "+address, conn.ConnectionState().PeerCertificates[0].Subject.CommonName, want)
			conn.Close()
		}
	}
	client := redis.NewClient(&redis.Options{Addr: r.proxy, TLSConfig: ca.ClientConfig(), MaxRetries: -1})
	defer client.Close()
	presents("old")
	if client.Ping(t.Context()).Err() == nil {
		t.Fatal("Redis took a certificate from a stranger")
	}

	r.rewrite(file("renewed", ca))
	r.reload <- syscall.SIGHUP
	r.awaitLog("msg=reloaded")
	presents("renewed")
	redistest.Eventually(t, "Redis to take the renewed certificate", func() bool { return client.Ping(t.Context()).Err() == nil })
}
