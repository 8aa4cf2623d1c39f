package threadd

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// A stream is one streaming call, over as many attempts as it takes.
type stream struct {
	*connection
	ctx      context.Context
	desc     *grpc.StreamDesc
	method   string
	options  []grpc.CallOption
	requests []any

	to       endpoint
	live     grpc.ClientStream
	hangUp   context.CancelFunc
	attempts int
}

// step runs one operation on the live attempt, and first begins one if there is none. The attempt
// uses the stream's context, so it outlives ctx unless ctx ends during this step.
func (s *stream) step(ctx context.Context, to endpoint, operation func() error) (err error) {
	var life context.Context
	if s.live == nil {
		life, s.hangUp = context.WithCancel(s.outgoing(s.ctx))
		s.to = to
		s.attempts++
	}
	stop := context.AfterFunc(ctx, s.hangUp)
	defer func() {
		if !stop() && err == nil {
			err = ctx.Err()
		}
		if err != nil {
			s.hangUp()
			s.live = nil
			if err != io.EOF {
				err = s.explain(ctx, err, s.to)
			}
		}
	}()
	if s.live == nil {
		if s.live, err = to.channel.NewStream(life, s.desc, s.method, s.options...); err != nil {
			return err
		}
		for _, request := range s.requests {
			// io.EOF means that the call has ended, and the next receive will say why.
			if err := s.live.SendMsg(request); err != nil && err != io.EOF {
				return err
			}
		}
	}
	return operation()
}

func (s *stream) Context() context.Context { return s.ctx }
func (s *stream) CloseSend() error         { return nil }

// The daemon sends nothing in headers or trailers but its errors.
func (s *stream) Header() (metadata.MD, error) { return nil, nil }
func (s *stream) Trailer() metadata.MD         { return nil }

// An upload keeps what it has sent, to send it again after a broken connection.
type upload struct{ stream }

func (u *upload) SendMsg(request any) error {
	request = proto.Clone(request.(proto.Message))
	if u.requests == nil {
		request = identified(request)
	}
	err := u.run(func() error {
		if err := u.live.SendMsg(request); err != io.EOF {
			return err
		}
		return u.live.RecvMsg(new(emptypb.Empty)) // the daemon ended the call early, and says why
	})
	u.requests = append(u.requests, request)
	return withRequestID(err, u.requests[0])
}

func (u *upload) RecvMsg(reply any) error {
	if u.requests == nil {
		return invalid("an upload needs at least one message")
	}
	err := u.run(func() error {
		u.live.CloseSend()
		return u.live.RecvMsg(reply)
	})
	u.hangUp()
	return withRequestID(err, u.requests[0])
}

func (u *upload) run(operation func() error) error {
	return u.retry(u.ctx, u.policy, func(ctx context.Context, to endpoint) error {
		return u.step(ctx, to, operation)
	})
}
