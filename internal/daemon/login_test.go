package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"weir/internal/redistest"
)

// withLogin puts a login in a file's upstream block. password is an expression.
func withLogin(text, username, password string) string {
	return strings.Replace(text, "upstream {", fmt.Sprintf("upstream {\nusername = %q\npassword = %s", username, password), 1)
}

func TestReloadTakesUpALogin(t *testing.T) {
	server := redistest.Start(t)
	direct := server.Client(t)
	addUser(t, server, "+@all", "-time", "-eval")
	must(t, direct.ACLSetUser(t.Context(), "strong", "on", ">hunter2-strong", "~*", "+@all").Err())
	must(t, direct.ACLSetUser(t.Context(), "weak", "on", ">hunter2-weak", "~*", "+@all", "-time", "-xtrim").Err())
	first := configFor(server.Addr) + "sweeper { interval = \"20ms\" }\n" + rule("s", "maxlen = 5") + rule("already", `max_age = "1h"`)
	second := first + rule("aged", `max_age = "1h"`)
	r := start(t, asUser(first))

	typo := r.refuses(withLogin(first, "strong", `"hunter2-typo"`), "?force=true")
	contains(t, typo, server.Addr+" rejects the new login", "WRONGPASS")
	weak := r.refuses(withLogin(first, "weak", `"hunter2-weak"`), "")
	contains(t, weak, `rule "s" would be suspended`, "+xtrim")
	equal(t, "a rule that is suspended already is a reason", strings.Contains(weak, "already"), false)
	contains(t, r.refuses(asUser(second), ""), `rule "aged" would be suspended`)
	equal(t, "a password is shown", strings.Contains(typo+weak+r.status(), "hunter2"), false)

	r.reloads(withLogin(second, "strong", `"hunter2-strong"`), "")
	r.awaitMetric(3, "weir_rule_active")
	must(t, direct.ACLSetUser(t.Context(), "strong", "resetpass", ">hunter2-next").Err()) // its open connections still work
	contains(t, r.refuses(withLogin(second, "strong", `"hunter2-typo"`), ""), "rejects the new login")
	redistest.Eventually(t, "the other users' connections to go", func() bool {
		list := direct.ClientList(t.Context()).Val()
		return strings.Contains(list, "user=strong") && !strings.Contains(list, "user=we")
	})
}

func TestRotatedPasswordNeedsNoSignal(t *testing.T) {
	server := redistest.Start(t)
	direct := server.Client(t)
	addUser(t, server, "+@all")
	token := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(token, []byte("2\n"), 0o600))
	head := withLogin(configFor(server.Addr), "weir", fmt.Sprintf(`"hunter${file(%q)}"`, token)) + "sweeper { interval = \"20ms\" }\n"
	r := start(t, head+rule("s", "maxlen = 5"))
	r.rewrite(head + rule("s", "maxlen = 4"))

	must(t, os.WriteFile(token, []byte("2-rotated\n"), 0o600))
	must(t, direct.ACLSetUser(t.Context(), "weir", "resetpass", ">hunter2-rotated").Err())
	must(t, direct.ClientKillByFilter(t.Context(), "USER", "weir").Err())
	r.awaitLog("took up a new login")
	fill(t, direct, "s")
	redistest.Eventually(t, "a sweep by the rules in force", func() bool { return direct.XLen(t.Context(), "s").Val() == 5 })
}
