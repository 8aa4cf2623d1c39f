// Driver runs the commands of tests/languages, reading and writing one JSON object per line.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"log/slog"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"threadd"
)

var kinds = map[string]error{
	"InvalidInput":     threadd.ErrInvalidInput,
	"NotFound":         threadd.ErrNotFound,
	"Conflict":         threadd.ErrConflict,
	"Locked":           threadd.ErrLocked,
	"LeaseLost":        threadd.ErrLeaseLost,
	"CursorExpired":    threadd.ErrCursorExpired,
	"Unauthenticated":  threadd.ErrUnauthenticated,
	"PermissionDenied": threadd.ErrPermissionDenied,
	"Unavailable":      threadd.ErrUnavailable,
	"RateLimited":      threadd.ErrRateLimited,
	"Cancelled":        context.Canceled,
}

var logged strings.Builder

func main() {
	orders, outcomes := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var state driver
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	for {
		var next order
		if orders.Decode(&next) != nil {
			return
		}
		if result, err := state.obey(next); err != nil {
			outcomes.Encode(map[string]any{"error": described(err)})
		} else {
			outcomes.Encode(map[string]any{"result": plain(result)})
		}
	}
}

func described(err error) map[string]any {
	names := []string{}
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			names = append(names, name)
		}
	}
	failed := &threadd.Error{Message: err.Error()}
	errors.As(err, &failed)
	return map[string]any{"kinds": names, "reason": failed.Reason, "message": failed.Message, "metadata": failed.Metadata}
}

func plain(value any) any {
	if message, ok := value.(proto.Message); ok {
		return json.RawMessage(must(protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)))
	}
	return value
}

func collect[Item, Shown any](items iter.Seq2[Item, error], show func(Item) Shown) (any, error) {
	all := []any{}
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, plain(show(item)))
	}
	return all, nil
}

func each[Item any](items []Item) []any {
	all := []any{}
	for _, item := range items {
		all = append(all, plain(item))
	}
	return all
}

func itself[T any](value T) T { return value }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fill(message proto.Message, text json.RawMessage) proto.Message {
	if text != nil {
		must(0, protojson.Unmarshal(text, message))
	}
	return message
}

func request[Message any](o order) *Message {
	message := new(Message)
	fill(any(message).(proto.Message), o.Request)
	return message
}

func setEnvironment(env map[string]string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "THREADD_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range env {
		os.Setenv(name, value)
	}
}

// call makes any call by its name, as its stub would, and returns the replies.
func call(ctx context.Context, db *threadd.Client, o order) (any, error) {
	var method protoreflect.MethodDescriptor
	protoregistry.GlobalFiles.RangeFilesByPackage("threadd.v1", func(file protoreflect.FileDescriptor) bool {
		for i := 0; i < file.Services().Len() && method == nil; i++ {
			method = file.Services().Get(i).Methods().ByName(protoreflect.Name(o.Method))
		}
		return method == nil
	})
	empty := func(of protoreflect.MessageDescriptor) proto.Message {
		return must(protoregistry.GlobalTypes.FindMessageByName(of.FullName())).New().Interface()
	}
	path := "/" + string(method.Parent().FullName()) + "/" + o.Method
	sent, reply := fill(empty(method.Input()), o.Request), empty(method.Output())
	desc := &grpc.StreamDesc{ClientStreams: method.IsStreamingClient(), ServerStreams: method.IsStreamingServer()}
	if !desc.ClientStreams && !desc.ServerStreams {
		err := db.Invoke(ctx, path, sent, reply)
		return []any{plain(reply)}, err
	}
	stream := must(db.NewStream(ctx, desc, path))
	replies := []any{}
	err := stream.SendMsg(sent)
	for err == nil && (desc.ServerStreams || len(replies) == 0) {
		if err = stream.RecvMsg(reply); err == nil {
			replies = append(replies, plain(reply))
		}
	}
	if err == io.EOF {
		err = nil
	}
	return replies, err
}
