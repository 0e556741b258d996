package pairing

// A queue is first in, first out. It reuses its memory, and gives up a large
// amount when it empties. The zero value is empty.
type queue[T any] struct {
	items []T
	head  int
}

func (q *queue[T]) len() int  { return len(q.items) - q.head }
func (q *queue[T]) front() *T { return &q.items[q.head] }
func (q *queue[T]) back() *T  { return &q.items[len(q.items)-1] }
func (q *queue[T]) all() []T  { return q.items[q.head:] }

func (q *queue[T]) push(item T) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		n := copy(q.items, q.all())
		clear(q.items[n:])
		q.items, q.head = q.items[:n], 0
	}
	q.items = append(q.items, item)
}

func (q *queue[T]) pop() {
	var zero T
	*q.front() = zero
	q.head++
	if q.head == len(q.items) {
		q.items, q.head = recycle(q.items), 0
	}
}

// recycle empties a slice for reuse, unless an idle client would hold too much with it.
func recycle[T any](s []T) []T {
	if cap(s) > mergeFrom {
		return nil
	}
	return s[:0]
}
