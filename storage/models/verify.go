package models

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"exo/core/cluster"
)

const (
	// scrubEvery is how long a file that seems unchanged is trusted, within one run of a node.
	scrubEvery = 24 * time.Hour
	// damagedSuffix marks a file that has been replaced. It is kept, since it may be somebody's work.
	damagedSuffix = ".damaged"
)

// The Hugging Face cache links each file to a blob that is named for its hash.
var blobLink = regexp.MustCompile(`(?:^|/)blobs/([0-9a-f]{40}|[0-9a-f]{64})$`)

// Verify reads all that the store has of a model, and fails if a file is damaged.
func (s *Store) Verify(ctx context.Context, id cluster.ModelID) (err error) {
	if err := CheckID(string(id)); err != nil {
		return err
	}
	now := time.Now()
	for _, r := range s.roots {
		dir := r.folderOf(id)
		err = errors.Join(err, s.verifyAll(ctx, dir, expectedIn(dir), now, parallelFiles))
		if s.inspect(r, id).flaw == nil {
			break // The copies after it are never used.
		}
	}
	return err
}

// Scrub reads the files of a share that have not been read lately, and fails if one is damaged. It
// takes one at a time, since a runner is loading beside it.
func (s *Store) Scrub(ctx context.Context, dir string, share cluster.Share) error {
	return s.verifyAll(ctx, dir, expectedFor(dir, []cluster.Share{share}), time.Now().Add(-scrubEvery), 1)
}

// Damaged has a value whenever a file has been found damaged since the last was taken.
func (s *Store) Damaged() <-chan struct{} { return s.damaged }

// expectedIn returns a folder's files with the hashes that they should have. Where none is known, a
// file can only be checked for its syntax.
func expectedIn(dir string) []file {
	if m, err := readManifest(dir); !errors.Is(err, fs.ErrNotExist) {
		return m.Files
	}
	files, _, _ := listFolder(dir)
	files = slices.DeleteFunc(files, func(f file) bool { return !matches(f.Path, ownPatterns) && !ofDiffusion(f.Path) })
	for i, f := range files {
		target, _ := os.Readlink(f.in(dir))
		if match := blobLink.FindStringSubmatch(target); match != nil {
			files[i].Hash = match[1]
		}
	}
	return files
}

func expectedFor(dir string, shares []cluster.Share) []file {
	files := expectedIn(dir)
	if slices.Contains(shares, cluster.WholeModel) {
		return files
	}
	headers, _ := readHeaders(folderSource(dir, "", files)) // Without them, every share needs every file.
	return slices.DeleteFunc(files, func(f file) bool {
		described := cluster.File{Holds: shareIn(headers[f.Path])}
		return !slices.ContainsFunc(shares, func(share cluster.Share) bool { return share.Needs(described) })
	})
}

// verifyAll is verify for so many files at once. It fails with the damage that is known after that.
func (s *Store) verifyAll(ctx context.Context, dir string, files []file, since time.Time, most int) error {
	inParallel(files, most, func(f file) { s.verify(ctx, dir, f, since, io.Discard) })
	if damage := s.damageIn(dir, "", files); len(damage) > 0 {
		return errors.New(damage[0].String())
	}
	return context.Cause(ctx)
}

// verify reads a file unless it has a verdict that still holds, and that is no older than since. It
// shows work all that it reads.
func (s *Store) verify(ctx context.Context, dir string, f file, since time.Time, work io.Writer) {
	settled := func(state string) bool {
		last := s.verdicts.get(dir, f.Path)
		return last.State == state && !last.at.Before(since)
	}
	if state, _, exists := stateOf(f, dir); !exists || settled(state) {
		return
	}
	turn, _ := s.reading.LoadOrStore(f.in(dir), new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	state, size, exists := stateOf(f, dir)
	if !exists || settled(state) {
		return
	}
	damage, err := s.examine(ctx, dir, f, size, work)
	if errors.Is(err, syscall.EIO) {
		damage, err = "the disk cannot read it", nil
	}
	// Any other failure says nothing against the file, and the runner will meet it too.
	if err == nil && s.verdicts.set(dir, f.Path, verdict{state, damage, time.Now()}) && damage != "" {
		select {
		case s.damaged <- struct{}{}:
		default:
		}
	}
}

// examine returns what is wrong with a file. People edit settings, so those need only be well-formed.
func (s *Store) examine(ctx context.Context, dir string, f file, size int64, work io.Writer) (damage string, err error) {
	if f.Hash != "" && size == f.Size {
		if sound, err := f.hashesRight(ctx, f.in(dir), work); sound || err != nil {
			return "", err
		}
	}
	switch strict := f.Hash != "" && !matches(f.Path, settingsPatterns); {
	case strict && size != f.Size:
		return fmt.Sprintf("it has %d bytes, not %d", size, f.Size), nil
	case strict:
		return "it does not match its hash", nil
	case size == 0 && f.Size > 0:
		return "it is empty", nil
	}
	if damage, err = f.malformed(dir, size); damage == "" && err == nil && f.Hash != "" {
		// Damage that leaves a file well-formed looks the same.
		s.config.Log.Warn(f.in(dir) + ` is not as it was downloaded, and is taken for an edit. If it is none, delete it and run "exo pull"`)
	}
	return damage, err
}

// malformed judges a template only if it is known to have changed, since it reads Jinja but roughly.
func (f file) malformed(dir string, size int64) (damage string, err error) {
	changedTemplate := strings.HasSuffix(f.Path, ".jinja") && f.Hash != ""
	if (!changedTemplate && !strings.HasSuffix(f.Path, ".json")) || size > maxMetadataBytes {
		return "", nil
	}
	data, err := os.ReadFile(f.in(dir))
	switch data = plainUTF8(data); {
	case err != nil:
		return "", err
	case changedTemplate && endsEarly(data):
		return "it ends inside a tag or a block", nil
	case changedTemplate || json.Valid(data):
		return "", nil
	}
	if err := json.Unmarshal(nonFinite.ReplaceAll(data, []byte("${1}null")), new(json.RawMessage)); err != nil {
		return fmt.Sprintf("it is not valid JSON (%v)", err), nil
	}
	return "", nil
}

// trust records that a file has just been checked on its way into the folder.
func (s *Store) trust(dir string, f file) {
	if state, _, exists := stateOf(f, dir); exists {
		s.verdicts.set(dir, f.Path, verdict{State: state, at: time.Now()})
	}
}

// damageOf returns what is known to be wrong with a file as it is now. It reads nothing.
func (s *Store) damageOf(dir string, f file) string {
	if last := s.verdicts.get(dir, f.Path); last.Damage != "" {
		if state, _, _ := stateOf(f, dir); state == last.State {
			return last.Damage
		}
	}
	return ""
}

func (s *Store) damageIn(dir string, id cluster.ModelID, files []file) (all []cluster.Damage) {
	for _, f := range files {
		if reason := s.damageOf(dir, f); reason != "" {
			all = append(all, cluster.Damage{Model: id, Dir: dir, Path: f.Path, Reason: reason})
		}
	}
	return all
}

// glance returns a folder's known damage, and that which is quickly found: in settings and in sizes.
// In a folder that is no model, it also suspects the weight files whose headers make no sense.
func (s *Store) glance(dir string, id cluster.ModelID, isModel bool) []cluster.Damage {
	files := expectedIn(dir)
	garbled := func(f file) bool {
		_, err := readTensors(folderSource(dir, id, files), f)
		return err != nil
	}
	for _, f := range files {
		size, _ := sizeOf(f.in(dir))
		if matches(f.Path, settingsPatterns) || size != f.Size || (!isModel && filepath.Ext(f.Path) == ".safetensors" && garbled(f)) {
			s.verify(context.Background(), dir, f, time.Time{}, io.Discard)
		}
	}
	return s.damageIn(dir, id, files)
}

// present is [file.onDisk], except that a damaged file counts for nothing.
func (s *Store) present(dir string, f file) (bytes int64, whole bool) {
	if s.damageOf(dir, f) != "" {
		return f.partialIn(dir), false
	}
	return f.onDisk(dir)
}

func (s *Store) bytesPresent(dir string, files []file) (total int64) {
	for _, f := range files {
		bytes, _ := s.present(dir, f)
		total += bytes
	}
	return total
}
