package plan

// A Histogram counts streams by their length, rounded up as by [Round].
type Histogram [3 * 18]int64

// step returns the round numbers 1, 2, 5, 10, 20 and so on.
func step(i int) int64 {
	n := [...]int64{1, 2, 5}[i%3]
	for range i / 3 {
		n *= 10
	}
	return n
}

func stepOf(n int64) (i int) {
	for i < len(Histogram{})-1 && step(i) < n {
		i++
	}
	return i
}

// Round returns the first of 1, 2, 5, 10, 20 and so on that is n or more.
func Round(n int64) int64 { return step(stepOf(n)) }

func (h *Histogram) add(length int64) { h[stepOf(length)]++ }

func (h *Histogram) absorb(other *Histogram) {
	for i, n := range other {
		h[i] += n
	}
}

// Over returns how many streams are longer than a round number.
func (h *Histogram) Over(length int64) (streams int64) {
	for _, n := range h[stepOf(length)+1:] {
		streams += n
	}
	return streams
}
