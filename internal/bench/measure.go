package bench

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Workload is an operation to be measured.
type Workload struct {
	// Run does n operations, and returns once all have taken effect.
	Run func(n int) error
	// Check, if set, follows each Run off the clock, for what is too slow to
	// check within it.
	Check func() error
}

// Mean warms the workload up, runs it for about d, and returns the nanoseconds
// that an operation took.
func (w Workload) Mean(d time.Duration) (float64, error) {
	batch, err := w.warm(d)
	if err != nil {
		return 0, err
	}
	mean, _, err := w.repeat(batch, d)
	return mean, err
}

// warm returns a number of operations that takes at least a twentieth of d.
func (w Workload) warm(d time.Duration) (batch int, err error) {
	// The first operation may wait for a connection, and says nothing of the rest.
	if _, err := w.timed(1); err != nil {
		return 0, err
	}
	for batch = 1; ; batch *= 2 {
		if took, err := w.timed(batch); err != nil || took >= d/20 {
			return batch, err
		}
	}
}

func (w Workload) repeat(batch int, d time.Duration) (mean float64, operations int, err error) {
	var total time.Duration
	for total < d {
		took, err := w.timed(batch)
		if err != nil {
			return 0, 0, err
		}
		total += took
		operations += batch
	}
	return float64(total) / float64(operations), operations, nil
}

func (w Workload) timed(n int) (time.Duration, error) {
	start := time.Now()
	err := w.Run(n)
	took := time.Since(start)
	if err == nil && w.Check != nil {
		err = w.Check()
	}
	return took, err
}

const longestOperation = time.Minute

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(longestOperation), 3) }

// record times one operation.
func (w Workload) record(h *hdrhistogram.Histogram) (time.Duration, error) {
	took, err := w.timed(1)
	if err != nil {
		return 0, err
	}
	return took, h.RecordValue(int64(min(took, longestOperation)))
}

func (r *Result) setPercentiles(h *hdrhistogram.Histogram, legs float64) {
	at := func(percent float64) float64 { return math.Round(float64(h.ValueAtPercentile(percent)) / legs) }
	r.P50, r.P99, r.P999 = at(50), at(99), at(99.9)
}

// distribution times single operations for d.
func (w Workload) distribution(d time.Duration) (*hdrhistogram.Histogram, error) {
	h := newHistogram()
	for total := time.Duration(0); total < d; {
		took, err := w.record(h)
		if err != nil {
			return nil, err
		}
		total += took
	}
	return h, nil
}

// measure takes a case's figures. allocations returns a running count.
func (s scenario) measure(w Workload, d time.Duration, allocations func() (uint64, error)) (Result, error) {
	batch, err := w.warm(d)
	if err != nil {
		return Result{}, err
	}
	before, err := allocations()
	if err != nil {
		return Result{}, err
	}
	mean, operations, err := w.repeat(batch, d)
	if err != nil {
		return Result{}, err
	}
	after, err := allocations()
	if err != nil {
		return Result{}, err
	}

	r := Result{Allocations: new(math.Round(float64(after-before)/float64(operations)/s.legs*1000) / 1000)}
	switch s.unit {
	case AllocationsPerOp:
		r.Value = *r.Allocations
	case MessagesPerSecond:
		r.Value = math.Round(float64(time.Second) / mean)
	case BytesPerSecond:
		r.Value = math.Round(float64(s.bytes) * float64(time.Second) / mean)
	case Nanoseconds:
		h, err := w.distribution(d / 2)
		if err != nil {
			return Result{}, err
		}
		r.Value = math.Round(mean / s.legs)
		r.setPercentiles(h, s.legs)
	default: // the other units belong to probes
	}
	return r, nil
}
