// Package models finds language models on this machine's disks, describes them in cards, and
// copies them from a Hugging Face hub or from other nodes.
package models

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Config says where models are kept and where they come from.
type Config struct {
	// DefaultDir is the first writable root. It is created when first needed.
	DefaultDir string
	// Dirs are more writable roots, used only while they exist.
	Dirs []string
	// ReadOnlyDirs are searched first and never changed, even if also listed as writable.
	ReadOnlyDirs []string
	// HubCache is the Hugging Face libraries' cache. It is searched last and never changed.
	HubCache string
	// VerdictsDir remembers which files have been checked against their hashes, from one run to the next.
	VerdictsDir string
	// Endpoint is the hub or a mirror of it, by default https://huggingface.co.
	// Token is sent there and nowhere else.
	Endpoint, Token string
	// Offline forbids every request to the hub. NoDownloads forbids fetching models, but not their cards.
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

	verdicts verdicts
	reading  sync.Map      // A mutex for each file that has been verified, by path.
	damaged  chan struct{} // Holds a token once damage has been found.

	serving chan struct{} // Holds a token for each peer's question that is being answered.
	served  progress      // Of all the answers together.
	// diskStallLimit is how long an answer may wait for a disk that gives nothing.
	diskStallLimit time.Duration
	hashes         sync.Map // Of files without a manifest, by path, size and time.
}

// A root is a directory that holds a folder for each model.
type root struct {
	dir      string
	readOnly bool
	hubCache bool // It has the layout of the Hugging Face libraries' cache.
}

// New returns a store. It touches neither disk nor network.
func New(config Config) *Store {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	s := &Store{config: config, hub: newHub(config), diskSpace: diskSpace, inspections: map[string]inspection{}, serving: make(chan struct{}, maxServed)}
	s.verdicts.dir, s.verdicts.folders, s.damaged = config.VerdictsDir, map[string]map[string]verdict{}, make(chan struct{}, 1)
	s.diskStallLimit = 3 * peerStallLimit // A sleeping disk or a network share may take that long to wake.
	for i, dir := range slices.Concat(config.ReadOnlyDirs, []string{config.DefaultDir}, config.Dirs) {
		listed := slices.ContainsFunc(s.roots, func(r root) bool { return r.dir == filepath.Clean(dir) })
		if dir != "" && !listed {
			s.roots = append(s.roots, root{dir: filepath.Clean(dir), readOnly: i < len(config.ReadOnlyDirs)})
		}
	}
	if config.DefaultDir != "" {
		s.roots = append(s.roots, root{dir: filepath.Join(config.DefaultDir, linksDir), readOnly: true})
	}
	if config.HubCache != "" {
		s.roots = append(s.roots, root{dir: config.HubCache, readOnly: true, hubCache: true})
	}
	return s
}
