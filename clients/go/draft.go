package threadd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "threadd/v1"
)

const (
	heartbeatsPerTimeout = 3
	// The daemon takes at most 1 MiB in one Publish.
	pieceBytes  = 256 << 10
	pieceDeltas = 1000
)

// Draft shows a reply to a thread's watchers while it is being made. Appending an assistant turn
// ends it; closing it before that abandons it.
//
// Fragments are best effort: while the daemon is down they wait, and that is no error.
type Draft struct {
	thread *Thread
	header *v1.PublishRequest

	inOrder   sync.Mutex
	deltas    []*v1.Delta
	published int
	outages   int64
	notBefore time.Time
	interval  time.Duration
	heartbeat *time.Timer
	closed    bool
}

// Draft begins a reply.
func (t *Thread) Draft(author string) *Draft {
	header := &v1.PublishRequest{DraftId: newRequestID(), Author: author}
	return &Draft{thread: t, header: header, interval: time.Second}
}

// Text publishes more prose.
func (d *Draft) Text(ctx context.Context, text string) error {
	return d.Publish(ctx, &v1.Delta{Kind: &v1.Delta_Text{Text: text}})
}

// Publish sends fragments of any kind.
func (d *Draft) Publish(ctx context.Context, deltas ...*v1.Delta) error {
	d.inOrder.Lock()
	defer d.inOrder.Unlock()
	if d.closed {
		return invalid("the draft is closed; begin another")
	}
	if outages := d.thread.client.connection.outages.Load(); outages != d.outages {
		d.published, d.outages = 0, outages // a new or restarted daemon has none of the deltas
	}
	err := d.deliver(ctx, deltas)
	if err != nil && (!errors.Is(err, ErrUnavailable) || d.thread.client.connection.life.Err() != nil) {
		return err
	}
	d.deltas = append(d.deltas, deltas...)
	if d.heartbeat == nil {
		// A heartbeat's error is dropped, since the caller's next fragment will meet it too.
		d.heartbeat = time.AfterFunc(d.interval, func() { d.Publish(context.Background()) })
	} else {
		d.heartbeat.Reset(d.interval)
	}
	return nil
}

// Close abandons the draft, unless a turn has taken its place.
func (d *Draft) Close() {
	d.inOrder.Lock()
	defer d.inOrder.Unlock()
	if !d.closed && d.heartbeat != nil {
		d.heartbeat.Stop()
		request := copyOf(d.header)
		request.Abandon = true
		d.send(context.Background(), request) // the daemon drops a silent draft anyway
	}
	d.closed = true
}

// deliver sends what waits, and then the deltas. Under a rate limit it lets them all wait.
func (d *Draft) deliver(ctx context.Context, deltas []*v1.Delta) error {
	if time.Now().Before(d.notBefore) {
		return nil
	}
	err := d.catchUp(ctx)
	if err == nil {
		err = d.extend(ctx, deltas)
	}
	if failed := (*Error)(nil); errors.As(err, &failed) {
		d.notBefore = time.Now().Add(failed.RetryAfter())
	}
	return err
}

// catchUp sends the deltas that the daemon lacks, in pieces that each fit in one call.
func (d *Draft) catchUp(ctx context.Context) error {
	for d.published < len(d.deltas) {
		piece := pieceOf(d.deltas[d.published:])
		if err := d.extend(ctx, piece); errors.Is(err, ErrInvalidInput) {
			// It was given while the daemon was down, and would block every later delta.
			d.deltas = slices.Delete(d.deltas, d.published, d.published+len(piece))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// pieceOf returns as many of the first deltas as fit in a piece, and at least one.
func pieceOf(deltas []*v1.Delta) []*v1.Delta {
	size := 0
	for index, delta := range deltas {
		if size += proto.Size(delta); index > 0 && size > pieceBytes || index == pieceDeltas {
			return deltas[:index]
		}
	}
	return deltas
}

func (d *Draft) extend(ctx context.Context, deltas []*v1.Delta) error {
	request := copyOf(d.header)
	request.Offset, request.Deltas = uint64(d.published), deltas
	reply, err := d.send(ctx, request)
	if err == nil {
		d.published += len(deltas)
		d.interval = reply.Timeout.AsDuration() / heartbeatsPerTimeout
	}
	return err
}

func (d *Draft) send(ctx context.Context, request *v1.PublishRequest) (*v1.PublishResponse, error) {
	reply := new(v1.PublishResponse)
	once := retryPolicy{timeout: d.thread.client.connection.policy.timeout}
	return reply, d.thread.write(ctx, once, v1.ThreadService_Publish_FullMethodName, request, reply)
}
