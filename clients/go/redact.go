package threadd

import (
	"context"

	v1 "threadd/v1"
)

// Redact replaces texts with a marker in the threads that pass a filter, by default all. It returns
// what it found in each owner. If it fails with [ErrUnavailable], call it again.
func (c *Client) Redact(ctx context.Context, request *v1.RedactRequest) ([]*v1.Redaction, error) {
	var found []*v1.Redaction
	for page, err := range Pages(ctx, c.StoreService.Redact, request) {
		if err != nil {
			return nil, err
		}
		found = append(found, page.Redactions...)
	}
	return found, nil
}

// Redact is [Client.Redact] for texts in this thread, or for one of its turns. It needs no lease.
func (t *Thread) Redact(ctx context.Context, request *v1.RedactRequest) ([]*v1.Redaction, error) {
	if t.ID == "" {
		return nil, invalid("the thread's id is empty, which would redact every thread")
	}
	return t.client.Redact(ctx, with(request, "thread_id", t.ID))
}
