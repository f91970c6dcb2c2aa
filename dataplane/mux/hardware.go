package mux

import (
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// An importer's operations go in one of two ways: as frames, or in hardware.
// Those in progress are all frames or all of one verb, so neither way overtakes
// the other, and a get that goes again cannot see a later put.
//
// What a lost link cuts off goes again as frames. They reach the target on a
// later link, which it takes only after it has closed the last, so nothing of
// the first attempt lands after them.
//
// Inline operations are always frames. Their data lies in no buffer, and a flag
// that is put so is written exactly once, after the data that it announces.

// direct is the part of an importer that works in hardware.
type direct struct {
	// key is good while keyFor is the session's device.
	key    key
	keyFor *device
	// owesKey is true from a withdrawal until nothing uses the key.
	owesKey bool

	posted   int       // operations in hardware
	verb     link.Verb // of them all
	queuedAt *device   // in whose queue the importer waits
}

// translate returns op as the device would do it, for an importer that has had a
// key. The verb is 0 if it goes as
// frames, as does all that the key would refuse: the target words the refusal.
func (i *importer) translate(op *wire.Op) (link.Op, *buffer) {
	d := i.m.device
	if i.keyFor != d {
		return link.Op{}, nil
	}
	o := link.Op{Remote: link.Remote{Addr: i.key.remote.Addr + op.Offset, Key: i.key.remote.Key}}
	switch {
	case op.Kind == wire.Atomic:
		// Another's operation could meet a dead key, and so fail this one.
		if i.key.access&link.RemoteAtomic != 0 && d.link.CoherentAtomics() && d.posted.len() == i.posted && op.Atomic.Check(op.Offset, i.key.size) == nil {
			o.Verb, o.Operand, o.Compare = atomicVerb(op.Atomic), op.Atomic.Operand, op.Atomic.Expected
		}
		return o, nil
	case op.Length <= wire.MaxInlineBytes || shm.CheckRange(op.Offset, op.Length, i.key.size) != nil:
		return link.Op{}, nil
	case op.Kind == wire.GetShared:
		o.Verb = link.Read
	case op.Kind == wire.PutShared && i.key.access&link.RemoteWrite != 0:
		o.Verb = link.Write
	default:
		return link.Op{}, nil
	}
	region := i.port.Region(op.Region)
	if region == nil || shm.CheckRange(op.RegionOffset, op.Length, uint64(region.Size())) != nil {
		return link.Op{}, nil
	}
	b := d.buffer(i, op.Region, region)
	if b == nil {
		return link.Op{}, nil
	}
	o.Local, o.Offset, o.Length = b.region, int(op.RegionOffset), int(op.Length)
	return o, b
}

// atomicVerb returns 0 for an atomic that devices do not have.
func atomicVerb(a shm.Atomic) link.Verb {
	switch {
	case a.Width == 8 && a.Op == shm.Add:
		return link.FetchAdd
	case a.Width == 8 && a.Op == shm.CompareAndSwap:
		return link.CompareSwap
	default:
		return 0
	}
}

// mayStart reports whether an operation may go now with that verb, or as frames for 0.
func (i *importer) mayStart(verb link.Verb) bool {
	if verb == 0 {
		return i.posted == 0 && i.admit(opBytes)
	}
	return (i.answered == i.issued || i.posted > 0 && i.verb == verb) && i.m.device.admit(i)
}

func (i *importer) post(op link.Op, b *buffer) {
	i.posted, i.verb = i.posted+1, op.Verb
	i.m.device.add(posting{importer: i, buffer: b, length: op.Length}, op)
}

// landed completes the oldest operation in hardware.
func (i *importer) landed(old uint64) {
	f := i.flight.at(i.answered)
	if f.kind == opAtomic {
		f.result = old
	}
	i.m.stats.HardwareOps++
	i.m.stats.HardwareBytes += uint64(f.length)
	if f.kind == opGet {
		i.m.stats.HardwareBytesRead += uint64(f.length)
	}
	i.posted--
	i.answered++
	i.passRefused()
	i.bell.Heat()
}

// cutOff takes back the oldest operation in hardware, whose link has been closed.
func (i *importer) cutOff(started bool) {
	i.issued = i.answered
	i.posted--
	i.bell.Heat()
	if !started {
		return
	}
	for k := i.answered; k < i.flight.len(); k++ {
		f := i.flight.at(k)
		if f.err != nil || f.cutOff {
			continue
		}
		if f.cutOff = true; f.kind == opAtomic {
			f.err = fault.New(fault.Unreachable, "the link failed during an atomic, which is never repeated: load the word to see if it was applied").Maybe().At(i.m.config.Peer)
		}
		return
	}
}

// reissue sends the next operation that was cut off, if it may go now.
func (i *importer) reissue() bool {
	if i.sending() != nil || !i.admit(opBytes) {
		return false
	}
	if f := i.flight.at(i.issued); f.err == nil {
		i.emitOp(f)
	}
	i.issued++
	i.passRefused()
	return true
}

// takeKey ignores a key that was sent for an earlier link.
func (i *importer) takeKey(payload []byte) bool {
	k, ok := parseKey(payload)
	if ok && i.m.device != nil && k.greeted == i.m.attached.theirCount() {
		i.key, i.keyFor = k, i.m.device
	}
	return ok
}

// returnKey tells the target once its key can die without resetting the link.
func (i *importer) returnKey() bool {
	if !i.owesKey || i.posted > 0 {
		return false
	}
	i.owesKey = false
	i.m.emitBytes(frameReturned, i.id, nil)
	return true
}
