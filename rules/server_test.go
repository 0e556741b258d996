package rules_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"weir/internal/redistest"
	"weir/rules"
)

func randomText(rng *rand.Rand, alphabet string, maxLen int) string {
	text := make([]byte, rng.IntN(maxLen+1))
	for i := range text {
		text[i] = alphabet[rng.IntN(len(alphabet))]
	}
	return string(text)
}

func TestGlobAgreesWithKeys(t *testing.T) {
	client, rng := redistest.Start(t).Client(t), rand.New(rand.NewPCG(1, 1))
	keys := []string{"", "é", "{a,b}", "a/b:c\n"}
	for range 300 {
		keys = append(keys, randomText(rng, "aabbc-]^\\*[!\x00", 4))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	for _, key := range keys {
		if err := client.Set(t.Context(), key, 1, 0).Err(); err != nil {
			t.Fatal(err)
		}
	}

	patterns := []string{"", "*", "**", "??", "a*", "[^a]", "[!a]", "[c-a]", "[-a]", `[a\-c]`, `[\a-c]`, "[a-]", `[a-\]`,
		"[]", "[]a]", "[", "[^]", "[^", "[ab", "[a-c", `[\]]`, `\*`, `\a`, `\`, "{a,b}", "[[:alpha:]]", "é", "a*c?"}
	for range 2000 {
		patterns = append(patterns, randomText(rng, `aabc**?[[]]^-\`, 6))
	}
	for _, pattern := range patterns {
		want, err := client.Keys(t.Context(), pattern).Result()
		if err != nil {
			t.Fatal(err)
		}
		slices.Sort(want)
		set := rules.NewSet([]rules.Rule{{Match: []string{pattern}}})
		got := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return set.Match([]byte(key), 0) == nil })
		if !slices.Equal(got, want) {
			t.Fatalf("%q matches\n%q, but KEYS gives\n%q", pattern, got, want)
		}
	}
}

func TestMalformedIsWhatRedisRefuses(t *testing.T) {
	redis := redistest.Start(t)
	client, rng := redis.Client(t), rand.New(rand.NewPCG(2, 2))
	server := rules.Server{Known: true, AutoSeq: redis.Has(t, "spublish"), References: redis.Has(t, "xdelex"), Idempotency: redis.Has(t, "xcfgset")}
	set := rules.NewSet([]rules.Rule{{Match: []string{"*"}, MaxLen: 100}})

	ids := []string{"*", "*", "*", "*\x00x", "9", "9-1", "9-*", "0-*", "+9", "09-01", "9-+1", "9--0", "9--01", " 9", "9\x00x", "9- 1",
		"*-1", "9-", "9--1", "9- -1", "9-1-1", "$", "", "9 ", "0", "0-0", "-", "+", "-5", "18446744073709551615-18446744073709551615",
		"18446744073709551616", "9--9223372036854775808", "9--9223372036854775809", strings.Repeat("0", 126) + "1", strings.Repeat("0", 127) + "1"}
	counts := []string{"5", "5", "5", "0", "05", "+5", "-0", "-1", " 5", "1e1", "", "2\x00", "9223372036854775807", "9223372036854775808"}
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	options := []func() []string{
		func() []string { return []string{pick("MAXLEN", "maxlen\x00x"), pick(counts...)} },
		func() []string { return []string{"MaxLen", pick("~", "~", "=", "~2", "~\x00"), pick(counts...)} },
		func() []string { return []string{"MINID", pick(ids...)} },
		func() []string { return []string{"minid", pick("~", "="), pick(ids...)} },
		func() []string { return []string{"LIMIT", pick(counts...)} },
		func() []string {
			return []string{pick("NOMKSTREAM", "KEEPREF", "delref", "ACKED", "FUTURE", "MAXLEN", "LIMIT")}
		},
		func() []string { return []string{"IDMP", pick("p", "maxlen", ""), pick("*", "i", "")} },
		func() []string { return []string{"IDMPAUTO", pick("p", "")} },
	}

	var accepted int
	for range 5000 {
		command := []string{"XADD", "s"}
		for range rng.IntN(3) {
			command = append(command, options[rng.IntN(len(options))]()...)
		}
		command = append(command, pick("*", pick(ids...)))
		command = append(command, []string{"f", "v", "maxlen", "5"}[:[]int{2, 2, 2, 4, 0, 1, 3}[rng.IntN(7)]]...)
		var args [][]byte
		var values []any
		for _, arg := range command {
			args, values = append(args, []byte(arg)), append(values, arg)
		}

		pipe := client.Pipeline()
		pipe.Del(t.Context(), "s")
		reply := pipe.Do(t.Context(), values...)
		_, _ = pipe.Exec(t.Context())
		refused := reply.Err() != nil && strings.HasPrefix(reply.Err().Error(), "ERR")
		var d rules.Decision
		if set.Decide(&d, args, len(args), 0, server); refused != (d.Action == rules.Malformed) {
			t.Errorf("%q is %s, but Redis says %v", command, d.Action, reply.Err())
		}
		if !refused {
			accepted++
		}
	}
	if accepted < 500 {
		t.Errorf("only %d commands were well-formed", accepted)
	}
}
