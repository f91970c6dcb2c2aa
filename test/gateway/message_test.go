package gateway_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/wefttest"
	pb "github.com/weftfabric/weft/proto/weft/v1"
)

const maxBodyBytes = 4_000_000

func receive(r *pb.ListenRequest_Receive) *pb.ListenRequest {
	return &pb.ListenRequest{Step: &pb.ListenRequest_Receive_{Receive: r}}
}

func answer(a *pb.ListenRequest_Answer) *pb.ListenRequest {
	return &pb.ListenRequest{Step: &pb.ListenRequest_Answer_{Answer: a}}
}

func TestSendAndCallReachALibraryEndpoint(t *testing.T) {
	everywhere(t, func(w *world) {
		endpoint, err := w.library.Listen(w.ctx, wefttest.UniqueName(), &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
			1: func(_ context.Context, r *weft.Request) { _ = r.Reply(&r.Message) },
			2: func(_ context.Context, r *weft.Request) { _ = r.Fail(errors.New("not today")) },
			3: func(_ context.Context, r *weft.Request) {
				_ = r.Reply(&weft.Message{Body: make([]byte, maxBodyBytes+1)})
			},
		}})
		w.ok(err)
		target := to(endpoint.Name())
		for _, size := range []int{0, 96, maxBodyBytes} {
			m := &pb.Message{Event: 5, Type: 1, Words: []uint32{7}, Body: noise(size), WordElement: pb.Element_ELEMENT_INT32, BodyElement: pb.Element_ELEMENT_FLOAT64}
			called, err := w.api.Call(w.ctx, &pb.CallRequest{Target: target, Message: m})
			w.ok(err)
			equal(w, "the echo being right", proto.Equal(called.GetReply(), m), true)

			m.Type = 256
			sent := background(func() error { return errOf(w.api.Send(w.ctx, &pb.SendRequest{Target: target, Message: m, Sync: true})) })
			got, err := endpoint.Recv(w.ctx, weft.Match{Event: 5})
			w.ok(errors.Join(err, sent()))
			equal(w, "the body", string(got.Body), string(m.GetBody()))
			equal(w, "the elements", [2]weft.Element{got.WordElement, got.BodyElement}, [2]weft.Element{weft.ElementInt32, weft.ElementFloat64})
			equal(w, "the sender", *got.From, weft.Peer{Node: "n1", Epoch: got.From.Epoch, UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Namespace: "default"})
		}
		call := func(typ uint32) error {
			return errOf(w.api.Call(w.ctx, &pb.CallRequest{Target: target, Message: &pb.Message{Type: typ}}))
		}
		w.fails(call(2), codes.Aborted, "REFUSED")
		w.fails(call(3), codes.InvalidArgument, "TOO_LARGE")
		w.fails(call(4), codes.Unimplemented, "NO_HANDLER")

		w.ok(endpoint.Close())
		_, name, _ := strings.Cut(target.GetName(), "/")
		w.ok(errOf(w.library.Listen(w.ctx, name, nil)))
		for range 2 {
			w.fails(call(1), codes.FailedPrecondition, "PEER_GONE")
		}
		w.ok(errOf(w.api.Release(w.ctx, &pb.ReleaseRequest{Target: &pb.ReleaseRequest_Endpoint{Endpoint: target}})))
		w.fails(call(1), codes.Unimplemented, "NO_HANDLER")
	})
}

func TestReceivesMatch(t *testing.T) {
	everywhere(t, func(w *world) {
		stream, channel := w.listening()
		for _, m := range []weft.Message{{Event: 1, Type: 1}, {Event: 1, Type: 2}, {Event: 2, Type: 4}} {
			w.ok(channel.Send(w.ctx, &m))
		}
		for _, match := range []*pb.ListenRequest_Receive{{Event: 2, Type: 4}, {Event: 1, Type: 2}, {Event: 1, Type: 1, Timeout: durationpb.New(0)}} {
			got, err := ask(stream, receive(match))
			w.ok(err)
			equal(w, "the type", got.GetDelivery().GetMessage().GetType(), match.GetType())
			equal(w, "the sender's node", got.GetDelivery().GetSender().GetNode(), w.library.Node())
		}
		got, err := ask(stream, receive(&pb.ListenRequest_Receive{Event: 1, Timeout: durationpb.New(time.Millisecond)}))
		w.ok(err)
		equal(w, "the reason", got.GetFailure().GetReason(), "WOULD_BLOCK")
	})
}

func TestReceivesThatTimeOutLoseNothing(t *testing.T) {
	everywhere(t, func(w *world) {
		const count = 200
		stream, channel := w.listening()
		sent := background(func() error {
			for i := range uint32(count) {
				// Every twentieth body has to be fetched, which outlasts the timeout.
				if err := channel.SendSync(w.ctx, &weft.Message{Words: []uint32{i}, Body: make([]byte, (i%20/19)<<21)}); err != nil {
					return err
				}
			}
			return nil
		})
		for next, tries := uint32(0), 0; next < count; tries++ {
			got, err := ask(stream, receive(&pb.ListenRequest_Receive{Timeout: durationpb.New(time.Duration(tries%50) * 2 * time.Microsecond)}))
			w.ok(err)
			if got.GetFailure().GetReason() != "WOULD_BLOCK" {
				equal(w, "the failure", got.GetFailure().GetMessage(), "")
				equal(w, "the message's number", got.GetDelivery().GetMessage().GetWords()[0], next)
				next++
			}
		}
		w.ok(sent())
	})
}

func TestClosingDeliversAllThatWasTaken(t *testing.T) {
	everywhere(t, func(w *world) {
		stream, channel := w.listening()
		taken, delivered := 0, 0
		sent := background(func() error {
			for ; ; taken++ {
				if err := channel.SendSync(w.ctx, &weft.Message{}); err != nil {
					return err
				}
			}
		})
		for range 200 {
			w.ok(stream.Send(receive(&pb.ListenRequest_Receive{})))
		}
		for ; ; delivered++ {
			if delivered == 20 {
				w.ok(stream.CloseSend())
			}
			got, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				break
			}
			w.ok(err)
			equal(w, "being a delivery", got.GetDelivery() != nil, true)
		}
		err := sent()
		w.is(err, weft.ErrPeerGone)
		if last, _ := errors.AsType[*weft.Error](err); delivered != taken && (!last.Uncertain || delivered != taken+1) {
			w.Fatalf("%d messages were taken and %d delivered; the next send got: %v", taken, delivered, err)
		}
	})
}

func TestALongBodyIsRefusedOrComesWhole(t *testing.T) {
	w := onOneHost(t, 1)
	stream, channel := w.listening()
	body := noise(7 << 20)
	w.ok(stream.Send(receive(&pb.ListenRequest_Receive{})))
	w.is(channel.Send(w.ctx, &weft.Message{Body: body}), weft.ErrTooLarge)

	buffer, err := channel.Alloc(len(body))
	w.ok(err)
	copy(buffer.Bytes(), body)
	w.ok(channel.Lend(w.ctx, &weft.Message{Body: buffer.Bytes()}))
	first, err := stream.Recv()
	w.ok(err)
	got := first.GetDelivery().GetMessage().GetBody()
	for total := len(got) + int(first.GetDelivery().GetRestLength()); len(got) < total; {
		piece, err := stream.Recv()
		w.ok(err)
		got = append(got, piece.GetRest()...)
	}
	equal(w, "the body being right", bytes.Equal(got, body), true)
	w.ok(buffer.Wait(w.ctx))
}

func TestAnsweringCalls(t *testing.T) {
	everywhere(t, func(w *world) {
		stream, channel := w.listening(7)
		var reply weft.Message
		call := func() (id uint64, wait func() error) {
			wait = background(func() error { return channel.Call(w.ctx, &weft.Message{Type: 7, Body: []byte("ping")}, &reply) })
			got, err := stream.Recv()
			w.ok(err)
			equal(w, "the request", string(got.GetDelivery().GetMessage().GetBody()), "ping")
			return got.GetDelivery().GetCallId(), wait
		}
		first, waitFirst := call()
		second, waitSecond := call()
		w.ok(stream.Send(answer(&pb.ListenRequest_Answer{CallId: second, Result: &pb.ListenRequest_Answer_Reply{Reply: &pb.Message{Body: []byte("pong")}}})))
		w.ok(waitSecond())
		equal(w, "the reply", string(reply.Body), "pong")
		w.ok(stream.Send(answer(&pb.ListenRequest_Answer{CallId: first, Result: &pb.ListenRequest_Answer_Error{Error: "no"}})))
		w.is(waitFirst(), weft.ErrRefused)

		_, waitThird := call()
		w.fails(errOf(ask(stream, answer(&pb.ListenRequest_Answer{CallId: first}))), codes.FailedPrecondition, "MISUSE")
		w.is(waitThird(), weft.ErrPeerGone)
	})
}

func TestAMalformedReplyFailsBothEnds(t *testing.T) {
	w := onOneHost(t, 1)
	stream, channel := w.listening(7)
	called := background(func() error { return channel.Call(w.ctx, &weft.Message{Type: 7}, nil) })
	got, err := stream.Recv()
	w.ok(err)
	reply := &pb.ListenRequest_Answer_Reply{Reply: &pb.Message{Body: []byte{1}, BodyElement: pb.Element_ELEMENT_INT32}}
	w.fails(errOf(ask(stream, answer(&pb.ListenRequest_Answer{CallId: got.GetDelivery().GetCallId(), Result: reply}))), codes.InvalidArgument, "INVALID")
	w.is(called(), weft.ErrRefused)
}

func TestUnansweredCallsHoldSendersBack(t *testing.T) {
	w := onOneHost(t, 1)
	const window, count = 256, 300
	stream, channel := w.listening(7)
	for i := range uint32(count) {
		w.ok(channel.Send(w.ctx, &weft.Message{Type: 7, Event: i}))
	}
	var ids []uint64
	for i := range uint32(count) {
		if i >= window {
			w.ok(stream.Send(answer(&pb.ListenRequest_Answer{CallId: ids[i-window]})))
		}
		got, err := stream.Recv()
		w.ok(err)
		equal(w, "the message's number", got.GetDelivery().GetMessage().GetEvent(), i)
		ids = append(ids, got.GetDelivery().GetCallId())
	}
	w.ok(channel.Send(w.ctx, &weft.Message{Type: 7}))
	finish(w, stream) // without that last one, for which there is no room
}
