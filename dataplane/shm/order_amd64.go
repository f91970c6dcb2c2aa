//go:build !purego

package shm

import "sync/atomic"

// StoreRelease stores v after all earlier stores. Unlike atomic.Store it does
// not wait for them to drain, so a later load may pass it.
//
//go:noescape
func StoreRelease(word *atomic.Uint64, v uint64)

// Fence completes all earlier loads and stores before any later one.
func Fence()

// Pause tells the CPU that it is in a spin loop.
func Pause()
