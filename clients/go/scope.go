package threadd

import (
	"context"
	"encoding/json"
	"strings"

	v1 "threadd/v1"
)

// Scope is an owner of state and artifacts: a thread, a user, an app or the namespace.
type Scope struct {
	client *Client
	owner  *v1.Scope
}

// Owner names the scope in a request.
func (s Scope) Owner() *v1.Scope { return copyOf(s.owner) }

// GetState decodes a key's JSON value into a pointer, and reports whether the key is set.
// A number that goes into an any becomes a [json.Number], which keeps every digit.
func (s Scope) GetState(ctx context.Context, key string, into any) (bool, error) {
	reply, err := s.client.ThreadService.GetState(ctx, &v1.GetStateRequest{Scope: s.owner, Keys: []string{key}})
	text, found := reply.GetValues()[key]
	if !found {
		return false, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return true, failure("INVALID_INPUT", err, "cannot decode the state key %q: %v", key, err)
	}
	return true, nil
}

// SetState sets keys to the JSON of their values, all together.
func (s Scope) SetState(ctx context.Context, values map[string]any) error {
	request := &v1.SetStateRequest{Scope: s.owner, Values: map[string]string{}}
	for key, value := range values {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return failure("INVALID_INPUT", err, "cannot encode the state key %q: %v", key, err)
		}
		request.Values[key] = strings.TrimSpace(text.String())
	}
	_, err := s.client.ThreadService.SetState(ctx, request)
	return err
}

// DeleteState deletes keys, all together.
func (s Scope) DeleteState(ctx context.Context, keys ...string) error {
	_, err := s.client.ThreadService.SetState(ctx, &v1.SetStateRequest{Scope: s.owner, DeleteKeys: keys})
	return err
}
