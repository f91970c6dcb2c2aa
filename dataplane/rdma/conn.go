package rdma

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

const (
	// The stream and one-sided operations each have their share of the send
	// queue, so that neither can keep the other out.
	streamSlots = 128
	opSlots     = 384
	sendSlots   = streamSlots + opSlots

	// signalEvery is how many of the stream's requests share one completion.
	signalEvery = 32
	// A Write takes two slots at most, and leaves one for credit and one for the end.
	writeSlots, creditSlots = 4, 2

	// completionSlots has room for all that can complete, whatever the peer does.
	completionSlots = sendSlots + receiveSlots
	pollBatch       = 64

	// farewellTime bounds how long Close waits for its last bytes to be acknowledged.
	farewellTime = 250 * time.Millisecond
)

// The top byte of a request's ID says what it is for. The rest counts the
// requests of that kind, from 1.
const (
	idReceive uint64 = iota << 56
	idStream
	idOp

	idCount = 1<<56 - 1
)

var errClosed = fault.New(fault.Closed, "the RDMA link is closed")

// conn is a link over one queue pair.
type conn struct {
	queues      endpoint
	port        Port
	number      uint32
	own         params
	private     *region
	inlineBytes int
	regions     regions

	// Connect sets these, before the link has a user.
	peer       params
	pieceBytes int // the largest message of both devices
	atomics    bool

	// release frees the rings, and takes the link off its device's list.
	release  func() error
	closing  sync.Once
	closeErr error
	watcher  sync.WaitGroup

	// mu lets events, sweeps and Close in beside the link's user. It is never
	// held over a registration.
	mu    sync.Mutex
	rings rings
	// The stream's requests: posted, and known to have completed.
	sent, acked uint64
	ops         opQueue
	batch       []verbs.SendRequest // not yet posted; empty whenever mu is free
	polled      [pollBatch]verbs.Completion
	when        link.Interest
	wake        func()
	connected   bool
	// err is why the link failed. A guess gives way to a cause that is learnt later.
	err     error
	guessed bool
	halted  bool // the queue pair is in ERR
	closed  bool // queues may no longer be used
}

func (c *conn) Kind() link.Kind { return link.RDMA }

func (c *conn) Addr() string {
	return fmt.Sprintf("%v qp %d via %v", c.peer.addr(), c.peer.QPN, c.port)
}

func (c *conn) Read(bufs [][]byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, c.err
	}
	c.progress()
	n := c.rings.take(bufs)
	if c.rings.unread() == 0 && n == 0 {
		return 0, c.err
	}
	c.giveCredit()
	return n, nil
}

func (c *conn) Write(bufs [][]byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writable() {
		c.progress()
	}
	if c.err != nil || !c.writable() {
		return 0, c.sendError()
	}
	offset := int(c.rings.written % ringBytes)
	n := c.rings.put(bufs)
	if n == 0 {
		return 0, nil
	}
	length := n
	if head := ringBytes - offset; length > head {
		c.stage(verbs.OpWrite, offset, head, 0)
		offset, length = 0, length-head
	}
	c.stage(verbs.OpWriteImmediate, offset, length, noticeData.at(c.rings.written))
	c.submit()
	return n, nil
}

// Flush has nothing to do, as Write holds nothing back.
func (c *conn) Flush() (bool, error) { return true, nil }

// sendError holds the end of the stream back until the peer's last words have
// been read, since a user that fails to write gives the link up.
func (c *conn) sendError() error {
	if errors.Is(c.err, io.EOF) && c.rings.unread() > 0 && !c.closed {
		return nil
	}
	return c.err
}

func (c *conn) hasSlots(n uint64) bool { return c.sent-c.acked+n <= streamSlots }

func (c *conn) writable() bool { return c.rings.room() > 0 && c.hasSlots(writeSlots) }

func (c *conn) giveCredit() {
	if c.err != nil || !c.connected || !c.hasSlots(creditSlots) {
		return
	}
	if n, due := c.rings.credit(); due {
		c.stage(verbs.OpWriteImmediate, 0, 0, n)
		c.submit()
	}
}

// stage adds to the batch a write from the outbound ring to the peer's inbound one.
func (c *conn) stage(op verbs.Op, offset, length int, n notice) {
	c.sent++
	r := verbs.SendRequest{
		ID: idStream | c.sent, Op: op, Local: c.private.span(offset, length), Flags: c.inline(length),
		RemoteAddress: c.peer.Addr + uint64(offset), RemoteKey: c.peer.Key, Immediate: uint32(n),
	}
	if c.sent%signalEvery == 0 || n.kind() == noticeEnd {
		r.Flags |= verbs.Signaled
	}
	c.batch = append(c.batch, r)
}

func (c *conn) inline(length int) verbs.Flags {
	if length > 0 && length <= c.inlineBytes {
		return verbs.Inline
	}
	return 0
}

// submit posts the batch. A failure shows in the user's next call.
func (c *conn) submit() {
	if len(c.batch) == 0 {
		return
	}
	if err := c.queues.post(c.batch); err != nil {
		c.fail(err)
	}
	c.batch = c.batch[:0]
}

// progress takes the completions that are ready.
func (c *conn) progress() {
	for range completionSlots/pollBatch + 1 {
		if c.closed {
			return
		}
		n, err := c.queues.poll(c.polled[:])
		for i := range n {
			c.complete(&c.polled[i])
		}
		if err != nil {
			c.fail(err)
		}
		if n < pollBatch {
			break
		}
	}
	c.giveCredit()
}

func (c *conn) complete(done *verbs.Completion) {
	switch kind, count := done.ID&^idCount, done.ID&idCount; {
	case done.Status != verbs.Success:
		c.failRequest(done)
	case kind == idStream:
		c.acked = count
	case kind == idOp:
		c.ops.retire(count, c.private.memory[ringBytes:])
	case done.Kind != verbs.ReceivedWrite:
		c.fail(corrupt("it sent a message that is no write"))
	case !c.halted:
		if err := c.rings.hear(notice(done.Immediate)); err != nil {
			c.fail(err)
		} else if c.rings.ended {
			c.fail(io.EOF)
		}
	}
}

func (c *conn) failRequest(done *verbs.Completion) {
	switch {
	case done.Status == verbs.RemoteAccessError && done.ID&^idCount == idOp:
		if c.err == nil {
			c.ops.refused = done.ID & idCount
		}
		c.fail(c.revoked("the peer refused a key"))
	case done.Status != verbs.Flushed:
		c.fail(c.broken(done.Status.String()))
	case c.err == nil:
		// The queue pair went to ERR as a responder. Some devices say why in an
		// event, which may come later, and Soft-RoCE never does.
		if c.regions.everShared.Load() {
			c.fail(c.revoked("the peer used a key that is not good"))
		} else {
			c.fail(c.broken("the device stopped the queue pair"))
		}
		c.guessed = true
	}
}

func (c *conn) broken(cause string) error {
	return fault.New(fault.Unreachable, "the RDMA link on %v failed: %s", c.port, cause)
}

func (c *conn) revoked(cause string) error {
	return fmt.Errorf("%w: %w", c.broken(cause), link.ErrRevoked)
}

// fail ends the link's use. The queue pair stops, unless it is only needed to
// acknowledge the peer's farewell.
func (c *conn) fail(cause error) {
	if c.err == nil || c.guessed {
		c.err, c.guessed = cause, false
	}
	if !errors.Is(cause, io.EOF) || c.ops.inFlight() {
		c.halt()
	}
}

func (c *conn) halt() {
	if !c.halted {
		c.halted = true
		c.queues.halt()
	}
}

func (c *conn) Notify(when link.Interest, wake func()) error {
	c.mu.Lock()
	c.when, c.wake = when, wake
	c.rest()
	return nil
}

// rest wakes a waiting user if there is cause, and otherwise sees to it that the
// next completion wakes watch. It unlocks mu.
func (c *conn) rest() {
	if c.wake != nil && !c.ready() {
		if err := c.queues.arm(); err != nil {
			c.fail(err)
		}
		c.progress() // what came before the arming raises no notice
	}
	var wake func()
	if c.ready() {
		wake, c.wake = c.wake, nil
	}
	c.mu.Unlock()
	if wake != nil {
		wake()
	}
}

func (c *conn) ready() bool {
	return c.err != nil ||
		c.when&link.Readable != 0 && (c.rings.unread() > 0 || c.ops.anyDone()) ||
		c.when&link.Writable != 0 && c.writable()
}

// attend acts for the user, which may be asleep or stalled: it takes completions,
// which refills the shared receive queue, and fails the link if cause is not nil.
func (c *conn) attend(cause error) {
	c.mu.Lock()
	c.progress()
	if cause != nil && !c.closed {
		c.fail(cause)
	}
	c.rest()
}

// watch sleeps on the completion channel until the link closes or the channel fails.
func (c *conn) watch() {
	for {
		err := c.queues.wait()
		c.attend(err)
		if err != nil {
			return
		}
	}
}

// Close returns once the queue pair is destroyed and every key is dead.
func (c *conn) Close() error {
	c.closing.Do(func() {
		c.sayFarewell()
		c.mu.Lock()
		c.guessed = false
		c.fail(errClosed)
		c.progress() // gives back the receives that the queue pair took
		c.closed = true
		c.rest()
		c.queues.interrupt()
		c.watcher.Wait()
		c.closeErr = errors.Join(c.regions.closeAll(), c.queues.close(), c.release())
	})
	return c.closeErr
}

// sayFarewell ends the stream, and gives the device a moment to deliver it:
// unlike a socket, a queue pair that is destroyed drops what it has not sent.
func (c *conn) sayFarewell() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress(); !c.connected || c.err != nil {
		return
	}
	c.stage(verbs.OpWriteImmediate, 0, 0, noticeEnd.at(c.rings.written))
	c.submit()
	c.err = errClosed
	deadline := time.Now().Add(farewellTime)
	awaited := func() bool { return c.acked < c.sent && !c.halted && !c.rings.ended }
	for pause := 20 * time.Microsecond; awaited() && time.Now().Before(deadline); pause += pause / 2 {
		c.mu.Unlock()
		time.Sleep(min(pause, time.Until(deadline)))
		c.mu.Lock()
		c.progress()
	}
}
