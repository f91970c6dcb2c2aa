package tcp

import (
	"crypto/tls"
	"errors"

	"github.com/weftfabric/weft/dataplane/link"
)

const (
	// plaintextBytes is the most that one record carries.
	plaintextBytes = 16 << 10
	// batchBytes is about how much ciphertext one system call moves. It exceeds
	// the longest record that a header can announce.
	batchBytes = 128 << 10
	// sealedLimitBytes leaves room above a batch for one more record, and for
	// what crypto/tls sends on its own account.
	sealedLimitBytes = batchBytes + 2*plaintextBytes
)

// errNoRecord is a temporary net.Error, after which a tls.Conn can be read again.
var errNoRecord error = noRecordError{}

type noRecordError struct{}

func (noRecordError) Error() string   { return "no TLS record has arrived" }
func (noRecordError) Timeout() bool   { return true }
func (noRecordError) Temporary() bool { return true }

// recordBuffer is the ciphertext between a tls.Conn and its socket.
type recordBuffer struct {
	arrived    []byte // arrived[taken:] is not yet given to crypto/tls
	taken      int
	recordLeft int // bytes still to give of the record that take has begun

	sealed []byte // sealed[sent:] is not yet given to the socket
	sent   int
}

func newRecordBuffer() *recordBuffer {
	return &recordBuffer{arrived: make([]byte, 0, batchBytes), sealed: make([]byte, 0, sealedLimitBytes)}
}

// whole reports whether a complete record waits.
func (r *recordBuffer) whole() bool {
	rest := r.arrived[r.taken:]
	return r.recordLeft > 0 || len(rest) >= recordHeaderBytes && len(rest) >= recordHeaderBytes+recordBodyBytes(rest)
}

// take gives out complete records, one at a time, so that crypto/tls never holds
// ciphertext that the link does not know of.
func (r *recordBuffer) take(p []byte) (int, error) {
	if !r.whole() {
		return 0, errNoRecord
	}
	if r.recordLeft == 0 {
		r.recordLeft = recordHeaderBytes + recordBodyBytes(r.arrived[r.taken:])
	}
	n := copy(p, r.arrived[r.taken:r.taken+r.recordLeft])
	r.taken += n
	r.recordLeft -= n
	return n, nil
}

func (r *recordBuffer) put(p []byte) (int, error) {
	if len(r.sealed)+len(p) > sealedLimitBytes {
		return 0, errors.New("the peer asks for TLS messages and does not read them")
	}
	r.sealed = append(r.sealed, p...)
	return len(p), nil
}

// tlsLink is a link that encrypts what it passes through a socket.
type tlsLink struct {
	*socket
	conn    *tls.Conn
	records *recordBuffer
	mayHold bool // conn may hold plaintext of a record that was read in part

	gathered [plaintextBytes]byte // joins short buffers into one record
	vector   [1][]byte
}

func (l *tlsLink) Kind() link.Kind { return link.TLS }

func (l *tlsLink) Read(bufs [][]byte) (int, error) {
	if !l.records.whole() {
		// An error can wait until the plaintext before it has been read.
		if err := l.receive(); err != nil && !l.mayHold {
			return 0, err
		}
	}
	total := 0
	for _, b := range bufs {
		for len(b) > 0 {
			// crypto/tls allocates whenever it looks for a record, even in vain.
			if !l.mayHold && !l.records.whole() {
				return total, nil
			}
			n, err := l.conn.Read(b)
			l.mayHold = n == len(b)
			total, b = total+n, b[n:]
			if err != nil && !errors.Is(err, errNoRecord) {
				return total, err
			}
		}
	}
	return total, nil
}

// receive reads ciphertext after the incomplete record, if any, that is left.
func (l *tlsLink) receive() error {
	r := l.records
	if r.taken > 0 {
		r.arrived, r.taken = r.arrived[:copy(r.arrived, r.arrived[r.taken:])], 0
	}
	l.vector[0] = r.arrived[len(r.arrived):cap(r.arrived)]
	n, err := l.socket.Read(l.vector[:])
	r.arrived = r.arrived[:len(r.arrived)+n]
	return err
}

func (l *tlsLink) Write(bufs [][]byte) (int, error) {
	if done, err := l.Flush(); !done {
		return 0, err
	}
	total := 0
	var rest []byte // of the buffer last taken from bufs
	for len(l.records.sealed) < batchBytes && (len(rest) > 0 || len(bufs) > 0) {
		record := l.gathered[:0]
		if len(rest) >= plaintextBytes {
			record, rest = rest[:plaintextBytes], rest[plaintextBytes:]
		}
		for len(record) < plaintextBytes && (len(rest) > 0 || len(bufs) > 0) {
			if len(rest) == 0 {
				rest, bufs = bufs[0], bufs[1:]
			}
			n := min(len(rest), plaintextBytes-len(record))
			record, rest = append(record, rest[:n]...), rest[n:]
		}
		if _, err := l.conn.Write(record); err != nil {
			return total, err
		}
		total += len(record)
	}
	_, err := l.Flush()
	return total, err
}

func (l *tlsLink) Flush() (bool, error) {
	r := l.records
	if len(r.sealed) == 0 {
		return true, nil
	}
	l.vector[0] = r.sealed[r.sent:]
	n, err := l.socket.Write(l.vector[:])
	if r.sent += n; r.sent < len(r.sealed) {
		return false, err
	}
	r.sealed, r.sent = r.sealed[:0], 0
	return true, nil
}

func (l *tlsLink) Notify(when link.Interest, wake func()) error {
	if when&link.Readable != 0 && (l.mayHold || l.records.whole()) {
		wake()
		return nil
	}
	return l.socket.Notify(when, wake)
}
