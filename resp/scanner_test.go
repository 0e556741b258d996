package resp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// scan feeds input to a scanner, step bytes at a time. It describes the tokens, and
// notes where each reply ends. With skip set it looks inside none of them.
func scan(t *testing.T, input []byte, step int, skip bool) (tokens string, ends []int) {
	t.Helper()
	names := [...]string{End: ")", Status: "+", Error: "-", Integer: ":", Bulk: "$", Verbatim: "=", Null: "_", Other: ",", Array: "*", Map: "%", Push: ">"}
	var s Scanner
	var token Token
	var found []string
	for start, end := 0, 0; end < len(input); {
		end = min(len(input), end+step)
		for {
			n, err := s.Next(&token, input[start:end])
			if start += n; err != nil {
				return strings.Join(append(found, "error"), " "), ends
			}
			if token.Kind == None {
				break
			}
			description := fmt.Sprintf("%s%.8s", names[token.Kind], token.Text)
			if token.Open {
				description += fmt.Sprintf("%d(", token.Len)
			}
			if found = append(found, description); s.Between() {
				ends = append(ends, start)
			}
			if skip && token.Open {
				s.Skip()
			}
		}
		if end-start > MaxText+32 {
			t.Fatalf("%d bytes are held", end-start)
		}
	}
	return strings.Join(found, " "), ends
}

func TestScanner(t *testing.T) {
	long := strings.Repeat("v", 2000)
	for input, want := range map[string]string{
		"+OK -ERR :1 $1 a $0  ":          "+OK -ERR :1 $a $",
		"$-1 *-1 _ *0 ":                  "_ _ _ *0( )",
		",1.5 #t (12 =5 txt:a !3 ERR ":   ",1.5 ,t ,12 =txt:a -ERR",
		"*2 *1 :1 %1 +k ~1 :2 +next ":    "*2( *1( :1 ) %2( +k *1( :2 ) ) ) +next",
		">2 $1 a *1 :1 +OK ":             ">2( $a *1( :1 ) ) +OK",
		"|1 +k *1 :1 :7 ":                ":7",
		"*2 |1 +k +v :1 >1 *1 :9 :2 :3 ": "*2( :1 :2 ) :3",
		"$2000 " + long + " :1 ":         "$vvvvvvvv2000( ) :1",
		"*1 -" + long + " :1 ":           "*1( -vvvvvvvv0( ) ) :1",

		strings.Repeat("*1 ", 100) + ":1 :2 ": strings.Repeat("*1( ", 9) + strings.Repeat(") ", 9) + ":2",

		"+OK \n":                  "+OK error",
		"$EOF:":                   "error",
		"%-1 ":                    "error",
		"*9223372036854775807 :1": "error",
	} {
		wire := []byte(strings.ReplaceAll(input, " ", "\r\n"))
		for _, step := range []int{1, 5, len(wire)} {
			got, ends := scan(t, wire, step, false)
			if got != want {
				t.Errorf("%.60q in steps of %d:\n got %s\nwant %s", input, step, got, want)
			}
			if _, skipped := scan(t, wire, step, true); !slices.Equal(skipped, ends) {
				t.Errorf("%.60q: replies end at %v, but at %v when skipped", input, ends, skipped)
			}
		}
	}
}

// FuzzScanner checks that the tokens do not depend on where the input is cut, and
// that skipping a reply ends where reading it does.
func FuzzScanner(f *testing.F) {
	f.Add([]byte("*3\r\n$3\r\n0-0\r\n*1\r\n*2\r\n$3\r\n1-0\r\n_\r\n*0\r\n"), uint8(0))
	f.Add([]byte("%1\r\n|1\r\n+a\r\n:1\r\n=1\r\nx\r\n>1\r\n,1\r\n~1\r\n$-1\r\n-ERR\r\n"), uint8(2))
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		whole, ends := scan(t, input, len(input), false)
		if cut, _ := scan(t, input, int(step)+1, false); cut != whole {
			t.Fatalf("whole: %s\ncut:   %s", whole, cut)
		}
		if _, skipped := scan(t, input, int(step)+1, true); !slices.Equal(skipped, ends) {
			t.Fatalf("replies end at %v, but at %v when skipped", ends, skipped)
		}
	})
}
