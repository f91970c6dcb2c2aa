package gateway

import (
	"context"

	"github.com/weftfabric/weft"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func (s *service) openChannel(ctx context.Context, target *weftv1.Target) (*weft.Channel, error) {
	return s.client.Dial(ctx, target.GetName(), &weft.DialOptions{Namespace: target.GetNamespace(), Wait: target.GetWait(), Depth: channelDepth, MaxBody: maxBodyBytes})
}

func (s *service) Dial(ctx context.Context, request *weftv1.DialRequest) (*weftv1.DialResponse, error) {
	h, err := s.channels.get(ctx, request.GetTarget())
	if err != nil {
		return nil, err
	}
	return &weftv1.DialResponse{Handle: h.id, Node: h.to.Node(), Epoch: h.to.Epoch()}, nil
}

func (s *service) Send(ctx context.Context, request *weftv1.SendRequest) (*weftv1.SendResponse, error) {
	h, err := s.channels.get(ctx, request.GetTarget())
	if err != nil {
		return nil, err
	}
	send := h.to.Send
	if request.GetSync() {
		send = h.to.SendSync
	}
	if err := send(ctx, fromProto(request.GetMessage())); err != nil {
		return nil, err
	}
	return &weftv1.SendResponse{}, nil
}

func (s *service) Call(ctx context.Context, request *weftv1.CallRequest) (*weftv1.CallResponse, error) {
	h, err := s.channels.get(ctx, request.GetTarget())
	if err != nil {
		return nil, err
	}
	var reply weft.Message
	if err := h.to.Call(ctx, fromProto(request.GetMessage()), &reply); err != nil {
		return nil, err
	}
	return &weftv1.CallResponse{Reply: toProto(&reply)}, nil
}

// The values of weftv1.Element are those of weft.Element.

func fromProto(m *weftv1.Message) *weft.Message {
	return &weft.Message{
		Event: m.GetEvent(), Type: m.GetType(), Words: m.GetWords(), Body: m.GetBody(),
		WordElement: weft.Element(m.GetWordElement()), BodyElement: weft.Element(m.GetBodyElement()),
	}
}

func toProto(m *weft.Message) *weftv1.Message {
	return &weftv1.Message{
		Event: m.Event, Type: m.Type, Words: m.Words, Body: m.Body,
		WordElement: weftv1.Element(m.WordElement), BodyElement: weftv1.Element(m.BodyElement),
	}
}
