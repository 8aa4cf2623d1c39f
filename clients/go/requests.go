package threadd

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "threadd/v1"
)

type write interface {
	proto.Message
	GetRequestId() string
}

// Ids sort by time, so that the daemon stores the replies to recent writes together.
func newRequestID() string {
	random := make([]byte, 10)
	rand.Read(random)
	return fmt.Sprintf("%011x%x", time.Now().UnixMilli(), random)
}

// identified returns a copy of the request with an id on each write.
func identified(request any) any {
	switch request := request.(type) {
	case *v1.BatchRequest:
		batch := copyOf(request)
		batch.Writes = nil
		for _, given := range request.GetWrites() {
			item := new(v1.Write)
			given.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
				inner := identified(value.Message().Interface()).(proto.Message)
				item.ProtoReflect().Set(field, protoreflect.ValueOfMessage(inner.ProtoReflect()))
				return true
			})
			batch.Writes = append(batch.Writes, item)
		}
		return batch
	case write:
		if request.GetRequestId() == "" {
			return with(request, "request_id", newRequestID())
		}
	}
	return request
}

// withRequestID tells the caller which id to repeat a write with, if its outcome is unknown.
func withRequestID(err error, request any) error {
	var failed *Error
	sent, ok := request.(write)
	if ok && errors.As(err, &failed) && (failed.Is(ErrUnavailable) || failed.Reason == "CANCELLED") {
		failed.note("request_id", sent.GetRequestId())
	}
	return err
}

// copyOf returns a shallow copy, or an empty message for nil.
func copyOf[M proto.Message](message M) M {
	twin := message.ProtoReflect().New()
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		twin.Set(field, value)
		return true
	})
	return twin.Interface().(M)
}

// with is a shallow copy in which one text field is set.
func with[M proto.Message](message M, name protoreflect.Name, text string) M {
	twin := copyOf(message)
	field := twin.ProtoReflect().Descriptor().Fields().ByName(name)
	twin.ProtoReflect().Set(field, protoreflect.ValueOfString(text))
	return twin
}
