package display

import "slices"

// Rank adds item to a list of the greatest items so far, if it takes one of so many places.
func Rank[T any](list []T, places int, item T, compare func(a, b T) int) []T {
	place := len(list)
	for place > 0 && compare(item, list[place-1]) > 0 {
		place--
	}
	if place == places {
		return list
	}
	return slices.Insert(list[:min(len(list), places-1)], place, item)
}
