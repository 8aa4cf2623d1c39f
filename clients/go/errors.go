package threadd

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	v1 "threadd/v1"
)

// The kinds of [Error], for [errors.Is].
var (
	// ErrInvalidInput means that the request is malformed or past a limit.
	ErrInvalidInput = errors.New("invalid input")
	// ErrNotFound means that the thread, turn, artifact or state key does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that the store is not as the request expected.
	ErrConflict = errors.New("conflict")
	// ErrLocked means that someone else, named in the metadata's "holder", has the lease.
	ErrLocked = errors.New("locked")
	// ErrLeaseLost means that the caller's lease lapsed or was taken. It is also an ErrLocked.
	ErrLeaseLost = fmt.Errorf("%w: lease lost", ErrLocked)
	// ErrCursorExpired means that the log no longer reaches back to a watch's cursor.
	ErrCursorExpired = errors.New("cursor expired")
	// ErrUnauthenticated means that the token is missing, wrong, expired or revoked.
	ErrUnauthenticated = errors.New("unauthenticated")
	// ErrPermissionDenied means that the token does not allow the call.
	ErrPermissionDenied = errors.New("permission denied")
	// ErrUnavailable means that the daemon cannot serve now. A write may have happened:
	// repeat it with the metadata's "request_id".
	ErrUnavailable = errors.New("unavailable")
	// ErrRateLimited means that the token has made too many calls of late; see [Error.RetryAfter].
	// It is also an ErrUnavailable.
	ErrRateLimited = fmt.Errorf("%w: rate limited", ErrUnavailable)
)

var kinds = map[string]error{
	"INVALID_INPUT":       ErrInvalidInput,
	"OUT_OF_RANGE":        ErrInvalidInput,
	"LIMIT_EXCEEDED":      ErrInvalidInput,
	"THREAD_NOT_FOUND":    ErrNotFound,
	"TURN_NOT_FOUND":      ErrNotFound,
	"ARTIFACT_NOT_FOUND":  ErrNotFound,
	"STATE_KEY_NOT_FOUND": ErrNotFound,
	"THREAD_EXISTS":       ErrConflict,
	"TURN_ID_REUSED":      ErrConflict,
	"REQUEST_ID_REUSED":   ErrConflict,
	"TOKEN_EXISTS":        ErrConflict,
	"HEAD_MOVED":          ErrConflict,
	"VERSION_MOVED":       ErrConflict,
	"STATE_MISMATCH":      ErrConflict,
	"RECORD_MISMATCH":     ErrConflict,
	"LOCKED":              ErrLocked,
	"LEASE_LOST":          ErrLeaseLost,
	"CURSOR_EXPIRED":      ErrCursorExpired,
	"UNAUTHENTICATED":     ErrUnauthenticated,
	"PERMISSION_DENIED":   ErrPermissionDenied,
	"UNAVAILABLE":         ErrUnavailable,
	"OVERLOADED":          ErrUnavailable,
	"RATE_LIMITED":        ErrRateLimited,
	"DISK_FULL":           ErrUnavailable,
}

// Error is any failure of a call. Branch on its kind or its Reason, never on the Message.
type Error struct {
	// Reason is a name of [v1.ErrorReason] without its prefix, such as "HEAD_MOVED".
	Reason string
	// Message gives the cause and the remedy, for people.
	Message string
	// Metadata holds facts for programs.
	Metadata map[string]string

	cause error
}

func (e *Error) Error() string { return "threadd: " + e.Message }

// Is reports whether the error is of a kind, such as [ErrNotFound].
func (e *Error) Is(kind error) bool { return errors.Is(kinds[e.Reason], kind) }

// Unwrap returns the gRPC status or the context's error behind it, if there is one.
func (e *Error) Unwrap() error { return e.cause }

// RetryAfter is how long until the daemon will take the call, or 0 unless it is an [ErrRateLimited].
func (e *Error) RetryAfter() time.Duration {
	wait, _ := time.ParseDuration(e.Metadata["retry_after"] + "s")
	return wait
}

// Failure returns the error of one write in a Batch, or nil if the write succeeded.
func Failure(result *v1.WriteResult) error {
	if failed := result.GetError(); failed != nil {
		return &Error{Reason: failed.Reason, Message: failed.Message, Metadata: failed.Metadata}
	}
	return nil
}

func (e *Error) note(key, value string) *Error {
	if e.Metadata == nil {
		e.Metadata = map[string]string{}
	}
	e.Metadata[key] = value
	return e
}

func failure(reason string, cause error, format string, arguments ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, arguments...), cause: cause}
}

func invalid(format string, arguments ...any) error {
	return failure("INVALID_INPUT", nil, format, arguments...)
}

// transient reports whether another attempt may fare better.
func transient(err error) bool {
	var failed *Error
	return errors.As(err, &failed) && failed.Is(ErrUnavailable) && failed.Reason != "DISK_FULL"
}

// typed turns the failure of a gRPC call into an Error.
func typed(err error, to endpoint) *Error {
	address, local := to.address, strings.HasPrefix(to.address, "unix:")
	failed := status.Convert(err)
	code, details := failed.Code(), failed.Message()
	for _, detail := range failed.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.Domain == "threadd" {
			return &Error{Reason: info.Reason, Message: details, Metadata: info.Metadata, cause: err}
		}
	}
	switch {
	case code == codes.Unimplemented:
		remedy := "upgrade threadd on its host, and restart it there"
		if local {
			remedy = "upgrade threadd, run `threadd stop`, and start it again"
		}
		return failure("UNIMPLEMENTED", err, "the daemon at %s does not know this call, so it is "+
			"older than this client; %s", address, remedy)
	case code == codes.ResourceExhausted && strings.Contains(details, "larger than max"):
		return failure("LIMIT_EXCEEDED", err, "the message is past the limit max_request_bytes "+
			"(%s); use smaller calls", details).note("limit", "max_request_bytes")
	case code == codes.Internal && strings.Contains(details, "error while marshaling"):
		return failure("INVALID_INPUT", err,
			"the request cannot be sent (%s); strings.ToValidUTF8 mends text", details)
	case code == codes.Unavailable || code == codes.Canceled || strings.Contains(details, "RST_STREAM"):
		// When only one side uses TLS, gRPC says little more than that the socket closed.
		how, command := " without TLS", "threadd serve --listen HOST:PORT"
		if local {
			how, command = "", "threadd serve"
		} else if to.secure {
			how = " with TLS"
		}
		return failure("UNAVAILABLE", err, "cannot reach the daemon at %s%s (%s); if none runs "+
			"there, start one with `%s`", address, how, details, command)
	case code == codes.Unauthenticated:
		return failure("UNAUTHENTICATED", err, "%s refused the call: %s", address, details)
	case code == codes.PermissionDenied:
		return failure("PERMISSION_DENIED", err, "%s refused the call: %s", address, details)
	}
	return failure("INTERNAL", err, "the call to %s failed with %s: %s", address, code, details)
}
