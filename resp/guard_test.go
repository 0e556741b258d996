package resp

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var formNames = [...]string{"whole", "inline", "head", "rest", "empty", "invalid"}

// frame feeds input to a guard, step bytes at a time, and describes the requests
// but for their rests. It checks that no byte is lost and that few are held.
func frame(t *testing.T, input []byte, step int) (found []string) {
	t.Helper()
	var g Guard
	for start, end := 0, 0; end < len(input); {
		end = min(len(input), end+step)
		for r := g.Next(input[start:end]); r != nil; r = g.Next(input[start:end]) {
			if len(r.Raw) == 0 || !bytes.HasPrefix(input[start:end], r.Raw) {
				t.Fatalf("at %d: Raw is %.40q", start, r.Raw)
			}
			start += len(r.Raw)
			if r.Form == Rest {
				continue
			}
			description := fmt.Sprintf("%s %q", formNames[r.Form], r.Args)
			if r.Argc != len(r.Args) {
				description += fmt.Sprint(" of ", r.Argc)
			}
			if r.Irregular {
				description += " irregular"
			}
			found = append(found, description)
		}
		if end-start >= 2*MaxRequest {
			t.Fatalf("%d bytes are held", end-start)
		}
	}
	return found
}

func TestGuard(t *testing.T) {
	const ping = "*1\r\n$4\r\nPING\r\n"
	large := strings.Repeat("v", 3*MaxRequest)
	for input, want := range map[string]string{
		ping + ping:                        `whole ["PING"]; whole ["PING"]`,
		"*1\r\n$0\r\n\r\n":                 `whole [""]`,
		"*0\r\n*-1\r\n*-9\r\n\r\n \t\n":    strings.Repeat("empty []; ", 4) + "empty []",
		"*-9223372036854775808\r\n":        "empty []",
		"*1\r\n$4\r\nPINGxx" + ping:        `whole ["PING"] irregular; whole ["PING"]`,
		"*1\rx$4\r\nPING\r\n":              `whole ["PING"] irregular`,
		ping + "*1\r\n+PING\r\n" + ping:    `whole ["PING"]; invalid []`,
		"*9223372036854775807\r\n":         "invalid []",
		"*1\r\n$9223372036854775807\r\nab": "head [] of 1",
		"*1\r\n$9223372036854775808\r\nab": "invalid []",
		"*01\r\n":                          "invalid []",
		"*+1\r\n":                          "invalid []",
		"*-0\r\n":                          "invalid []",
		"*1\n":                             "invalid []",
		"*1\r\n$-1\r\n":                    "invalid []",

		fmt.Sprintf("*3\r\n$1\r\na\r\n$%d\r\n%s\r\n$1\r\nb\r\n", len(large), large) + ping: `head ["a"] of 3; whole ["PING"]`,
		fmt.Sprintf("*2\r\n$%d\r\n%s\r\n:1\r\n", len(large), large) + ping:                 "head [] of 2",
		"ECHO " + large + "\r\n" + ping:                                                    `head ["ECHO"] of 2147483647 irregular; whole ["PING"]`,

		"PING\nECHO a\r\n":                `inline ["PING"]; inline ["ECHO" "a"]`,
		"$4\r\n *1\r\n":                   `inline ["$4"]; inline ["*1"]`,
		`"\x41\n\xZZ\"" '\'\n' ""` + "\n": `inline ["A\nxZZ\"" "'\\n" ""]`,
		`a"b c" d\e` + "\n":               `inline ["ab c" "d\\e"]`,
		"\va\vb\rc\n":                     `inline ["a\vb" "c"]`,
		`"a"b` + "\n":                     `inline ["ab"] irregular`,
		"a\x00\n":                         `inline ["a\x00"] irregular`,
		`a "b` + "\n" + ping:              "invalid []",
	} {
		for _, step := range []int{1, 7, len(input)} {
			if got := strings.Join(frame(t, []byte(input), step), "; "); got != want {
				t.Errorf("%.60q in steps of %d:\n got %s\nwant %s", input, step, got, want)
			}
		}
	}
}

func TestGuardDoesNotAllocate(t *testing.T) {
	input := []byte("*5\r\n$4\r\nXADD\r\n$1\r\ns\r\n$1\r\n*\r\n$1\r\nf\r\n$1\r\nv\r\n")
	out, with := make([]byte, 0, 100), [][]byte{[]byte("NOMKSTREAM")}
	var g Guard
	if n := testing.AllocsPerRun(100, func() { g.Next(input).AppendSpliced(out, 2, 2, with) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestReleasedGuardHoldsLittle(t *testing.T) {
	var g Guard
	g.Next([]byte("*8000\r\n" + strings.Repeat("$1\r\nk\r\n", 8000)))
	if g.Release(); cap(g.request.Args) > 0 {
		t.Errorf("it keeps room for %d arguments", cap(g.request.Args))
	}
}

// FuzzGuard checks that the framing does not depend on where the input is cut, and
// that a spliced command reads back as meant in both forms.
func FuzzGuard(f *testing.F) {
	f.Add([]byte("*2\r\n$4\r\nECHO\r\n$1\r\na\r\n*0\r\nECHO \"\\x41\" 'b'\n*1\r\n$99999\r\nab"), uint8(1))
	f.Add([]byte("XADD s * \"\\x00\\n\\\\\" \"\\r\"\r\n*1\rx$1\r\naxx*x"), uint8(3))
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		if whole, cut := frame(t, input, len(input)), frame(t, input, int(step)+1); !slices.Equal(whole, cut) {
			t.Fatalf("whole: %q\ncut:   %q", whole, cut)
		}
		r := new(Guard).Next(input)
		if r == nil || r.Form != Whole && r.Form != Inline || r.Irregular || len(r.Raw) > MaxRequest/8 {
			return
		}
		to := 1 + int(step)%len(r.Args)
		with := [][]byte{[]byte("a \"\n")}
		want := slices.Concat(r.Args[:1], with, r.Args[to:])
		line, _ := r.AppendSplicedInline(nil, 1, to, with)
		for _, spliced := range [][]byte{r.AppendSpliced(nil, 1, to, with), line} {
			got := new(Guard).Next(spliced)
			if got == nil || len(got.Raw) != len(spliced) || got.Irregular || !slices.EqualFunc(got.Args, want, bytes.Equal) {
				t.Fatalf("%q does not read back as %q", spliced, want)
			}
		}
	})
}
