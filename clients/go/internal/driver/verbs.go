package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"threadd"
	v1 "threadd/v1"
)

type order struct {
	Verb, Method, Thread, Key, Text, Path string

	Seq     uint64
	Failed  bool
	Env     map[string]string
	Request json.RawMessage
	Timeout time.Duration `json:"timeout_ms"`
	Retry   time.Duration `json:"retry_ms"`
	TTL     time.Duration `json:"ttl_ms"`
	Wait    time.Duration `json:"wait_ms"`
	Cancel  time.Duration `json:"cancel_ms"`
}

const ms = time.Millisecond

type driver struct {
	db      *threadd.Client
	threads map[string]*threadd.Thread
	lease   *threadd.Lease
	watch   *threadd.Watch
	draft   *threadd.Draft
}

func id(thread *threadd.Thread, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return thread.ID, nil
}

func annotation(ctx context.Context, chat *threadd.Thread, o order) (value any) {
	must(threadd.Annotation(must(chat.Read(ctx, nil)).Turns[o.Seq-1], o.Key, &value))
	return value
}

// work accepts under the lease, and then ends as the order's key says.
func work(ctx context.Context, chat *threadd.Thread, o order) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return chat.WithLock(ctx, threadd.LockOptions{TTL: o.TTL * ms}, func(ctx context.Context) error {
		must(chat.Accept(ctx, nil))
		switch o.Key {
		case "fail":
			return errors.New("the model is down")
		case "crash":
			panic("the model is down")
		case "hang":
			<-ctx.Done()
			return context.Cause(ctx)
		}
		return nil
	})
}

func (d *driver) obey(o order) (result any, err error) {
	ctx := context.Background()
	if o.Cancel > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		time.AfterFunc(o.Cancel*ms, cancel)
	}
	if o.Verb == "connect" {
		if d.db != nil {
			d.db.Close()
		}
		*d = driver{threads: map[string]*threadd.Thread{}}
		setEnvironment(o.Env)
		d.db, err = threadd.Connect(ctx, threadd.Config{Timeout: o.Timeout * ms, RetryFor: o.Retry * ms})
		return nil, err
	}
	if d.threads[o.Thread] == nil {
		d.threads[o.Thread] = d.db.Thread(o.Thread)
	}
	db, chat := d.db, d.threads[o.Thread]

	switch o.Verb {
	case "close":
		return nil, db.Close()
	case "call":
		return call(ctx, db, o)
	case "failures":
		batch, err := db.StoreService.Batch(ctx, request[v1.BatchRequest](o))
		var reasons []string
		for _, result := range batch.GetResults() {
			failed := new(threadd.Error)
			errors.As(threadd.Failure(result), &failed)
			reasons = append(reasons, failed.Reason)
		}
		return reasons, err
	case "create":
		return id(db.Create(ctx, request[v1.CreateRequest](o)))
	case "get":
		return id(db.Get(ctx, o.Key))
	case "get_by":
		return id(db.GetBy(ctx, request[v1.GetByRequest](o)))
	case "list":
		return collect(db.List(ctx, request[v1.ListRequest](o)), itself)
	case "search":
		return collect(db.Search(ctx, request[v1.SearchRequest](o)), itself)
	case "recall":
		return db.Recall(ctx, request[v1.RecallRequest](o))
	case "warnings":
		defer logged.Reset()
		return strings.FieldsFunc(logged.String(), func(r rune) bool { return r == '\n' }), nil
	case "erase":
		return db.Erase(ctx, request[v1.EraseRequest](o))
	case "redact":
		redact := db.Redact
		if o.Thread != "" {
			redact = chat.Redact
		}
		found, err := redact(ctx, request[v1.RedactRequest](o))
		return each(found), err
	case "info":
		return chat.Info(ctx)
	case "update":
		return chat.Update(ctx, request[v1.UpdateRequest](o))
	case "delete":
		return chat.Delete(ctx, request[v1.DeleteRequest](o))
	case "say":
		return chat.Append(ctx, threadd.Text("user", o.Text))
	case "say_file":
		return chat.Append(ctx, threadd.Text("user", string(must(os.ReadFile(o.Path)))))
	case "append":
		return chat.AppendWith(ctx, request[v1.AppendRequest](o))
	case "enqueue":
		return chat.EnqueueWith(ctx, request[v1.EnqueueRequest](o))
	case "enqueue_text":
		return chat.Enqueue(ctx, threadd.Text("user", o.Text))
	case "inbox":
		return collect(chat.Inbox(ctx), itself)
	case "accept":
		accepted, err := chat.Accept(ctx, request[v1.AcceptRequest](o))
		if err != nil {
			return nil, err
		}
		return map[string]any{"turns": each(accepted.Turns), "head": accepted.Head, "unanswered": accepted.Unanswered}, nil
	case "annotate":
		_, err := chat.AnnotateWith(ctx, request[v1.AnnotateRequest](o))
		return nil, err
	case "copy_annotation":
		return nil, chat.Annotate(ctx, o.Seq, o.Text, annotation(ctx, chat, o))
	case "list_alike":
		values := must(threadd.JSONValues(map[string]any{o.Key: annotation(ctx, chat, o)}))
		return collect(db.List(ctx, &v1.ListRequest{Filter: &v1.Filter{Annotations: values}}), (*v1.Thread).GetId)
	case "truncate":
		return chat.Truncate(ctx, request[v1.TruncateRequest](o))
	case "texts":
		return collect(chat.Turns(ctx, nil), threadd.TextOf)
	case "read":
		return chat.Read(ctx, nil)
	case "context":
		return chat.Context(ctx, request[v1.ContextRequest](o))
	case "fork":
		return id(chat.Fork(ctx, request[v1.CreateForkRequest](o)))
	case "move_state":
		var value any
		must(chat.GetState(ctx, o.Key, &value))
		return nil, errors.Join(chat.SetState(ctx, map[string]any{o.Text: value}), chat.DeleteState(ctx, o.Key))
	case "scopes":
		return nil, errors.Join(
			db.User("mia", "shop").SetState(ctx, map[string]any{o.Key: "user"}),
			db.App("shop").SetState(ctx, map[string]any{o.Key: "app"}),
			db.SetState(ctx, map[string]any{o.Key: "namespace"}))
	case "write_records":
		return chat.WriteRecords(ctx, request[v1.WriteRecordsRequest](o))
	case "get_records":
		return collect(chat.GetRecords(ctx, request[v1.GetRecordsRequest](o).Keys...), itself)
	case "scan_records":
		return collect(chat.ScanRecords(ctx, request[v1.ScanRecordsRequest](o)), itself)
	case "put":
		file := must(os.Open(o.Path))
		defer file.Close()
		artifact, err := chat.PutArtifact(ctx, file, &v1.PutArtifactRequest{Name: o.Key})
		return artifact.GetId(), err
	case "fetch":
		file := must(os.Create(o.Path))
		defer file.Close()
		_, err := chat.GetArtifactBy(ctx, file, &v1.GetArtifactRequest{Artifact: &v1.GetArtifactRequest_Name{Name: o.Key}})
		return nil, err
	case "artifacts":
		return collect(chat.Artifacts(ctx), (*v1.Artifact).GetName)
	case "lock":
		d.lease, err = chat.Lock(ctx, threadd.LockOptions{Holder: o.Text, TTL: o.TTL * ms, Wait: o.Wait * ms})
		return nil, err
	case "lock_by_deadline":
		ctx, cancel := context.WithTimeout(ctx, o.Wait*ms)
		defer cancel()
		_, err := chat.Lock(ctx, threadd.LockOptions{Wait: threadd.Forever})
		return nil, err
	case "queue":
		go db.Thread(o.Thread).Lock(ctx, threadd.LockOptions{Holder: o.Text, Wait: threadd.Forever})
		return nil, nil
	case "work":
		return nil, work(ctx, chat, o)
	case "await_loss":
		<-d.lease.Context().Done()
		return nil, context.Cause(d.lease.Context())
	case "release":
		if o.Failed {
			return nil, d.lease.ReleaseFailed()
		}
		return nil, d.lease.Release()
	case "draft":
		if d.draft == nil {
			d.draft = chat.Draft("bot")
		}
		return nil, d.draft.Text(ctx, o.Text)
	case "abandon":
		d.draft.Close()
		return nil, nil
	case "watch":
		if o.Thread == "" {
			d.watch, err = db.Watch(ctx, &v1.WatchAllRequest{Cursor: o.Key})
		} else {
			d.watch, err = chat.Watch(ctx, &v1.WatchRequest{Cursor: o.Key})
		}
		return nil, err
	case "next":
		for event, err := range d.watch.Events() {
			return event, err
		}
		return nil, nil
	case "cursor":
		return d.watch.Cursor(), nil
	}
	panic("no such verb: " + o.Verb)
}
