package keyspace

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestSummaryCutAnywhere(t *testing.T) {
	long := strings.Repeat("k\r\n", 400)
	reply := "*10\r\n$6\r\nlength\r\n:2\r\n$4\r\na\r\nb\r\n$-1\r\n$5\r\nempty\r\n$0\r\n\r\n$5\r\nentry\r\n" +
		"*2\r\n$3\r\n1-0\r\n*4\r\n$1\r\nf\r\n$6\r\n*9\r\n-x\r\n$2\r\ngg\r\n$1200\r\n" + long + "\r\n" +
		"$4\r\nname\r\n$1200\r\n" + long + "\r\n"
	for size := 1; size <= len(reply); size++ {
		var s summary
		for part := range slices.Chunk([]byte(reply), size) {
			if _, err := s.Write(part); err != nil {
				t.Fatal(err)
			}
		}
		equal(t, "words", s.words, []string{"length", "2", "a\r\nb", "", "empty", "", "entry", "1-0", "name", long})
		equal(t, "values", s.values[7], 6/2+1200)
		equal(t, "at its end, with no error", s.scanner.Between() && s.err == nil, true)
	}
}
