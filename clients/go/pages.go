package threadd

import (
	"context"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	v1 "threadd/v1"
)

// Pages are the replies to one request. They resume after the last that arrived, if they can.
type pages struct {
	stream
	// unrepeatable is set once a reply arrives with no resume token or cursor.
	unrepeatable bool
	end          error
}

func (p *pages) SendMsg(request any) error {
	p.requests = []any{copyOf(identified(request).(proto.Message))}
	return nil
}

func (p *pages) RecvMsg(page any) error {
	if p.end != nil {
		return p.end
	}
	wait := p.policy
	if _, watching := p.requests[0].(cursored); watching && p.attempts > 0 {
		wait = retryPolicy{Forever, Forever}
	} else if waiter, ok := p.requests[0].(*v1.WaitForLeaseRequest); ok && waiter.ResumeToken != "" {
		wait.timeout = Forever // the daemon is silent until the waiter's turn comes
	} else if p.unrepeatable {
		wait.retryFor = 0
	}
	var broken error
	err := p.retry(p.ctx, wait, func(ctx context.Context, to endpoint) error {
		if broken != nil && p.unrepeatable {
			return broken
		}
		broken = p.step(ctx, to, func() error { return p.live.RecvMsg(page) })
		if broken == io.EOF {
			p.end = io.EOF
			return nil
		}
		return broken
	})
	if err != nil {
		p.end = err
	}
	if p.end != nil {
		return p.end
	}
	if !p.advance(page) {
		p.end = io.EOF
		p.hangUp()
	}
	return nil
}

type (
	cursored  interface{ GetCursor() string }
	resumable interface{ GetResumeToken() string }
)

// advance makes the request ask for what follows a page, and reports whether anything does.
func (p *pages) advance(page any) bool {
	switch request := p.requests[0].(proto.Message); request.(type) {
	case resumable:
		token := page.(resumable).GetResumeToken()
		p.requests[0] = with(request, "resume_token", token)
		if list, ok := p.requests[0].(*v1.ListRequest); ok && list.Limit > 0 {
			list.Limit -= uint64(len(page.(*v1.ListResponse).Threads))
			return token != "" && list.Limit > 0
		}
		return token != ""
	case cursored:
		p.requests[0] = with(request, "cursor", page.(cursored).GetCursor())
		if watched, ok := page.(*v1.WatchResponse); ok && len(watched.Events) > 0 {
			return watched.Events[len(watched.Events)-1].GetDeleted() == nil
		}
	default:
		p.unrepeatable = true
	}
	return true
}

// Pages iterates over the replies of a streaming call, such as db.StoreService.Usage.
// Each loop makes the call anew, and leaving the loop ends it. An error comes last.
func Pages[Request, Page any](
	ctx context.Context,
	call func(context.Context, *Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Page], error),
	request *Request,
) iter.Seq2[*Page, error] {
	return func(yield func(*Page, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		replies, err := call(ctx, request)
		for err == nil {
			var page *Page
			if page, err = replies.Recv(); err == nil && !yield(page, nil) {
				return
			}
		}
		if err != io.EOF {
			yield(nil, err)
		}
	}
}

// unaryPages is Pages for a call with one reply, which is repeated for each page.
func unaryPages[Request proto.Message, Page resumable](
	ctx context.Context, call func(context.Context, Request, ...grpc.CallOption) (Page, error), request Request,
) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for next := request; ; {
			page, err := call(ctx, next)
			if err != nil {
				var none Page
				yield(none, err)
				return
			}
			if !yield(page, nil) || page.GetResumeToken() == "" {
				return
			}
			next = with(request, "resume_token", page.GetResumeToken())
		}
	}
}

// items iterates over what the pages hold.
func items[Page, Item any](all iter.Seq2[*Page, error], of func(*Page) []*Item) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		for page, err := range all {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range of(page) {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}
