//go:build !race

package fabrictest

// Race reports whether the race detector is on.
const Race = false
