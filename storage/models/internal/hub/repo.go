package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/storage/models/internal/download"
	"exo/storage/models/internal/inspect"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

const maxPages = 1000

var nextPage = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next"?`)

// A repo is a model on the hub, at one commit.
type repo struct {
	hub    *Client
	id     cluster.ModelID // without a tag
	model  cluster.ModelID // with the tag that was chosen, if gguf
	gguf   bool
	commit string
	files  []manifest.File // Only the needed ones, sorted.
}

// open lists a model at a commit, or at its latest if commit is empty.
func (h *Client) open(ctx context.Context, id cluster.ModelID, commit string) (*repo, error) {
	if strings.HasPrefix(string(id), layout.LocalOwner) {
		// Asking would leak a private folder's name, and might return an unrelated model.
		return nil, layout.Unknown("%s names a folder that no node has: give its path to exo run", id)
	}
	r := &repo{hub: h, commit: commit}
	var tag string
	if r.id, tag = id.Split(); tag != "" && !strings.Contains(string(r.id), "/") {
		return nil, layout.Unknown(`no node has %s, which looks like a model of Ollama's: run "ollama pull %[1]s" on a node, or name a repository as owner/name:tag`, id)
	}
	var err error
	if commit == "" {
		if r.commit, err = r.latestCommit(ctx); err != nil {
			return nil, r.explain(err)
		}
	}
	all, err := r.list(ctx, r.commit)
	if hasStatus(err, http.StatusNotFound) {
		// Some mirrors know a commit only by its branch.
		if latest, latestErr := r.latestCommit(ctx); latestErr == nil && latest == r.commit {
			all, err = r.list(ctx, layout.MainBranch)
		} else if latestErr == nil {
			return nil, layout.Unknown("the hub no longer has commit %.8s of %s: unload the model and load it again", r.commit, id)
		}
	}
	if err != nil {
		return nil, r.explain(err)
	}
	return r, r.choose(id, all)
}

func (r *repo) latestCommit(ctx context.Context) (string, error) {
	var info struct{ SHA string }
	err := r.hub.get(ctx, http.MethodGet, "/api/models/"+string(r.id)+"/revision/"+layout.MainBranch, func(reply *http.Response) error {
		return decodeReply(reply, &info)
	})
	if hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusForbidden) {
		// Some mirrors have no such route, but name the commit with each file.
		ask := func(name string) error {
			return r.hub.get(ctx, http.MethodHead, r.filePath(layout.MainBranch, name), func(reply *http.Response) error {
				for ; reply != nil; reply = reply.Request.Response { // Back through the redirects.
					info.SHA = cmp.Or(reply.Header.Get("X-Repo-Commit"), info.SHA)
				}
				return nil
			})
		}
		for _, name := range []string{layout.ConfigFile, layout.PipelineFile, layout.AdapterConfigFile, ".gitattributes"} {
			if err = ask(name); !hasStatus(err, http.StatusNotFound) {
				break
			}
		}
	}
	if err == nil && !layout.IsCommit(info.SHA) {
		err = errors.New("the hub named no commit")
	}
	return info.SHA, err
}

// A treeEntry is an item from the hub's tree API. OID is a Git blob's, unless the file is in LFS.
type treeEntry struct {
	Type, Path, OID string
	Size            int64
	LFS             struct{ OID string }
}

func (r *repo) list(ctx context.Context, ref string) ([]manifest.File, error) {
	var files []manifest.File
	query := "recursive=true"
	for range maxPages {
		var page []treeEntry
		var links string
		err := r.hub.get(ctx, http.MethodGet, "/api/models/"+string(r.id)+"/tree/"+ref+"?"+query, func(reply *http.Response) error {
			page, links = nil, reply.Header.Get("Link")
			return decodeReply(reply, &page)
		})
		if err != nil {
			return nil, err
		}
		for _, entry := range page {
			if entry.Type == "file" && entry.Size >= 0 {
				files = append(files, manifest.File{Path: entry.Path, Size: entry.Size, Hash: cmp.Or(entry.LFS.OID, entry.OID)})
			}
		}
		link := nextPage.FindStringSubmatch(links)
		if link == nil {
			slices.SortFunc(files, func(a, b manifest.File) int { return cmp.Compare(a.Path, b.Path) })
			return slices.CompactFunc(files, func(a, b manifest.File) bool { return a.Path == b.Path }), nil
		}
		// Only the query is taken, because a mirror's link may point at the hub behind it.
		next, err := url.Parse(link[1])
		if err != nil {
			return nil, err
		}
		query = next.RawQuery
	}
	return nil, fmt.Errorf("the file list goes on beyond %d pages", maxPages)
}

func decodeReply(reply *http.Response, into any) error {
	return json.NewDecoder(io.LimitReader(reply.Body, layout.MaxMetadataBytes)).Decode(into)
}

func (r *repo) filePath(ref, name string) string {
	return (&url.URL{Path: "/" + string(r.id) + "/resolve/" + ref + "/" + name}).EscapedPath()
}

// requestFile makes one attempt at a file. It falls back to the branch for mirrors that know no commits;
// the file's hash still pins the content.
func (r *repo) requestFile(ctx context.Context, name, byteRange string, use func(*http.Response) error) error {
	err := r.hub.request(ctx, http.MethodGet, r.filePath(r.commit, name), byteRange, use)
	if hasStatus(err, http.StatusNotFound) {
		err = r.hub.request(ctx, http.MethodGet, r.filePath(layout.MainBranch, name), byteRange, use)
	}
	return err
}

// ranges returns the origin of a file. It omits the Range header where it can, since a mirror may not support
// it. accept, if not nil, may reject a reply.
func (r *repo) ranges(f manifest.File, accept func(*http.Response) error) download.Origin {
	return func(ctx context.Context, _ string, from, to int64, use func(int64, io.Reader) error) error {
		var byteRange string
		if to < f.Size {
			byteRange = fmt.Sprintf("%d-%d", from, to-1)
		} else if from > 0 {
			byteRange = fmt.Sprintf("%d-", from)
		}
		return r.requestFile(ctx, f.Path, byteRange, func(reply *http.Response) error {
			start, err := startOf(reply)
			if err == nil && accept != nil {
				err = accept(reply)
			}
			if err != nil {
				return err
			}
			return use(start, reply.Body)
		})
	}
}

func (r *repo) source(ctx context.Context) inspect.Source {
	return inspect.Source{ID: r.model, Revision: r.commit, Files: r.files, Cache: &r.hub.headers, ReadAt: func(name string, offset, length int64) ([]byte, error) {
		data := make([]byte, length)
		fill := func(reply *http.Response) error {
			start, err := startOf(reply)
			if err != nil {
				return err
			}
			if start > offset {
				return download.ErrWrongRange
			}
			if _, err := io.CopyN(io.Discard, reply.Body, offset-start); err != nil {
				return err
			}
			_, err = io.ReadFull(reply.Body, data)
			return err
		}
		err := r.hub.retry(ctx, metadataTries, func() (bool, error) {
			return false, r.requestFile(ctx, name, fmt.Sprintf("%d-%d", offset, offset+length-1), fill)
		})
		if err != nil {
			return nil, r.explain(fmt.Errorf("%s: %w", name, err))
		}
		return data, nil
	}}
}

// explain turns a failure into what a user can act on.
func (r *repo) explain(err error) error {
	status, _ := errors.AsType[*statusError](err)
	switch {
	case status == nil:
	case status.header.Get("X-Error-Code") == "GatedRepo":
		return layout.Unknown("%s is gated: accept its terms at %s/%s, and set HF_TOKEN to a token of that account", r.id, defaultEndpoint, r.id)
	case status.code == http.StatusUnauthorized, status.code == http.StatusForbidden:
		// Without access, the hub does not reveal whether a repository exists.
		return layout.Unknown("%s does not exist, or is private or gated (%v): check the id, or set HF_TOKEN to a token that may read it", r.id, err)
	case status.code == http.StatusNotFound:
		return layout.Unknown("%s was not found (%v): check the id", r.id, err)
	}
	return fmt.Errorf("getting %s from the hub: %w", r.id, err)
}
