// Package models finds models on this machine's disks, describes them in cards, and downloads them from the hub
// or from other nodes. It decides which source to use, and leaves the work to its internal packages. Each imports
// only ones that are listed after it:
//
//   - hub: the Hugging Face hub's HTTP client
//   - peer: the protocol between nodes
//   - disk: the folders in the models directories
//   - foreign: the GGUF models of Ollama, LM Studio and others
//   - download: one file, resumably
//   - integrity: damaged files, and the hash cache
//   - inspect: cards, from config.json and safetensors or GGUF headers
//   - manifest: the list of a model's files and hashes
//   - layout: ids and file names
package models

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"exo/core/cluster"
	"exo/storage/models/internal/disk"
	"exo/storage/models/internal/hub"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/peer"
)

// Config says where models are kept and where they come from.
type Config struct {
	// DefaultDir is the first writable root. It is created when first needed.
	DefaultDir string
	// Dirs are more writable roots, used only while they exist.
	Dirs []string
	// ReadOnlyDirs are searched first and never changed, even if also listed as writable.
	ReadOnlyDirs []string
	// HubCache is the Hugging Face libraries' cache. It is searched after the roots and never changed.
	HubCache string
	// OllamaDirs and LMStudioDirs are those programs' models directories. They are never changed.
	OllamaDirs, LMStudioDirs []string
	// HashCacheDir remembers which files have been checked against their hashes, from one run to the next.
	HashCacheDir string
	// Endpoint is the hub or a mirror of it, by default https://huggingface.co.
	// Token is sent there and nowhere else.
	Endpoint, Token string
	// Offline forbids every request to the hub. NoDownloads forbids fetching models, but not their cards.
	Offline, NoDownloads bool
	Log                  *slog.Logger
}

// ErrUnknownModel is wrapped by errors that a retry will not cure: the id is malformed, or names nothing that
// this node can get and run.
var ErrUnknownModel = layout.ErrUnknownModel

// CheckID rejects what cannot name a repository on the hub.
func CheckID(id string) error { return layout.CheckID(id) }

// IsPath reports whether a name on the command line means a folder or a GGUF file.
func IsPath(name string) bool {
	if _, _, parts := cluster.GGUFPart(name); parts > 0 && !cluster.IsHubAddress(name) {
		_, err := os.Stat(name) // A few repositories are named like files, and a tag may be a file's name.
		if err == nil || (strings.Count(name, "/") != 1 && !strings.Contains(name, ":")) {
			return true
		}
	}
	return filepath.IsAbs(name) || strings.HasPrefix(name, ".")
}

// A Store is the models that a node has or can get. Its methods may be called from any goroutine.
type Store struct {
	config  Config
	disk    *disk.Store
	hub     *hub.Client
	server  *peer.Server
	spoiled sync.Map // the hashes of the GGUF files whose pieces have failed to add up
}

// New returns a store. It touches neither disk nor network.
func New(config Config) *Store {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	folders := disk.New(disk.Config{
		DefaultDir: config.DefaultDir, Dirs: config.Dirs, ReadOnlyDirs: config.ReadOnlyDirs,
		OllamaDirs: config.OllamaDirs, LMStudioDirs: config.LMStudioDirs,
		HubCache: config.HubCache, HashCacheDir: config.HashCacheDir, Log: config.Log,
	})
	return &Store{config: config, disk: folders, hub: hub.New(config.Endpoint, config.Token, config.Log), server: peer.NewServer(folders)}
}

// Scan lists the complete and the partial models.
func (s *Store) Scan() cluster.Inventory {
	inventory := s.disk.Scan()
	inventory.Offline, inventory.NoDownloads = s.config.Offline, s.config.NoDownloads
	return inventory
}

// Link adds the model in any folder or GGUF file to the store, without copying it, and returns its id.
func (s *Store) Link(path string) (cluster.ModelID, error) { return s.disk.Link(path) }

// Linked returns the id under which a folder or GGUF file was added.
func (s *Store) Linked(path string) (cluster.ModelID, error) { return s.disk.Linked(path) }

// Template returns a model's chat template from the files on this machine, or "" if the model has none.
func (s *Store) Template(id cluster.ModelID) (string, error) {
	if err := CheckID(string(id)); err != nil {
		return "", err
	}
	return s.disk.Template(id)
}

// Create adds a model that fill writes into a folder.
func (s *Store) Create(id cluster.ModelID, bytes int64, fill func(dir string) error) (cluster.LocalModel, error) {
	return s.disk.Create(id, bytes, fill)
}

// Delete removes a model from every writable directory.
func (s *Store) Delete(id cluster.ModelID) error { return s.disk.Delete(id) }

// Downloaded counts the models that exo has downloaded, in whole or in part.
func (s *Store) Downloaded() (count int, bytes int64) { return s.disk.Downloaded() }

// DeleteDownloads removes what exo has downloaded and its links to users' models, and no other file.
func (s *Store) DeleteDownloads() error { return s.disk.DeleteDownloads() }

// Verify hashes all files of a model, and fails if one is damaged.
func (s *Store) Verify(ctx context.Context, id cluster.ModelID) error { return s.disk.Verify(ctx, id) }

// Scrub hashes the files of a share that have not been hashed lately, and fails if one is damaged.
func (s *Store) Scrub(ctx context.Context, id cluster.ModelID, dir string, share cluster.Share) error {
	return s.disk.Scrub(ctx, id, dir, share)
}

// Damaged receives a value after a file has been found damaged.
func (s *Store) Damaged() <-chan struct{} { return s.disk.Damaged() }

// Serve answers the request of another node's [Source.Peer]. It serves nothing but the files of models.
func (s *Store) Serve(ctx context.Context, request []byte, to io.Writer) {
	s.server.Serve(ctx, request, to)
}
