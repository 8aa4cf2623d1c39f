package threadd

import (
	"context"
	"iter"

	v1 "threadd/v1"
)

// Accepted is what moved from the inbox into the history.
type Accepted struct {
	Turns []*v1.Turn
	// Head is the thread's head afterwards.
	Head string
	// Unanswered says whether to reply. It is also true if a holder that failed left turns unanswered.
	Unanswered bool
}

// Enqueue is Append, but to the inbox. It needs no lease, and leaves the head alone.
func (t *Thread) Enqueue(ctx context.Context, turns ...*v1.Turn) (*v1.EnqueueResponse, error) {
	return t.EnqueueWith(ctx, &v1.EnqueueRequest{Turns: turns})
}

// EnqueueWith is Enqueue with options, such as a request id.
func (t *Thread) EnqueueWith(ctx context.Context, request *v1.EnqueueRequest) (*v1.EnqueueResponse, error) {
	return t.client.ThreadService.Enqueue(ctx, with(request, "thread_id", t.ID))
}

// Inbox iterates over the turns that wait in the inbox, oldest first. Their Seq is 0.
func (t *Thread) Inbox(ctx context.Context) iter.Seq2[*v1.Turn, error] {
	all := Pages(ctx, t.client.ThreadService.ReadInbox, &v1.ReadInboxRequest{ThreadId: t.ID})
	return items(all, (*v1.ReadInboxResponse).GetTurns)
}

// Accept moves all that waits in the inbox to the end of the history, and returns it.
func (t *Thread) Accept(ctx context.Context, request *v1.AcceptRequest) (*Accepted, error) {
	reply, err := written[v1.AcceptResponse](ctx, t, v1.ThreadService_Accept_FullMethodName, request)
	if err != nil {
		return nil, err
	}
	accepted := &Accepted{Head: reply.Head, Unanswered: reply.Unanswered}
	if reply.Range != nil {
		read, err := t.Read(ctx, &v1.ReadRequest{Range: reply.Range})
		if err != nil {
			return nil, err
		}
		accepted.Turns = read.Turns
	}
	return accepted, nil
}
