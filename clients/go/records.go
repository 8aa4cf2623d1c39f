package threadd

import (
	"context"
	"iter"

	v1 "threadd/v1"
)

// GetRecords iterates over the records that have these keys, in the order of the keys.
func (s Scope) GetRecords(ctx context.Context, keys ...[]byte) iter.Seq2[*v1.Record, error] {
	all := unaryPages(ctx, s.client.StoreService.GetRecords, &v1.GetRecordsRequest{Scope: s.owner, Keys: keys})
	return items(all, (*v1.GetRecordsResponse).GetRecords)
}

// ScanRecords iterates over the records in a range of keys, by default all. Keys sort bytewise.
func (s Scope) ScanRecords(ctx context.Context, request *v1.ScanRecordsRequest) iter.Seq2[*v1.Record, error] {
	request = copyOf(request)
	request.Scope = s.owner
	return items(unaryPages(ctx, s.client.StoreService.ScanRecords, request), (*v1.ScanRecordsResponse).GetRecords)
}

// WriteRecords makes the changes in order, all or none, if each expected key is at its version.
func (s Scope) WriteRecords(ctx context.Context, request *v1.WriteRecordsRequest) (*v1.WriteRecordsResponse, error) {
	request = copyOf(request)
	request.Scope = s.owner
	return s.client.StoreService.WriteRecords(ctx, request)
}
