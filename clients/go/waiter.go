package threadd

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "threadd/v1"
)

const (
	// The daemon ends a wait, so that the place is gone when Lock returns. It has this long to do so.
	waitGrace   = time.Second
	endlessWait = 365 * 24 * time.Hour
)

// waitInLine returns the lease once it is this caller's turn, or nil if the wait or the context
// ends first.
func (c *Client) waitInLine(ctx context.Context, lock *v1.LockRequest, wait time.Duration) (*v1.Lease, error) {
	// The line is left by cancelling, because a call that passes a deadline counts as an outage.
	waiting, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()
	defer context.AfterFunc(ctx, leave)()
	defer context.AfterFunc(c.closing, leave)()
	giveUp := time.Now().Add(wait)
	if wait < endlessWait {
		defer time.AfterFunc(wait+waitGrace, leave).Stop()
	}

	request := &v1.WaitForLeaseRequest{ThreadId: lock.ThreadId, Holder: lock.Holder, Ttl: lock.Ttl}
	for {
		if wait < endlessWait {
			request.Timeout = durationpb.New(max(time.Until(giveUp), 0))
		}
		for page, err := range Pages(waiting, c.ThreadService.WaitForLease, request) {
			switch {
			case c.closing.Err() != nil:
				return nil, closed()
			case errors.Is(err, ErrLocked), err != nil && waiting.Err() != nil:
				return nil, nil
			case err != nil:
				return nil, err
			case page.Lease == nil:
				request.ResumeToken = page.ResumeToken
			default:
				// A lease that lapsed before it was confirmed is waited for again, from the same place.
				lease, err := c.confirm(ctx, lock.ThreadId, page.Lease)
				if !errors.Is(err, ErrLeaseLost) || ctx.Err() != nil {
					return lease, err
				}
			}
		}
	}
}

// confirm renews a lease that was handed over, which otherwise lapses in case the waiter has died.
func (c *Client) confirm(ctx context.Context, threadID string, lease *v1.Lease) (*v1.Lease, error) {
	reply, err := c.ThreadService.Renew(ctx, &v1.RenewRequest{ThreadId: threadID, LeaseToken: lease.Token})
	if err != nil && ctx.Err() != nil {
		// The renewal may have arrived, and would hold up the line for a whole TTL.
		go c.unlock(ctx, &v1.UnlockRequest{ThreadId: threadID, LeaseToken: lease.Token})
	}
	return reply.GetLease(), err
}
