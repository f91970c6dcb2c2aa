package port

import "github.com/weftfabric/weft/dataplane/ring"

// Meter starts the count that TakeWritten reads. It must come before this side
// writes anything.
func (p *Port) Meter() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for lane, tx := range p.tx {
		if tx != nil {
			p.gauges[lane] = tx.Gauge()
		}
	}
}

// TakeWritten returns the bytes of the cells that this side has written since
// the last call. It works after Release too.
func (p *Port) TakeWritten() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readGauges()
	cells := p.gauged
	p.gauged = 0
	return cells * ring.CellBytes
}

// readGauges must come before a ring is given up. p.mu is held.
func (p *Port) readGauges() {
	for _, gauge := range p.gauges {
		if gauge != nil {
			p.gauged += gauge.Take()
		}
	}
}

// followGauge moves the lane's gauge, if it has one, to the writer's new ring.
func (t *Tx) followGauge() {
	p := t.port
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gauges[t.lane] != nil {
		p.readGauges()
		p.gauges[t.lane] = t.Gauge()
	}
}
