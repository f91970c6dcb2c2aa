package bench

// Unit is what a figure counts.
type Unit string

// The units of the cases.
const (
	Nanoseconds       Unit = "ns"
	MessagesPerSecond Unit = "msg/s"
	BytesPerSecond    Unit = "B/s"
	Bytes             Unit = "B"
	PercentOfCore     Unit = "%"
	AllocationsPerOp  Unit = "allocs/op"
	Count             Unit = "count"
)

// Result is one element of the list that "weft bench" prints.
type Result struct {
	Case  string  `json:"case"`
	Value float64 `json:"value"`
	Unit  Unit    `json:"unit"`
	// The percentiles of a latency include a reading of the clock. A mean does not.
	P50  float64 `json:"p50,omitempty"`
	P99  float64 `json:"p99,omitempty"`
	P999 float64 `json:"p99.9,omitempty"`
	// Allocations counts those of both applications, but not of their agents. It
	// is nil if the case does not count them.
	Allocations *float64          `json:"allocs_per_op,omitempty"`
	Details     map[Detail]Figure `json:"details,omitempty"`
}

// Figure is an amount of a unit.
type Figure struct {
	Value float64 `json:"value"`
	Unit  Unit    `json:"unit"`
}

// Detail names something that a case measures beside its value.
type Detail string

// The details of the channels cases. All but Alone are for one idle channel, in
// the applications and the agents together.
const (
	Alone         Detail = "alone"
	Dial          Detail = "dial"
	PrivateMemory Detail = "private_memory"
	SharedMemory  Detail = "shared_memory"
	Descriptors   Detail = "descriptors"
)

// The details of the segment cases.
const (
	Export    Detail = "export"
	Import    Detail = "import"
	FirstPut  Detail = "first_put"
	SteadyPut Detail = "steady_put"
	FirstGet  Detail = "first_get"
	SteadyGet Detail = "steady_get"
	// CloseImport is the importer's Close, and Close the owner's.
	CloseImport Detail = "close_import"
	Close       Detail = "close"
)

// The details of an idle agent. Memory is the sum of its PrivateMemory, its
// SharedMemory, touched or not, and the resident pages of its program.
const (
	Memory         Detail = "memory"
	ResidentMemory Detail = "resident_memory"
	ProgramMemory  Detail = "program_memory"
)

// Bulk is the speed of the transfer beside a call.
const Bulk Detail = "bulk"
