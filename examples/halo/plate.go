package main

// plate is a grid of temperatures. Its outermost columns never change.
type plate [][]float64

// newPlate returns rows first to last-1 of the plate as it starts.
func newPlate(first, last, columns int) plate {
	p := make(plate, last-first)
	for i := range p {
		p[i] = make([]float64, columns)
		for j := range p[i] {
			p[i][j] = float64(((first+i+1)*37 + j*101) % 256)
		}
	}
	return p
}

// relax sets each inner cell of row i to the mean of its neighbours in old.
func (p plate) relax(old plate, i int) {
	for j := 1; j < len(p[i])-1; j++ {
		p[i][j] = (old[i-1][j] + old[i+1][j] + old[i][j-1] + old[i][j+1]) / 4
	}
}

// solveAlone is the whole computation in one process. Rows -1 and rows are fixed.
func solveAlone(rows, columns, steps int) plate {
	now, next := newPlate(-1, rows+1, columns), newPlate(-1, rows+1, columns)
	for range steps {
		for i := 1; i <= rows; i++ {
			next.relax(now, i)
		}
		now, next = next, now
	}
	return now[1 : rows+1]
}
