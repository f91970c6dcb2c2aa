package controller

import (
	"context"
	"time"
)

// Overload has the next controller to run with the configuration feel overloaded
// until ctx ends.
func (c *Config) Overload(ctx context.Context) {
	s := &strain{}
	c.strain = s
	go func() {
		for ; ctx.Err() == nil; time.Sleep(strainSampleEvery) {
			s.waited(2 * strainDelay)
		}
	}()
}

// LimitConnections lowers the bound on connections to the API.
func (c *Config) LimitConnections(n int) { c.maxConnections = n }
