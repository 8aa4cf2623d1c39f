package threadd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	v1 "threadd/v1"
)

// Forever is a duration that sets no limit.
const Forever time.Duration = math.MaxInt64

const longestPause = 250 * time.Millisecond

// A connection makes calls with deadlines and retries, to whichever daemon answers.
type connection struct {
	endpoints []endpoint
	current   atomic.Int64
	// The number of times that a daemon was found unavailable.
	outages atomic.Int64
	headers []string
	policy  retryPolicy
	// life is cancelled when the client is closed.
	life context.Context
}

// A retryPolicy is how long a call may take in all, and for how much of that it is retried.
type retryPolicy struct{ timeout, retryFor time.Duration }

// limit applies the timeout, unless the caller's context has a deadline.
func (p retryPolicy) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, limited := ctx.Deadline(); limited || p.timeout == Forever {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, p.timeout)
}

// open finds a daemon that serves this caller.
func (c *connection) open(ctx context.Context, addresses []string, config *tls.Config) error {
	for _, address := range addresses {
		to, err := dial(address, config)
		if err != nil {
			return err
		}
		c.endpoints = append(c.endpoints, to)
	}
	var problems []string
	return c.retry(ctx, retryPolicy{timeout: Forever}, func(ctx context.Context, to endpoint) error {
		ctx, cancel := context.WithTimeout(ctx, c.policy.timeout/time.Duration(len(addresses)))
		defer cancel()
		_, err := v1.NewStoreServiceClient(to.channel).Ping(c.outgoing(ctx), nil)
		if err == nil {
			return nil
		}
		failed := c.explain(ctx, err, to)
		if failed.Reason == "OVERLOADED" { // the daemon is there, and calls will retry
			return nil
		}
		problems = append(problems, failed.Message)
		failed.Message = strings.Join(problems, "; ")
		return failed
	})
}

// An attempt is one try of a call, or of a step in a stream, on one daemon.
type attempt func(ctx context.Context, to endpoint) error

// retry repeats an attempt while the daemons are unavailable. It tries each at least once.
func (c *connection) retry(ctx context.Context, p retryPolicy, try attempt) error {
	ctx, cancel := p.limit(ctx)
	defer cancel()
	var pace pace
	for tried := 1; ; tried++ {
		index := c.current.Load()
		to := c.endpoints[index]
		err := try(ctx, to)
		if err == nil {
			return nil
		}
		failed := c.explain(ctx, err, to)
		if !transient(failed) || c.life.Err() != nil {
			return failed
		}
		limited := failed.Is(ErrRateLimited)
		if !limited {
			c.outages.Add(1)
			// Fail over only if the current daemon failed. A stream may still have been on an earlier one.
			if failed.Metadata["address"] == to.address {
				c.current.CompareAndSwap(index, (index+1)%int64(len(c.endpoints)))
			}
		}
		mustPause := limited || tried%len(c.endpoints) == 0
		if ctx.Err() != nil || mustPause && !pace.pause(ctx, failed.RetryAfter(), p.retryFor) {
			if errors.Is(ctx.Err(), context.Canceled) {
				return cancelled(ctx)
			}
			failed.cause = errors.Join(failed.cause, ctx.Err())
			return failed
		}
	}
}

// ended returns the context's error. It waits out an imminent deadline, because the daemon can see
// one pass just before the context does.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 5*time.Millisecond {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (c *connection) explain(ctx context.Context, err error, to endpoint) (failed *Error) {
	switch cause := ended(ctx); {
	case errors.As(err, &failed):
		return failed
	case c.life.Err() != nil:
		return closed()
	case errors.Is(cause, context.Canceled):
		return cancelled(ctx)
	case cause != nil:
		failed = failure("UNAVAILABLE", cause, "the daemon at %s did not answer within the timeout", to.address)
	default:
		failed = typed(err, to)
	}
	if failed.Is(ErrUnavailable) {
		failed.note("address", to.address)
	}
	return failed
}

func closed() *Error { return failure("UNAVAILABLE", nil, "the client is closed; connect again") }

// cancelled keeps the cause, so that a call under a lease's context fails with ErrLeaseLost.
func cancelled(ctx context.Context) *Error {
	cause := context.Cause(ctx)
	return failure("CANCELLED", errors.Join(ctx.Err(), cause), "the call was cancelled: %v", cause)
}

func (c *connection) outgoing(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, c.headers...)
}

func (c *connection) invoke(
	ctx context.Context, p retryPolicy, method string, request, reply any, options ...grpc.CallOption,
) error {
	request = identified(request)
	err := c.retry(ctx, p, func(ctx context.Context, to endpoint) error {
		return to.channel.Invoke(c.outgoing(ctx), method, request, reply, options...)
	})
	return withRequestID(err, request)
}

// A pace spaces out attempts.
type pace struct {
	start time.Time
	step  time.Duration
}

// pause waits before another attempt, and reports false if there is no time for one.
func (p *pace) pause(ctx context.Context, atLeast, within time.Duration) bool {
	if p.start.IsZero() {
		p.start = time.Now()
	}
	p.step = min(cmp.Or(2*p.step, 20*time.Millisecond), longestPause)
	pause := atLeast + p.step/2 + rand.N(p.step/2)
	return time.Since(p.start)+pause < within && sleep(ctx, pause)
}

// sleep reports false if the context ended first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
