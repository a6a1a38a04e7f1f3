package models

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"exo/core/cluster"
)

// folderFor returns the folder that answers a question, and which weights it holds. It prefers a
// complete copy to one that is being filled.
func (s *Store) folderFor(q question) (dir string, weights cluster.Card, err error) {
	if err := CheckID(string(q.Model)); err != nil {
		return "", cluster.Card{}, err
	}
	for _, r := range s.roots {
		// Judging a folder that changes with every write would mean reading it again each time.
		dir := r.folderOf(q.Model)
		if m, err := readManifest(dir); err == nil && q.Path != "" && m.Revision == q.Revision && q.card().Accepts(m.weights()) && m.holds(dir, q.Path) {
			if f, _ := m.find(q.Path); s.damageOf(dir, f) == "" {
				return dir, m.weights(), nil
			}
		}
	}
	model, absence := s.lookUp(q.card())
	if absence == nil {
		return model.Dir, model.Card, nil
	}
	for _, r := range s.roots {
		if m, err := readManifest(r.folderOf(q.Model)); err == nil && len(m.Files) > 0 && q.card().Accepts(m.weights()) {
			return r.folderOf(q.Model), m.weights(), nil
		}
	}
	return "", cluster.Card{}, absence
}

// fileFor opens the file that a question is about, unless it is damaged. It shows work all that it reads.
func (s *Store) fileFor(ctx context.Context, q question, work io.Writer) (*os.File, error) {
	refusal := fmt.Errorf("bytes %d to %d of %q are no part of a model", q.From, q.To, q.Path)
	if !needed(q.Path) || q.From < 0 || q.To < q.From {
		return nil, refusal
	}
	dir, _, err := s.folderFor(q)
	if err != nil {
		return nil, err
	}
	if m, _ := readManifest(dir); !matches(q.Path, ownPatterns) && !m.holds(dir, q.Path) && !slices.Contains(namesOfItsKind(dir), q.Path) {
		return nil, refusal
	}
	if f, expected := (source{files: expectedIn(dir)}).find(q.Path); expected {
		if q.Verify {
			s.verify(ctx, dir, f, time.Now(), work)
		}
		if damage := s.damageOf(dir, f); damage != "" {
			return nil, errors.New("its copy is damaged: " + damage)
		}
	}
	return os.Open(file{Path: q.Path}.in(dir))
}

// namesOfItsKind are the files beside ownPatterns that may leave a folder without a manifest.
func namesOfItsKind(dir string) []string { return slices.Concat(diffusionNames(dir), towerNames(dir)) }

// listingFor lists a folder by its manifest, or else by hashing the model's files in it.
func (s *Store) listingFor(ctx context.Context, q question, work io.Writer) (listing, error) {
	dir, weights, err := s.folderFor(q)
	if err != nil {
		return listing{}, err
	}
	list, ok := listingIn(dir)
	if list.Revision, list.Stamp = weights.Revision, weights.Stamp; ok {
		return list, nil
	}
	var names []string
	for _, pattern := range ownPatterns {
		found, _ := fs.Glob(os.DirFS(dir), pattern) // The patterns are constants.
		names = append(names, found...)
	}
	names = append(names, namesOfItsKind(dir)...)
	slices.Sort(names)
	expected := source{files: expectedIn(dir)}
	for _, name := range slices.Compact(names) {
		f := file{Path: name}
		info, err := os.Stat(f.in(dir))
		if err != nil || !info.Mode().IsRegular() || !needed(name) {
			continue
		}
		// Hashing a damaged file afresh would vouch for it.
		if known, _ := expected.find(name); known.Hash != "" && !matches(name, settingsPatterns) {
			f.Hash = known.Hash
		} else if f.Hash, err = s.hashOf(ctx, f.in(dir), info, work); err != nil {
			return listing{}, err
		}
		f.Size = info.Size()
		list.Files = append(list.Files, f)
	}
	list.Headers, err = readHeaders(folderSource(dir, q.Model, list.Files))
	return list, err
}

// describeAsIs gives an open file's present size and hash.
func (s *Store) describeAsIs(ctx context.Context, in *os.File, work io.Writer) (*file, error) {
	info, err := in.Stat()
	if err != nil {
		return nil, err
	}
	hash, err := s.hashOf(ctx, in.Name(), info, work)
	return &file{Size: info.Size(), Hash: hash}, err
}

// hashOf shows work all that it reads.
func (s *Store) hashOf(ctx context.Context, path string, info fs.FileInfo, work io.Writer) (string, error) {
	key := fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
	if hash, ok := s.hashes.Load(key); ok {
		return hash.(string), nil
	}
	in, err := os.Open(path)
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	_, err = hashAll(ctx, digest, io.TeeReader(in, work))
	if err := errors.Join(err, in.Close()); err != nil {
		return "", err
	}
	hash := hex.EncodeToString(digest.Sum(nil))
	s.hashes.Store(key, hash)
	return hash, nil
}
