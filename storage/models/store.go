// Package models finds language models on this machine's disks, describes them in cards, and
// downloads them from a Hugging Face hub.
package models

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
)

// Config says where models are kept and where they come from.
type Config struct {
	// DefaultDir is the first writable root. It is created when first needed.
	DefaultDir string
	// Dirs are more writable roots, used only while they exist.
	Dirs []string
	// ReadOnlyDirs are searched first and never changed, even if also listed as writable.
	ReadOnlyDirs []string
	// Endpoint is the hub or a mirror of it, by default https://huggingface.co.
	// Token is sent there and nowhere else.
	Endpoint, Token string
	// Offline forbids every request. NoDownloads forbids fetching models, but not their cards.
	Offline, NoDownloads bool
	Log                  *slog.Logger
}

// ErrUnknownModel is wrapped by errors that asking again will not cure: the id is malformed, or
// names nothing that this node can get and run.
var ErrUnknownModel = errors.New("unknown model")

// unknownError is an [ErrUnknownModel] with a message of its own.
type unknownError string

func (e unknownError) Error() string { return string(e) }
func (unknownError) Unwrap() error   { return ErrUnknownModel }

func unknown(format string, args ...any) error { return unknownError(fmt.Sprintf(format, args...)) }

// A Store is the models that a node has or can get. Its methods may be called from any goroutine.
type Store struct {
	config    Config
	roots     []root // In the order of lookup.
	hub       *hub
	diskSpace func(dir string) (space, error)

	mu          sync.Mutex
	inspections map[string]inspection // By folder.
}

// A root is a directory that holds a folder for each model.
type root struct {
	dir      string
	readOnly bool
}

// New returns a store. It touches neither disk nor network.
func New(config Config) *Store {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	s := &Store{config: config, hub: newHub(config), diskSpace: diskSpace, inspections: map[string]inspection{}}
	for i, dir := range slices.Concat(config.ReadOnlyDirs, []string{config.DefaultDir}, config.Dirs) {
		listed := slices.ContainsFunc(s.roots, func(r root) bool { return r.dir == filepath.Clean(dir) })
		if dir != "" && !listed {
			s.roots = append(s.roots, root{dir: filepath.Clean(dir), readOnly: i < len(config.ReadOnlyDirs)})
		}
	}
	return s
}
