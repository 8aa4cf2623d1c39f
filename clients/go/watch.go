package threadd

import (
	"context"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	v1 "threadd/v1"
)

// Watch gives events in order, each once. It waits for a daemon that is down, and resumes.
// One goroutine reads it; any may close it.
type Watch struct {
	pages  *pages
	empty  eventPage
	cancel context.CancelCauseFunc

	waiting           []*v1.Event
	latest, delivered string
	attempts          int
	// For each draft in progress, the event that ends it should the connection break.
	drafts map[string]*v1.Event
}

type eventPage interface {
	proto.Message
	cursored
	GetEvents() []*v1.Event
}

// Watch follows every change in the namespace after the request's cursor, or from now.
func (c *Client) Watch(ctx context.Context, request *v1.WatchAllRequest) (*Watch, error) {
	return c.watch(ctx, v1.StoreService_WatchAll_FullMethodName, request, new(v1.WatchAllResponse))
}

// Watch follows the thread's changes after the request's cursor, or from now, and its drafts.
func (t *Thread) Watch(ctx context.Context, request *v1.WatchRequest) (*Watch, error) {
	request = with(request, "thread_id", t.ID)
	return t.client.watch(ctx, v1.ThreadService_Watch_FullMethodName, request, new(v1.WatchResponse))
}

func (c *Client) watch(ctx context.Context, method string, request cursored, empty eventPage) (*Watch, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	call := stream{connection: c.connection, ctx: ctx, desc: &grpc.StreamDesc{ServerStreams: true}, method: method}
	w := &Watch{
		pages: &pages{stream: call}, empty: empty, cancel: cancel,
		delivered: request.GetCursor(), drafts: map[string]*v1.Event{},
	}
	w.pages.SendMsg(request)
	// Fetch the first page now, to fix the starting point and report a bad request at once.
	if err := w.fetch(); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Events iterates until the watch or its client is closed, or its thread is deleted. An error,
// such as that of the watch's context, comes last. A second loop goes on where the first left.
func (w *Watch) Events() iter.Seq2[*v1.Event, error] {
	return func(yield func(*v1.Event, error) bool) {
		for !w.closed() {
			if len(w.waiting) == 0 {
				if err := w.fetch(); err != nil {
					if err != io.EOF && !w.closed() {
						yield(nil, err)
					}
					return
				}
				continue
			}
			event := w.waiting[0]
			if w.waiting = w.waiting[1:]; len(w.waiting) == 0 {
				w.delivered = w.latest
			} else if event.Cursor != "" {
				w.delivered = event.Cursor
			}
			if !yield(event, nil) {
				return
			}
		}
	}
}

// Cursor is where another watch would start, to give what this one has not yet yielded.
func (w *Watch) Cursor() string { return w.delivered }

// Close ends the watch.
func (w *Watch) Close() { w.cancel(io.EOF) }

func (w *Watch) closed() bool {
	return context.Cause(w.pages.ctx) == io.EOF || w.pages.life.Err() != nil
}

func (w *Watch) fetch() error {
	page := copyOf(w.empty)
	if err := w.pages.RecvMsg(page); err != nil {
		// blame the context, since a watch's daemon may be silent for any time
		if w.pages.ctx.Err() != nil {
			return cancelled(w.pages.ctx)
		}
		return err
	}
	if w.attempts != w.pages.attempts {
		// The watch reconnected and may have missed the end of a draft, so end them all. The daemon
		// resends any live draft from its start.
		w.attempts = w.pages.attempts
		for _, ending := range w.drafts {
			w.waiting = append(w.waiting, ending)
		}
		clear(w.drafts)
	}
	for _, event := range page.GetEvents() {
		if grew := event.GetDraftGrew(); grew != nil {
			ended := &v1.DraftEnded{DraftId: grew.DraftId, Cause: "interrupted"}
			w.drafts[grew.DraftId] = copyOf(event)
			w.drafts[grew.DraftId].Kind = &v1.Event_DraftEnded{DraftEnded: ended}
		} else if ended := event.GetDraftEnded(); ended != nil {
			delete(w.drafts, ended.DraftId)
		}
	}
	w.waiting, w.latest = append(w.waiting, page.GetEvents()...), page.GetCursor()
	if len(w.waiting) == 0 {
		w.delivered = w.latest
	}
	return nil
}
