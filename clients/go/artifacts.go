package threadd

import (
	"context"
	"fmt"
	"io"
	"iter"

	v1 "threadd/v1"
)

const chunkBytes = 1 << 20

// PutArtifact streams a file to the daemon, and refers to it. The request gives its name, media
// type and so on. What was read stays in memory until the call ends, so that it can be retried.
func (s Scope) PutArtifact(ctx context.Context, content io.Reader, request *v1.PutArtifactRequest) (*v1.Artifact, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	upload, err := s.client.ArtifactService.PutArtifact(ctx)
	if err != nil {
		return nil, err
	}
	header := copyOf(request)
	header.Scope = s.owner
	if err := upload.Send(header); err != nil {
		return nil, err
	}
	for {
		// Avoid io.ReadFull, which reports a short read with an error that the reader may also return.
		chunk, err := io.ReadAll(io.LimitReader(content, chunkBytes))
		if err != nil {
			return nil, fmt.Errorf("threadd: reading the artifact: %w", err)
		}
		if len(chunk) == 0 {
			reply, err := upload.CloseAndRecv()
			return reply.GetArtifact(), err
		}
		if err := upload.Send(&v1.PutArtifactRequest{Data: chunk}); err != nil {
			return nil, err
		}
	}
}

// GetArtifact streams the file with this id into a writer.
func (s Scope) GetArtifact(ctx context.Context, into io.Writer, id string) (*v1.Artifact, error) {
	return s.GetArtifactBy(ctx, into, &v1.GetArtifactRequest{Artifact: &v1.GetArtifactRequest_Id{Id: id}})
}

// GetArtifactBy is GetArtifact by id, name or short code.
func (s Scope) GetArtifactBy(ctx context.Context, into io.Writer, request *v1.GetArtifactRequest) (*v1.Artifact, error) {
	request = copyOf(request)
	if request.GetShortCode() == "" {
		request.Scope = s.owner
	}
	var artifact *v1.Artifact
	// A download cannot resume. Restart a broken one for as long as each attempt gets further.
	for written := 0; ; {
		before, received := written, 0
		var broken error
		for page, err := range Pages(ctx, s.client.ArtifactService.GetArtifact, request) {
			if broken = err; broken != nil {
				break
			}
			if artifact == nil {
				artifact = page.Artifact
				if request.GetName() != "" { // pin the id, since the name may later mean another file
					request.Artifact = &v1.GetArtifactRequest_Id{Id: artifact.GetId()}
				}
			}
			if received += len(page.Data); received > written {
				if _, err := into.Write(page.Data[len(page.Data)-(received-written):]); err != nil {
					return nil, fmt.Errorf("threadd: writing the artifact: %w", err)
				}
				written = received
			}
		}
		if broken == nil {
			return artifact, nil
		}
		if !transient(broken) || written == before {
			return nil, broken
		}
	}
}

// Artifacts iterates over the owner's references, oldest first.
func (s Scope) Artifacts(ctx context.Context) iter.Seq2[*v1.Artifact, error] {
	all := Pages(ctx, s.client.ArtifactService.ListArtifacts, &v1.ListArtifactsRequest{Scope: s.owner})
	return items(all, (*v1.ListArtifactsResponse).GetArtifacts)
}
