package mux

// A fifo is a queue that allocates only to grow. Its users bound it.
type fifo[T any] struct {
	items []T // the length is 0 or a power of two
	head  int
	count int
}

func (q *fifo[T]) len() int { return q.count }

// at returns the i'th oldest item, which stays in place until the next push.
func (q *fifo[T]) at(i int) *T { return &q.items[(q.head+i)&(len(q.items)-1)] }

func (q *fifo[T]) push(item T) {
	if q.count == len(q.items) {
		grown := make([]T, max(2*q.count, 8))
		n := copy(grown, q.items[q.head:])
		copy(grown[n:], q.items[:q.head])
		q.items, q.head = grown, 0
	}
	*q.at(q.count) = item
	q.count++
}

func (q *fifo[T]) pop() {
	var zero T
	*q.at(0) = zero
	q.head = (q.head + 1) & (len(q.items) - 1)
	q.count--
}
