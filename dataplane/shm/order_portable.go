//go:build !amd64 || purego

package shm

import "sync/atomic"

// StoreRelease stores v after all earlier stores.
func StoreRelease(word *atomic.Uint64, v uint64) { word.Store(v) }

// Fence completes all earlier loads and stores before any later one: they stay
// ahead of a releasing store, which stays ahead of an acquiring load.
func Fence() {
	var word atomic.Uint32
	word.Store(1)
	word.Load()
}

// Pause tells the CPU that it is in a spin loop, where there is a way to.
func Pause() {}
