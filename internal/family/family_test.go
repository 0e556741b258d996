package family

import (
	stdcmp "cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"weir/rules"
)

var placeholder = regexp.MustCompile(`<(\w+)>`)

// keysLike returns n keys, with each placeholder filled in.
func keysLike(random *rand.Rand, form string, n int) (keys []string) {
	name := func() string {
		letters := make([]byte, 4+random.IntN(6))
		for i := range letters {
			letters[i] = byte('a' + random.IntN(26))
		}
		return string(letters)
	}
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	for i := range n {
		keys = append(keys, placeholder.ReplaceAllStringFunc(form, func(kind string) string {
			switch kind {
			case "<n>":
				return strconv.Itoa(i)
			case "<uuid>":
				return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", random.Uint32(), random.IntN(1<<16), random.IntN(1<<16), random.IntN(1<<16), random.IntN(1<<48))
			case "<hex>":
				return fmt.Sprintf("%016x", random.Uint64())
			case "<byte>":
				return fmt.Sprintf("%02x", random.IntN(256))
			case "<binary>":
				return string([]byte{byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())})
			case "<company>":
				return name() + pick("", "", "-corp", "_ltd", ".io", " & sons", "2", "-"+name())
			case "<stem>":
				return pick("acme", "globex", "initech")
			}
			return name()
		}))
	}
	return keys
}

// find returns the patterns that win for some key. For a single key within a family, that is the family's.
func find(t *testing.T, keys []string) (used []string) {
	t.Helper()
	var f Finder
	for _, key := range keys {
		f.Add(key)
		if len(f.shapes) > maxShapes {
			t.Fatalf("it holds %d shapes", len(f.shapes))
		}
	}
	var list []rules.Rule
	for _, p := range f.Patterns() {
		if !utf8.ValidString(p.Glob) || p.Glob == "" {
			t.Errorf("%q cannot be written in a configuration file", p.Glob)
		}
		list = append(list, rules.Rule{Name: stdcmp.Or(p.Within, p.Glob), Match: []string{p.Glob}})
	}
	set := rules.NewSet(list)
	for _, key := range keys {
		used = append(used, set.Match([]byte(key), 0).Name)
	}
	slices.Sort(used)
	return slices.Compact(used)
}

type example struct {
	form string
	keys int
	want string
}

var examples = []example{
	{"tenant:<n>:events", 300, "tenant:*:events"},
	{"tenant:<name>:events", 1, "tenant:*:events"},
	{"tenant:<company>:audit", 200, "tenant:*:audit"},
	{"tenant:<n>:billing", 2, "tenant:*:billing"},
	{"shop:<stem>-<n>:sales", 90, "shop:*:sales"},
	{"user:<stem><n>", 90, "user:*"},
	{"session:<uuid>", 100, "session:*"},
	{"<uuid>:inbox", 50, "*:inbox"},
	{"<name>:outbox", 50, "*:outbox"},
	{"job-<uuid>-log", 50, "job-*-log"},
	{"trace.<hex>.spans", 50, "trace.*.spans"},
	{"{<name>}:cart", 40, "{*}:cart"},
	{"feed:{user:<n>}", 40, "feed:{user:*}"},
	{"{queue}:<n>", 5, "{queue}:*"},
	{"bull:<name>:events", 3, "bull:*:events"},
	{"mail:<name>@<name>.com:sent", 40, "mail:*:sent"},
	{"chat:<name>:<name>", 200, "chat:*"},
	{"device:<byte>:<byte>:<byte>:<byte>:telemetry", 300, "device:*:telemetry"},
	{"sensor<n>", 30, "sensor*"},
	{"meter<n>", 30, "meter*"},
	{"logs/<name>/error", 20, "logs/*/error"},
	{"events_<name>", 20, "events_*"},
	{"stream:orders-<n>", 8, "stream:orders-*"},
	{"stream:refunds-<n>", 8, "stream:refunds-*"},
	{"v2:s3:<n>", 9, "v2:s3:*"},
	{"v2:ec2:<n>", 9, "v2:ec2:*"},
	{"daily:2026-12-<n>", 9, "daily:*"},
	{"orders:<n>", 50, "orders:*"},
	{"Order<uuid>", 9, "Order*"},
	{"orders:<n>:dlq", 5, "orders:*:dlq"},
	{"invoices:7", 1, "invoices:*"},
	{"blob:<binary>", 40, "blob:*"},
	{"notifications", 1, "notifications"},
	{"oauth2:tokens", 1, "oauth2:tokens"},
	{"[prod] a*b?\\:<n>", 9, `\[prod\] a\*b\?\\:*`},
	{"заказы:<name>", 9, "заказы:*"},
	{"bad\xff\xfe:<n>", 9, "bad??:*"},
	{strings.Repeat("long", 100) + ":<n>", 9, strings.Repeat("long", 64) + "*"},
}

func TestFamiliesAmongEachOther(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var keys, want []string
		for _, e := range examples {
			keys, want = append(keys, keysLike(random, e.form, e.keys)...), append(want, e.want)
		}
		random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		slices.Sort(want)
		if diff := cmp.Diff(slices.Compact(want), find(t, keys)); diff != "" {
			t.Fatalf("seed %d (-want +got):\n%s", seed, diff)
		}
	}
}

func TestKindsUnderOnePrefixStayApart(t *testing.T) {
	for _, c := range []struct {
		form         string
		kinds, names int
	}{
		{"app:KIND:<n>", 12, 4},
		{"app:KIND:<uuid>", 40, 100},
		{"app:KIND:<name>", 12, 30},
		{"tenant:<n>:KIND", 12, 3},
		{"tenant:{<name>}:KIND", 12, 3},
		{"tenant:<name>:KIND", 12, 3},
		{"t:<name>:KIND", 12, 50},
		{"user:KIND:<n>", 5, 50},
		{"user:KIND:<name>", 2, 17},
		{"shop:KIND:eu:<n>", 3, 20},
		{"tenant:<name>:KIND", 30, 12},
		{"<name>:KIND", 5, 50},
		{"t:<name>:KIND", 6, maxShapes / 2},
	} {
		random := rand.New(rand.NewPCG(1, 0))
		var keys, want []string
		names := keysLike(random, c.form, c.names)
		for _, kind := range keysLike(random, "<name>", c.kinds) {
			want = append(want, placeholder.ReplaceAllString(strings.Replace(c.form, "KIND", kind, 1), "*"))
			for _, name := range names {
				keys = append(keys, strings.Replace(name, "KIND", kind, 1))
			}
		}
		random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		slices.Sort(want)
		if diff := cmp.Diff(want, find(t, keys)); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", c, diff)
		}
	}
}

func TestOwnersAreNoKinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, c := range []struct {
		form         string
		owners, each int
		want         string
	}{
		{"tenant:OWNER:device:<n>", 3, 60, "tenant:*:device:*"},
		{"tenant:OWNER:user:<name>:feed", 10, 50, "tenant:*:user:*:feed"},
		{"shop:OWNER:orders:<n>", 8, 20, "shop:*:orders:*"},
		{"tenant:OWNER:<n>", 50, 60, "tenant:*"},
		{"fleet:OWNER:truck:<uuid>", 50, 60, "fleet:*:truck:*"},
	} {
		var keys []string
		for _, owner := range keysLike(random, "<name>", c.owners) {
			keys = append(keys, keysLike(random, strings.Replace(c.form, "OWNER", owner, 1), c.each)...)
		}
		if diff := cmp.Diff([]string{c.want}, find(t, keys)); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", c, diff)
		}
	}

	var pairs []string
	users := keysLike(random, "<name>", 10)
	for i, a := range users {
		for _, b := range users[:i] {
			pairs = append(pairs, "dm:"+a+":"+b)
		}
	}
	if diff := cmp.Diff([]string{"dm:*"}, find(t, pairs)); diff != "" {
		t.Errorf("pairs (-want +got):\n%s", diff)
	}
}

func TestUnrelatedKeysAreLeftToRest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	keys := slices.Concat(keysLike(random, "<name>", 3*maxShapes), keysLike(random, "rare:<n>", 5), []string{""})
	random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	if diff := cmp.Diff([]string{Rest, "rare:*"}, find(t, keys)); diff != "" {
		t.Error(diff)
	}
}

func TestAnyKeyMatchesItsOwnPattern(t *testing.T) {
	pieces := []string{"a", "ab", "abc", "1", "42", ":", ":", "-", ".", "{", "}", "*", "[", "\\", "é", "\xff", "\xc3", "\n", strings.Repeat("k", 200)}
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		var keys []string
		for range 1 + random.IntN(12) {
			key := "app"
			for range random.IntN(6) {
				key += pieces[random.IntN(len(pieces))]
			}
			keys = append(keys, key)
		}
		var f Finder
		for _, key := range keys {
			f.Add(key)
		}
		var all rules.Rule
		for _, s := range f.families() {
			all.Match = append(all.Match, s.pattern().Glob)
		}
		set := rules.NewSet([]rules.Rule{all})
		for _, key := range keys {
			if set.Match([]byte(key), 0) == nil {
				t.Fatalf("%q matches none of %q", key, all.Match)
			}
		}
	}
}
