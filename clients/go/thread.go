package threadd

import (
	"context"
	"iter"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	v1 "threadd/v1"
)

// Thread is a handle that caches nothing. It puts its id into each request, and sends the lease
// that it holds with every goroutine's writes, so give each competing run its own handle.
type Thread struct {
	Scope
	ID string
	// Created is true if the call that gave this handle made the thread.
	Created bool

	lease atomic.Pointer[Lease]
}

// Text returns a turn of plain text.
func Text(role, text string) *v1.Turn {
	return &v1.Turn{Role: role, Parts: []*v1.Part{{Kind: &v1.Part_Text{Text: text}}}}
}

// Native returns a turn of a provider's own bytes, which come back exactly. From a format that
// the daemon knows, such as "openai-chat" or "anthropic", it derives the role and the parts.
func Native(format string, data []byte) *v1.Turn {
	return &v1.Turn{Native: &v1.Native{Format: format, Data: data}}
}

// TextOf returns a turn's prose and its tools' answers, each part on a new line.
func TextOf(turn *v1.Turn) string {
	var texts []string
	for _, part := range turn.GetParts() {
		if text := part.GetText() + part.GetToolResult().GetText(); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

// Info returns the thread's fields.
func (t *Thread) Info(ctx context.Context) (*v1.Thread, error) {
	reply, err := t.client.StoreService.Get(ctx, &v1.GetRequest{ThreadId: t.ID})
	return reply.GetThread(), err
}

// Update changes what the request names, and returns the thread's fields.
func (t *Thread) Update(ctx context.Context, request *v1.UpdateRequest) (*v1.Thread, error) {
	reply, err := t.client.StoreService.Update(ctx, with(request, "thread_id", t.ID))
	return reply.GetThread(), err
}

// Delete removes the thread, and reports whether it existed.
func (t *Thread) Delete(ctx context.Context, request *v1.DeleteRequest) (bool, error) {
	if request.GetForce() { // release first, so that a lost lease cannot fail the call
		t.releaseLease()
	}
	reply, err := written[v1.DeleteResponse](ctx, t, v1.StoreService_Delete_FullMethodName, request)
	if err == nil {
		t.releaseLease()
	}
	return reply.GetExisted(), err
}

// Append adds turns, all together.
func (t *Thread) Append(ctx context.Context, turns ...*v1.Turn) (*v1.AppendResponse, error) {
	return t.AppendWith(ctx, &v1.AppendRequest{Turns: turns})
}

// AppendWith is Append with options, such as an expected head.
func (t *Thread) AppendWith(ctx context.Context, request *v1.AppendRequest) (*v1.AppendResponse, error) {
	return written[v1.AppendResponse](ctx, t, v1.ThreadService_Append_FullMethodName, request)
}

// Truncate takes turns off the end.
func (t *Thread) Truncate(ctx context.Context, request *v1.TruncateRequest) (*v1.TruncateResponse, error) {
	return written[v1.TruncateResponse](ctx, t, v1.ThreadService_Truncate_FullMethodName, request)
}

// Turns iterates over turns from one moment in the history.
func (t *Thread) Turns(ctx context.Context, request *v1.ReadRequest) iter.Seq2[*v1.Turn, error] {
	return items(t.pages(ctx, request), (*v1.ReadResponse).GetTurns)
}

// Read returns those turns all at once, with the head and the cursor of that moment.
func (t *Thread) Read(ctx context.Context, request *v1.ReadRequest) (*v1.ReadResponse, error) {
	whole := new(v1.ReadResponse)
	for page, err := range t.pages(ctx, request) {
		if err != nil {
			return nil, err
		}
		page.Turns = append(whole.Turns, page.Turns...)
		whole = page
	}
	return whole, nil
}

func (t *Thread) pages(ctx context.Context, request *v1.ReadRequest) iter.Seq2[*v1.ReadResponse, error] {
	return Pages(ctx, t.client.ThreadService.Read, with(request, "thread_id", t.ID))
}

// Context returns the history as the fields of a valid request to a model.
func (t *Thread) Context(ctx context.Context, request *v1.ContextRequest) (*v1.ContextResponse, error) {
	return t.client.ThreadService.Context(ctx, with(request, "thread_id", t.ID))
}

// Fork makes a thread that shares this one's first turns, by default all.
func (t *Thread) Fork(ctx context.Context, request *v1.CreateForkRequest) (*Thread, error) {
	reply, err := t.client.ForkService.CreateFork(ctx, with(request, "source_id", t.ID))
	return t.client.handle(reply.GetThread(), true, err)
}

func (t *Thread) releaseLease() {
	if lease := t.lease.Load(); lease != nil {
		lease.Release() // if this fails, the lease lapses
	}
}

func written[Reply any](ctx context.Context, t *Thread, method string, request proto.Message) (*Reply, error) {
	reply := new(Reply)
	if err := t.write(ctx, t.client.connection.policy, method, request, reply); err != nil {
		return nil, err
	}
	return reply, nil
}

func (t *Thread) write(ctx context.Context, p retryPolicy, method string, request proto.Message, reply any) error {
	if lease := t.lease.Load(); lease != nil {
		return lease.send(ctx, p, method, request, reply)
	}
	return t.client.connection.invoke(ctx, p, method, with(request, "thread_id", t.ID), reply)
}
