package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"golang.org/x/net/nettest"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

func (w *world) circuitListener(options *weft.ListenCircuitOptions) *weft.CircuitListener {
	w.Helper()
	listener, err := w.owner.ListenCircuit(w.ctx, uniqueName(), options)
	w.ok(err)
	return listener
}

func (w *world) dialAndAccept(listener net.Listener, depth int) (dialled, accepted *weft.Circuit) {
	w.Helper()
	dialled, err := w.user.DialCircuit(w.ctx, listener.Addr().String(), &weft.DialCircuitOptions{Depth: depth})
	w.ok(err)
	conn, err := listener.Accept()
	w.ok(err)
	return dialled, conn.(*weft.Circuit)
}

func TestCircuitIsANetConn(t *testing.T) {
	t.Parallel()
	everywhere(t, func(w *world) {
		listener := w.circuitListener(nil)
		for _, first := range []string{"dialled", "accepted"} {
			w.Run(first, func(t *testing.T) {
				nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
					if c1, err = w.user.DialCircuit(w.ctx, listener.Addr().String(), nil); err != nil {
						return nil, nil, nil, err
					}
					if c2, err = listener.Accept(); first == "accepted" {
						c1, c2 = c2, c1
					}
					return c1, c2, func() { c1.Close(); c2.Close() }, err
				})
			})
		}
	})
}

func TestCircuitCarriesAnyPatternOfWritesAndReads(t *testing.T) {
	everywhere(t, func(w *world) {
		listener := w.circuitListener(nil)
		rapid.Check(w.T, func(t *rapid.T) {
			dialled, accepted := w.dialAndAccept(listener, 64<<rapid.IntRange(0, 3).Draw(t, "depth"))
			defer accepted.Close()
			writes := rapid.SliceOfN(rapid.IntRange(0, 9000), 0, 12).Draw(t, "writes")
			var want, got bytes.Buffer
			wait := background(func() error {
				defer dialled.Close()
				for i, n := range writes {
					if _, err := io.MultiWriter(dialled, &want).Write(noise(i, n)); err != nil {
						return err
					}
				}
				return nil
			})
			_, err := io.CopyBuffer(struct{ io.Writer }{&got}, accepted, make([]byte, rapid.IntRange(1, 9000).Draw(t, "read")))
			if err := errors.Join(err, wait()); err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) {
				t.Fatalf("read %d bytes that are not the %d written; error %v", got.Len(), want.Len(), err)
			}
		})
	})
}

func TestCircuitClosedWhenFullDeliversEverything(t *testing.T) {
	everywhere(t, func(w *world) {
		dialled, accepted := w.dialAndAccept(w.circuitListener(nil), 64)
		data, written := noise(1, 1<<20), 0
		for n := -1; n != 0 || written == 0; written += n { // byte by byte, to fill the last cell
			w.ok(dialled.SetWriteDeadline(time.Now().Add(50 * time.Millisecond)))
			var err error
			if n, err = dialled.Write(data[written : written+1]); n == 0 && !errors.Is(err, os.ErrDeadlineExceeded) {
				w.Fatal(err)
			}
		}
		w.ok(dialled.Close())
		got, err := io.ReadAll(accepted)
		if w.ok(err); !bytes.Equal(got, data[:written]) {
			w.Errorf("read %d bytes that are not the %d written", len(got), written)
		}
		_, err = accepted.Write(data)
		w.fails(err, weft.ErrPeerGone)
		_, err = dialled.Read(data)
		w.fails(err, weft.ErrClosed)
		w.fails(err, net.ErrClosed)
	})
}

func TestCircuitClosedForWritingStillReads(t *testing.T) {
	everywhere(t, func(w *world) {
		dialled, accepted := w.dialAndAccept(w.circuitListener(nil), 0)
		_, err := io.WriteString(dialled, "question")
		w.ok(errors.Join(err, dialled.CloseWrite()))
		_, err = io.WriteString(dialled, "more")
		w.fails(err, weft.ErrClosed)
		question, err := io.ReadAll(accepted)
		w.ok(err)
		_, err = fmt.Fprintf(accepted, "answer to %s", question)
		w.ok(errors.Join(err, accepted.Close()))
		if answer, err := io.ReadAll(dialled); err != nil || string(answer) != "answer to question" {
			w.Errorf("got %q, %v", answer, err)
		}
	})
}

func TestCircuitListenerBacklog(t *testing.T) {
	everywhere(t, func(w *world) {
		listener := w.circuitListener(&weft.ListenCircuitOptions{Backlog: 1})
		dial := func() (*weft.Circuit, error) { return w.user.DialCircuit(w.ctx, listener.Addr().String(), nil) }
		first, err := dial()
		w.ok(err)
		_, err = dial()
		w.fails(err, weft.ErrLimit)
		accepted, err := listener.Accept()
		w.ok(err)
		waiting, err := dial()
		w.ok(err)

		w.ok(listener.Close())
		_, err = waiting.Read(make([]byte, 1))
		w.fails(err, weft.ErrPeerGone)
		_, err = listener.Accept()
		w.fails(err, net.ErrClosed)
		_, err = dial()
		w.fails(err, weft.ErrNotFound)
		_, err = first.Write([]byte{1})
		w.ok(err)
		_, err = accepted.Read(make([]byte, 1))
		w.ok(err)
	})
}

func TestCircuitRefusals(t *testing.T) {
	everywhere(t, func(w *world) {
		private := w.circuitListener(&weft.ListenCircuitOptions{Allow: []weft.Rule{"rw:node=elsewhere"}}).Addr().String()
		_, err := w.user.DialCircuit(w.ctx, private, nil)
		w.fails(err, weft.ErrPermission)
		open := w.circuitListener(nil).Addr().(*weft.CircuitAddr)
		_, err = w.user.Dial(w.ctx, open.String(), nil)
		w.fails(err, weft.ErrInvalid)
		_, err = w.user.DialCircuit(w.ctx, open.String(), &weft.DialCircuitOptions{Depth: 100})
		w.fails(err, weft.ErrInvalid)
		endpoint, _ := w.connected(nil, nil)
		_, err = w.user.DialCircuit(w.ctx, endpoint.Name(), nil)
		w.fails(err, weft.ErrInvalid)
		_, err = w.owner.ListenCircuit(w.ctx, open.Name, nil)
		w.fails(err, weft.ErrNameTaken)
		_, err = w.owner.ListenCircuit(w.ctx, uniqueName(), &weft.ListenCircuitOptions{Backlog: -1})
		w.fails(err, weft.ErrInvalid)
	})
}

func TestHTTPOverCircuitsKnowsItsCaller(t *testing.T) {
	everywhere(t, func(w *world) {
		listener := w.circuitListener(nil)
		server := &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			out.Header().Set("Caller", r.RemoteAddr)
			_, _ = out.Write(body)
		})}
		served := background(func() error { return server.Serve(listener) })
		client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return w.user.DialCircuit(ctx, listener.Addr().String(), nil)
		}}}
		caller := fmt.Sprintf("node=%s,uid=%d,gid=%d,namespace=default", w.user.Node(), os.Getuid(), os.Getgid())
		var requests errgroup.Group
		requests.SetLimit(4)
		for _, size := range sizes {
			requests.Go(func() error {
				body := noise(size, size)
				response, err := client.Post("http://echo/", "application/octet-stream", bytes.NewReader(body))
				if err != nil {
					return err
				}
				defer response.Body.Close()
				got, err := io.ReadAll(response.Body)
				if from := response.Header.Get("Caller"); !bytes.Equal(got, body) || from != caller {
					return fmt.Errorf("%d bytes from %q came back as %d others from %q: %v", size, caller, len(got), from, err)
				}
				return err
			})
		}
		w.ok(requests.Wait())
		client.CloseIdleConnections()
		w.ok(server.Shutdown(w.ctx))
		if err := served(); !errors.Is(err, http.ErrServerClosed) {
			w.Error(err)
		}
	})
}

func TestCircuitAllocatesNothing(t *testing.T) {
	if fabrictest.Race {
		t.Skip("the race detector allocates")
	}
	everywhere(t, func(w *world) {
		dialled, accepted := w.dialAndAccept(w.circuitListener(nil), 0)
		echoed := background(func() error { _, err := io.Copy(accepted, accepted); return err })
		for _, size := range []int{8, 100 << 10} {
			p := make([]byte, size)
			if n := testing.AllocsPerRun(100, func() {
				w.ok(dialled.SetDeadline(time.Now().Add(fabrictest.Timeout)))
				_, err := dialled.Write(p)
				w.ok(err)
				_, err = io.ReadFull(dialled, p)
				w.ok(err)
			}); n != 0 {
				w.Errorf("an echo of %d bytes allocates %v times", size, n)
			}
		}
		w.ok(errors.Join(dialled.Close(), echoed()))
	})
}
