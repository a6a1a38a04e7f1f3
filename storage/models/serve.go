package models

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"
)

// maxServed bounds the questions that are answered at once, and with them the memory that they take.
const maxServed = 8

// Serve answers a [Peer]'s question. It gives out nothing but the files of models in its roots.
func (s *Store) Serve(ctx context.Context, text []byte, to io.Writer) {
	stopSpaces := sendSpaces(to)
	var head reply
	body := io.MultiReader()
	select {
	case s.serving <- struct{}{}:
		defer func() { <-s.serving }()
	case <-ctx.Done():
		stopSpaces()
		return
	}
	var q question
	err := json.Unmarshal(text, &q)
	if err == nil && q.Path == "" {
		head.Listing, err = s.listingFor(ctx, q)
	} else if err == nil {
		var in *os.File
		if in, err = s.fileFor(q); err == nil {
			defer func() { _ = in.Close() }()
			body = io.NewSectionReader(in, q.From, q.To-q.From)
		}
	}
	if stopSpaces(); err != nil {
		head = reply{Err: err.Error()}
	}
	// The peer notices by itself if the reply breaks off.
	if data, err := json.Marshal(head); err == nil {
		if _, err := to.Write(data); err == nil {
			_, _ = io.CopyBuffer(to, body, make([]byte, copyBufferBytes))
		}
	}
}

// sendSpaces keeps a peer from taking a wait for a stall.
func sendSpaces(to io.Writer) (stop func()) {
	quit := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(peerStallLimit / 3):
				_, _ = to.Write([]byte{' '})
			case <-quit:
				return
			}
		}
	}()
	return func() { quit <- struct{}{} }
}

// folderFor prefers a complete copy to one that is being filled.
func (s *Store) folderFor(q question) (dir, revision string, err error) {
	if err := CheckID(string(q.Model)); err != nil {
		return "", "", err
	}
	for _, r := range s.roots {
		// Judging a folder that changes with every write would mean reading it again each time.
		dir := r.folderOf(q.Model)
		if m, err := readManifest(dir); err == nil && q.Path != "" && m.Revision == q.Revision && slices.ContainsFunc(m.Files, func(f file) bool {
			_, whole := f.onDisk(dir)
			return f.Path == q.Path && whole
		}) {
			return dir, m.Revision, nil
		}
	}
	model, absence := s.lookUp(q.Model, q.Revision)
	if absence == nil {
		return model.Dir, model.Card.Revision, nil
	}
	for _, r := range s.roots {
		if m, err := readManifest(r.folderOf(q.Model)); err == nil && len(m.Files) > 0 && sameRevision(m.Revision, q.Revision) {
			return r.folderOf(q.Model), m.Revision, nil
		}
	}
	return "", "", absence
}

func sameRevision(a, b string) bool { return a == b || a == "" || b == "" }

func (s *Store) fileFor(q question) (*os.File, error) {
	if !needed(q.Path) || q.From < 0 || q.To < q.From {
		return nil, fmt.Errorf("bytes %d to %d of %q are no part of a model", q.From, q.To, q.Path)
	}
	dir, _, err := s.folderFor(q)
	if err != nil {
		return nil, err
	}
	return os.Open(file{Path: q.Path}.in(dir))
}

// listingFor lists a folder by its manifest, or else by hashing what is in it.
func (s *Store) listingFor(ctx context.Context, q question) (list listing, err error) {
	dir, revision, err := s.folderFor(q)
	if err != nil {
		return listing{}, err
	}
	if list, ok := listingIn(dir); ok {
		return list, nil
	}
	var names []string
	for _, pattern := range slices.Concat(weightPatterns, vocabularyPatterns, supportPatterns) {
		found, _ := fs.Glob(os.DirFS(dir), pattern) // The patterns are constants.
		names = append(names, found...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		f := file{Path: name}
		info, err := os.Stat(f.in(dir))
		if err != nil || !info.Mode().IsRegular() || !needed(name) {
			continue
		}
		if f.Hash, err = s.hashOf(ctx, f.in(dir), info); err != nil {
			return listing{}, err
		}
		f.Size = info.Size()
		list.Files = append(list.Files, f)
	}
	list.Revision = revision
	list.Headers, err = readHeaders(folderSource(dir, q.Model, list.Files))
	return list, err
}

func (s *Store) hashOf(ctx context.Context, path string, info fs.FileInfo) (string, error) {
	key := fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
	if hash, ok := s.hashes.Load(key); ok {
		return hash.(string), nil
	}
	in, err := os.Open(path)
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	_, err = hashAll(ctx, digest, in)
	if err := errors.Join(err, in.Close()); err != nil {
		return "", err
	}
	hash := hex.EncodeToString(digest.Sum(nil))
	s.hashes.Store(key, hash)
	return hash, nil
}
