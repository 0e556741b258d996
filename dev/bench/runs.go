package main

import (
	"iter"
	"math"
	"slices"
)

// turns yields each of n indexes once for each run. The runs are interleaved and
// rotated, so that drift in the machine falls on all alike.
func turns(runs, n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range runs * n {
			if !yield((i/n + i) % n) {
				return
			}
		}
	}
}

// medianOf returns the median of one figure of some runs, or NaN if there are none.
func medianOf[T any](runs []T, figure func(T) float64) float64 {
	if len(runs) == 0 {
		return math.NaN()
	}
	var values []float64
	for _, run := range runs {
		values = append(values, figure(run))
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}
