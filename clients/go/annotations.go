package threadd

import (
	"context"

	v1 "threadd/v1"
)

// Annotation decodes a turn's annotation as [Scope.GetState] does, and reports whether it is set.
func Annotation(turn *v1.Turn, name string, into any) (bool, error) {
	return decodeValue(turn.GetAnnotations(), name, into)
}

// Annotate sets a turn's annotation to the JSON of a value. It needs no lease.
func (t *Thread) Annotate(ctx context.Context, seq uint64, name string, value any) error {
	values, err := JSONValues(map[string]any{name: value})
	if err == nil {
		_, err = t.AnnotateWith(ctx, &v1.AnnotateRequest{Turn: seq, Values: values})
	}
	return err
}

// AnnotateWith is Annotate with options: it can name the turn by its id, and delete annotations.
func (t *Thread) AnnotateWith(ctx context.Context, request *v1.AnnotateRequest) (*v1.AnnotateResponse, error) {
	return t.client.ThreadService.Annotate(ctx, with(request, "thread_id", t.ID))
}
