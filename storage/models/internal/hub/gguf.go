package hub

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/storage/models/internal/download"
	"exo/storage/models/internal/inspect"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// choose keeps the files of one model: those of a quantization if the id has a tag or the repository has only
// GGUF weights, and otherwise those that MLX reads.
func (r *repo) choose(id cluster.ModelID, all []manifest.File) error {
	var paths []string
	for _, f := range all {
		if paths = append(paths, f.Path); layout.Needed(f.Path) {
			r.files = append(r.files, f)
		}
	}
	r.model, r.files = id, inspect.SelectFiles(r.files)
	quantizations := layout.Quantizations(paths)
	forMLX := slices.ContainsFunc(r.files, func(f manifest.File) bool { return cluster.Safetensors.IsWeights(f.Path) })
	if _, tag := id.Split(); tag == "" && (forMLX || len(quantizations) == 0) {
		return nil
	}
	q, err := layout.Choose(id, quantizations)
	r.model, r.files, r.gguf = r.id.WithTag(q.Tag), nil, true
	for _, path := range q.Paths {
		part, _ := manifest.Find(all, path)
		r.files = append(r.files, part)
	}
	return err
}

func (r *repo) ggufCard(ctx context.Context) (cluster.Card, error) {
	model, err := inspect.ReadGGUF(r.source(ctx))
	if err != nil {
		return cluster.Card{}, err
	}
	return model.Card()
}

func (r *repo) ggufManifest(ctx context.Context, card cluster.Card) (manifest.Manifest, error) {
	model, err := inspect.ReadGGUF(r.source(ctx))
	if err != nil {
		return manifest.Manifest{}, err
	}
	listed := manifest.Manifest{Revision: r.commit, Parts: r.files, Files: model.Pieces(), Sampling: card.Sampling}
	listed.Stamp, err = matchStamp(card, model.Stamp)
	return listed, err
}

// DownloadPiece fetches a piece of a part into a folder, with retries, and returns its digest.
func (h *Client) DownloadPiece(ctx context.Context, id cluster.ModelID, commit string, part, piece manifest.File, dir string) (digest string, err error) {
	id, _ = id.Split()
	r := &repo{hub: h, id: id, commit: commit}
	task := download.Task{
		File: piece, Dir: dir, From: r.ranges(part, func(reply *http.Response) error { return r.checkVersion(reply, part) }),
		Retry: func(try func() (bool, error)) error { return h.retry(ctx, fileTries, try) },
	}
	if digest, err = task.RunPiece(ctx, ""); err != nil {
		return "", r.explain(fmt.Errorf("%s: %w", part.Path, err))
	}
	return digest, nil
}

// checkVersion fails if a reply shows that it is from another version of a part, as that of a mirror that knows
// only the branch may be. No hash would expose that in a range.
func (r *repo) checkVersion(reply *http.Response, part manifest.File) error {
	_, total, ranged := strings.Cut(reply.Header.Get("Content-Range"), "/")
	changed := ranged && total != "*" && total != fmt.Sprint(part.Size)
	for ; reply != nil; reply = reply.Request.Response { // Back through the redirects.
		commit := reply.Header.Get("X-Repo-Commit")
		changed = changed || (commit != "" && commit != r.commit && !strings.Contains(reply.Header.Get("X-Linked-Etag"), part.Hash))
	}
	if changed {
		return layout.Unknown("the hub no longer has it as in commit %.8s: unload the model and load it again", r.commit)
	}
	return nil
}
