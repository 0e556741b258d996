package sweep

import (
	"slices"
	"testing"
)

func TestOutlineCutAnywhere(t *testing.T) {
	const reply = "*8\r\n$6\r\nlength\r\n:2\r\n$4\r\na\r\nb\r\n$-1\r\n$5\r\nempty\r\n$0\r\n\r\n" +
		"$5\r\nentry\r\n*2\r\n$3\r\n1-0\r\n*4\r\n$1\r\nf\r\n$6\r\n*9\r\n-x\r\n$2\r\ngg\r\n$21\r\nlonger than any int64\r\n"
	for size := 1; size <= len(reply); size++ {
		var o outline
		for part := range slices.Chunk([]byte(reply), size) {
			if _, err := o.Write(part); err != nil {
				t.Fatal(err)
			}
		}
		equal(t, "words", o.words, []string{"length", "2", "a\r\nb", "", "empty", "", "entry", "1-0"})
		equal(t, "values", o.values, 6/2+21)
		equal(t, "open aggregates", len(o.open), 0)
		equal(t, "error", o.err, nil)
	}
}
