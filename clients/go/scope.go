package threadd

import (
	"context"

	v1 "threadd/v1"
)

// Scope is an owner of state, records and artifacts: a thread, a user, an app or the namespace.
type Scope struct {
	client *Client
	owner  *v1.Scope
}

// Owner names the scope in a request.
func (s Scope) Owner() *v1.Scope { return copyOf(s.owner) }

// GetState decodes a key's JSON value into a pointer, and reports whether the key is set.
// A number that goes into an any becomes a [encoding/json.Number], which keeps every digit.
func (s Scope) GetState(ctx context.Context, key string, into any) (bool, error) {
	reply, err := s.client.ThreadService.GetState(ctx, &v1.GetStateRequest{Scope: s.owner, Keys: []string{key}})
	if err != nil {
		return false, err
	}
	return decodeValue(reply.Values, key, into)
}

// SetState sets keys to the JSON of their values, all together.
func (s Scope) SetState(ctx context.Context, values map[string]any) error {
	texts, err := JSONValues(values)
	if err == nil {
		_, err = s.client.ThreadService.SetState(ctx, &v1.SetStateRequest{Scope: s.owner, Values: texts})
	}
	return err
}

// DeleteState deletes keys, all together.
func (s Scope) DeleteState(ctx context.Context, keys ...string) error {
	_, err := s.client.ThreadService.SetState(ctx, &v1.SetStateRequest{Scope: s.owner, DeleteKeys: keys})
	return err
}
