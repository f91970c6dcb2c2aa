package agent

import "context"

// A part is a feature that runs beside the uplink, the host and the peers. It
// is built once those exist, before any of them runs, and returns its loop, which
// may be nil. config.Log is set. A loop that fails stops the agent.
type part func(config Config, f *fabric) (run func(context.Context) error, err error)

var extraParts = []part{csiPart, startManagement, startRDMA, startInspection, startMetrics}
