// Package threadd is the client of threadd, a daemon that keeps the conversations of AI agents.
//
// A [Client] finds and makes threads, and a [Thread] is a handle on one. Requests and replies are
// the messages of [threadd/v1]; a nil request is an empty one, and none is ever modified.
package threadd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"iter"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	v1 "threadd/v1"
)

// Config says where and how to connect. What is left out comes from the environment.
type Config struct {
	// Address is unix:PATH or HOST:PORT, or several, separated by commas, to fail over between.
	// By default it is THREADD_ADDR, or else the socket in THREADD_HOME.
	Address string
	// Namespace is THREADD_NAMESPACE by default, or else "default".
	Namespace string
	// Token is THREADD_TOKEN by default.
	Token string
	// TLS is used over TCP, in place of the THREADD_TLS* variables.
	TLS *tls.Config
	// Timeout bounds a call with its retries, or one page of a stream, unless the context has a
	// deadline. It is 30 seconds by default.
	Timeout time.Duration
	// RetryFor is how long to keep trying an unavailable daemon: 10 seconds by default, and not at
	// all if negative.
	RetryFor time.Duration
}

// Client works in one namespace, whose state, records and artifacts are its own. Goroutines can
// share it.
//
// It is also a [grpc.ClientConnInterface] that adds request ids, retries, resumption and typed
// errors to the stub of any service.
type Client struct {
	Scope
	StoreService    v1.StoreServiceClient
	ThreadService   v1.ThreadServiceClient
	ForkService     v1.ForkServiceClient
	ArtifactService v1.ArtifactServiceClient

	connection *connection
	end        context.CancelFunc
	// closing ends as Close begins, so that no wait takes up a lease that Close releases.
	closing      context.Context
	beginClosing context.CancelFunc
	// The set of *Lease values that have not been released.
	leases sync.Map
}

// Connect checks that a daemon serves, and returns a client of it. It never starts one.
func Connect(ctx context.Context, config Config) (*Client, error) {
	headers, err := config.headers()
	if err != nil {
		return nil, err
	}
	all, err := addresses(config.Address)
	if err != nil {
		return nil, err
	}
	wait := retryPolicy{cmp.Or(config.Timeout, 30*time.Second), cmp.Or(config.RetryFor, 10*time.Second)}
	if wait.timeout < 0 {
		return nil, invalid("Timeout cannot be %v: give a positive duration", wait.timeout)
	}
	life, end := context.WithCancel(context.Background())
	c := &Client{connection: &connection{headers: headers, policy: wait, life: life}, end: end}
	c.closing, c.beginClosing = context.WithCancel(life)
	c.Scope = Scope{c, &v1.Scope{Owner: &v1.Scope_Namespace{Namespace: true}}}
	c.StoreService, c.ThreadService = v1.NewStoreServiceClient(c), v1.NewThreadServiceClient(c)
	c.ForkService, c.ArtifactService = v1.NewForkServiceClient(c), v1.NewArtifactServiceClient(c)
	if err := c.connection.open(ctx, all, config.TLS); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (config Config) headers() ([]string, error) {
	namespace := cmp.Or(config.Namespace, os.Getenv("THREADD_NAMESPACE"), "default")
	headers := []string{"threadd-namespace", url.PathEscape(namespace)}
	token := strings.TrimSpace(cmp.Or(config.Token, os.Getenv("THREADD_TOKEN")))
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, invalid("the token holds characters that no token has; copy it again")
	}
	if token != "" {
		headers = append(headers, "authorization", "Bearer "+token)
	}
	return headers, nil
}

// Close ends the client's calls, drafts and watches. A lease still held is released as failed.
func (c *Client) Close() error {
	c.beginClosing()
	var problems []error
	for lease := range c.leases.Range {
		problems = append(problems, lease.(*Lease).ReleaseFailed())
	}
	c.end()
	for _, to := range c.connection.endpoints {
		to.channel.Close() // fails only if it is closed already
	}
	return errors.Join(problems...)
}

// Invoke makes a call that has one reply. Stubs use it.
func (c *Client) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return c.connection.invoke(ctx, c.connection.policy, method, request, reply, options...)
}

// NewStream begins a streaming call. Stubs use it.
func (c *Client) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	call := stream{connection: c.connection, ctx: ctx, desc: desc, method: method, options: options}
	if desc.ClientStreams {
		return &upload{call}, nil
	}
	return &pages{stream: call}, nil
}

// Thread returns a handle on the thread with this id, without asking whether there is one.
func (c *Client) Thread(id string) *Thread {
	return &Thread{Scope: Scope{c, &v1.Scope{Owner: &v1.Scope_ThreadId{ThreadId: id}}}, ID: id}
}

func (c *Client) handle(thread *v1.Thread, created bool, err error) (*Thread, error) {
	if err != nil {
		return nil, err
	}
	handle := c.Thread(thread.GetId())
	handle.Created = created
	return handle, nil
}

// Get finds a thread by its id or fingerprint.
func (c *Client) Get(ctx context.Context, id string) (*Thread, error) {
	reply, err := c.StoreService.Get(ctx, &v1.GetRequest{ThreadId: id})
	return c.handle(reply.GetThread(), false, err)
}

// Create makes an empty thread or, with ExistOk, finds the one that has the id. If that one has
// another user or app, it logs a warning with [slog].
func (c *Client) Create(ctx context.Context, request *v1.CreateRequest) (*Thread, error) {
	reply, err := c.StoreService.Create(ctx, request)
	warnOfAnotherOwner(ctx, request.GetFields(), reply.GetThread())
	return c.handle(reply.GetThread(), reply.GetCreated(), err)
}

// GetBy finds the oldest thread with a metadata pair. With Create, racing callers get one thread.
// It warns as [Client.Create] does.
func (c *Client) GetBy(ctx context.Context, request *v1.GetByRequest) (*Thread, error) {
	reply, err := c.StoreService.GetBy(ctx, request)
	warnOfAnotherOwner(ctx, request.GetFields(), reply.GetThread())
	return c.handle(reply.GetThread(), reply.GetCreated(), err)
}

// Another owner is worth a warning, since Erase, filters and shared state all go by it.
func warnOfAnotherOwner(ctx context.Context, asked *v1.ThreadFields, found *v1.Thread) {
	if asked == nil || found == nil {
		return
	}
	check := func(field string, wanted *string, actual string) {
		if wanted != nil && *wanted != actual {
			slog.WarnContext(ctx, "threadd: the thread exists with another "+field+"; change it with Update",
				"thread", found.Id, field, actual, "ignored", *wanted)
		}
	}
	check("user", asked.User, found.User)
	check("app", asked.App, found.App)
}

// List iterates over the threads that pass a filter, by default the last changed first.
func (c *Client) List(ctx context.Context, request *v1.ListRequest) iter.Seq2[*v1.Thread, error] {
	return items(Pages(ctx, c.StoreService.List, request), (*v1.ListResponse).GetThreads)
}

// Search iterates over the threads that match a query, best first.
func (c *Client) Search(ctx context.Context, request *v1.SearchRequest) iter.Seq2[*v1.Hit, error] {
	return items(Pages(ctx, c.StoreService.Search, request), (*v1.SearchResponse).GetHits)
}

// Recall returns the passages that best answer a question, best first, with the daemon's notice.
func (c *Client) Recall(ctx context.Context, request *v1.RecallRequest) (*v1.RecallResponse, error) {
	whole := new(v1.RecallResponse)
	for page, err := range Pages(ctx, c.StoreService.Recall, request) {
		if err != nil {
			return nil, err
		}
		whole.Passages = append(whole.Passages, page.Passages...)
		whole.Notice = cmp.Or(whole.Notice, page.Notice)
	}
	return whole, nil
}

// Erase deletes a user's threads, state, records and artifacts, in one app or in all. An empty user
// stands for every thread that has none, so it logs a warning with [slog].
func (c *Client) Erase(ctx context.Context, request *v1.EraseRequest) (*v1.EraseResponse, error) {
	if request != nil && request.User != nil && *request.User == "" {
		slog.WarnContext(ctx, "threadd: Erase with an empty user is for every thread that has no user; is the name missing?")
	}
	return c.StoreService.Erase(ctx, request)
}

// User returns the state, records and artifacts of one user of one app.
func (c *Client) User(user, app string) Scope {
	return Scope{c, &v1.Scope{Owner: &v1.Scope_User{User: &v1.AppUser{App: app, User: user}}}}
}

// App returns the state, records and artifacts of an app.
func (c *Client) App(app string) Scope {
	return Scope{c, &v1.Scope{Owner: &v1.Scope_App{App: app}}}
}
