package threadd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "threadd/v1"
)

const (
	renewalsPerTTL = 3
	// An unreleased lease expires by itself, so Unlock is not worth a long wait.
	unlockRetryFor = 2 * time.Second
)

// LockOptions say how to take a lease.
type LockOptions struct {
	// Holder is the name shown to those who are refused; by default the pid and host.
	Holder string
	// TTL is how long the lease lasts without renewal; 30 seconds by default.
	TTL time.Duration
	// Wait is how long to stand in line, or [Forever]. Waiters are served in the order they came.
	Wait time.Duration
	// Preempt takes the lease from its holder.
	Preempt bool
}

// Lease is the right to change a thread's history. It is renewed until it is released or lost.
type Lease struct {
	// Token goes into requests that are not made through the thread's handle.
	Token string
	// Fence is higher than that of every earlier lease on the thread.
	Fence uint64

	thread *Thread
	life   context.Context
	end    context.CancelCauseFunc
}

// Lock takes the thread's lease, or fails with [ErrLocked]. The context does not bound the lease.
func (t *Thread) Lock(ctx context.Context, options LockOptions) (*Lease, error) {
	request := &v1.LockRequest{ThreadId: t.ID, Holder: options.Holder, Preempt: options.Preempt}
	if request.Holder == "" {
		host, _ := os.Hostname()
		request.Holder = fmt.Sprintf("pid %d on %s", os.Getpid(), host)
	}
	if options.TTL != 0 {
		request.Ttl = durationpb.New(options.TTL)
	}
	granted, err := t.client.acquire(ctx, request, options.Wait)
	if errors.Is(ctx.Err(), context.Canceled) && errors.Is(err, ErrLocked) {
		return nil, cancelled(ctx)
	}
	if failed := new(Error); errors.As(err, &failed) {
		failed.cause = errors.Join(failed.cause, ctx.Err())
		return nil, err
	}
	lease := &Lease{Token: granted.Token, Fence: granted.Fence, thread: t}
	lease.life, lease.end = context.WithCancelCause(context.WithoutCancel(ctx))
	t.lease.Store(lease)
	t.client.leases.Store(lease, nil)
	go lease.renew(granted.Ttl.AsDuration())
	return lease, nil
}

// WithLock does some work under the lease, and returns the work's error. The work's context also
// ends if the lease is lost. After an error or a panic, the lease is released as failed.
func (t *Thread) WithLock(ctx context.Context, options LockOptions, work func(context.Context) error) error {
	lease, err := t.Lock(ctx, options)
	if err != nil {
		return err
	}
	defer lease.ReleaseFailed() // this does nothing after Release
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(lease.life, func() {
		if cause := context.Cause(lease.life); errors.Is(cause, ErrLeaseLost) {
			cancel(cause)
		}
	})
	if err := work(ctx); err != nil {
		return err
	}
	return lease.Release()
}

func (c *Client) acquire(ctx context.Context, request *v1.LockRequest, wait time.Duration) (*v1.Lease, error) {
	reply, refusal := c.ThreadService.Lock(ctx, request)
	if wait > 0 && errors.Is(refusal, ErrLocked) {
		if granted, err := c.waitInLine(ctx, request, wait); granted != nil || err != nil {
			return granted, err
		}
	}
	return reply.GetLease(), refusal
}

// Context ends when the lease is released or lost. After a loss, its cause is an [ErrLeaseLost].
func (l *Lease) Context() context.Context { return l.life }

// Release gives the lease up, and says that what was accepted under it needs no further answer.
// If the daemon is out of reach, the lease lapses instead.
func (l *Lease) Release() error { return l.release(false) }

// ReleaseFailed is Release, but what was accepted and not answered waits for another worker.
func (l *Lease) ReleaseFailed() error { return l.release(true) }

func (l *Lease) release(failed bool) error {
	if _, held := l.thread.client.leases.LoadAndDelete(l); !held {
		return nil
	}
	l.thread.lease.CompareAndSwap(l, nil)
	l.end(nil)
	return l.thread.client.unlock(l.life, &v1.UnlockRequest{ThreadId: l.thread.ID, LeaseToken: l.Token, Failed: failed})
}

// unlock makes its call even if the context has ended.
func (c *Client) unlock(ctx context.Context, request *v1.UnlockRequest) error {
	brief := retryPolicy{c.connection.policy.timeout, min(c.connection.policy.retryFor, unlockRetryFor)}
	err := c.connection.invoke(context.WithoutCancel(ctx), brief,
		v1.ThreadService_Unlock_FullMethodName, request, new(v1.UnlockResponse))
	if errors.Is(err, ErrUnavailable) || errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// send makes a write under the lease.
func (l *Lease) send(ctx context.Context, p retryPolicy, method string, request proto.Message, reply any) error {
	if cause := context.Cause(l.life); errors.Is(cause, ErrLeaseLost) {
		return cause
	}
	request = with(with(request, "thread_id", l.thread.ID), "lease_token", l.Token)
	err := l.thread.client.connection.invoke(ctx, p, method, request, reply)
	if errors.Is(err, ErrLeaseLost) && ctx.Err() == nil {
		l.end(err)
	}
	return err
}

func (l *Lease) renew(ttl time.Duration) {
	interval, expiry := ttl/renewalsPerTTL, time.Now().Add(ttl)
	daemons := time.Duration(len(l.thread.client.connection.endpoints))
	for pause := interval; sleep(l.life, pause); {
		asked := time.Now()
		// Share the time left among the daemons, so that a silent one cannot use it all. Allow at least
		// one interval, even if this process was paused past the expiry.
		timeout := max(expiry.Sub(asked)/daemons, interval)
		err := l.send(l.life, retryPolicy{timeout, timeout},
			v1.ThreadService_Renew_FullMethodName, new(v1.RenewRequest), new(v1.RenewResponse))
		switch {
		case err == nil:
			pause, expiry = interval, asked.Add(ttl)
		case errors.Is(err, ErrUnavailable) && time.Now().Before(expiry):
			pause = interval / renewalsPerTTL
		default:
			l.end(failure("LEASE_LOST", nil, "the lease on %q was lost (%v); lock it again", l.thread.ID, err))
			return
		}
	}
}
