package traces

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/google/renameio/v2"

	"exo/http/internal/jsonio"
)

const (
	keptTraces = 100
	// formatDir versions the file format. Python exo's traces are in the parent directory, and are left
	// alone.
	formatDir = "v1"
)

var taskID = regexp.MustCompile(`^[\w.-]{1,128}$`)

// A Store keeps the latest traces under Dir, a file for each. It is safe for concurrent use.
type Store struct {
	Dir    string
	adding sync.Mutex
}

type entry struct {
	header
	size int64
}

func fileName(task string) string { return "trace_" + task + ".json" }

func (s *Store) path(task string) (string, error) {
	if !taskID.MatchString(task) {
		return "", jsonio.Invalid("", "%.140q is not the id of a task", task)
	}
	return filepath.Join(s.Dir, formatDir, fileName(task)), nil
}

func (s *Store) add(t trace) error {
	path, err := s.path(t.Task)
	if err != nil {
		return err
	}
	data := t.encode()
	s.adding.Lock()
	defer s.adding.Unlock()
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	entries, err := s.list()
	for _, old := range entries[min(len(entries), keptTraces):] {
		_, failure := s.remove(old.Task)
		err = errors.Join(err, failure)
	}
	return err
}

// list returns the newest first. It skips files that are damaged or have just been deleted.
func (s *Store) list() (entries []entry, err error) {
	dir := filepath.Join(s.Dir, formatDir)
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if e, err := readEntry(filepath.Join(dir, file.Name())); err == nil && fileName(e.Task) == file.Name() {
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return b.Created.Compare(a.Created) })
	return entries, err
}

func readEntry(path string) (entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return entry{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return entry{}, err
	}
	h, err := decodeHeader(file)
	return entry{h, info.Size()}, err
}

func (s *Store) read(task string) ([]byte, error) {
	path, err := s.path(task)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &jsonio.Problem{
			Status:  http.StatusNotFound,
			Message: "this node has no trace of task " + task + "; the node that took the request keeps one if it runs with --trace",
		}
	}
	return data, err
}

func (s *Store) remove(task string) (found bool, err error) {
	path, err := s.path(task)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
