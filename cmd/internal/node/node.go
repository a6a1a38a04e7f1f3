// Package node runs a node: it builds the adapters, feeds the core their inputs, and routes its effects to
// them. Decisions belong in the core, where the simulator tests them.
package node

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"exo/cmd/internal/console"
	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/http"
	"exo/http/metrics"
	"exo/native/awake"
	"exo/native/engine"
	"exo/native/hardware"
	"exo/native/runner"
	"exo/storage/catalog"
	"exo/storage/eventlog"
	"exo/storage/models"
	"exo/transport"
)

// A Node is a running node.
type Node struct {
	*loop
	// APIAddr is not valid if the node serves no API.
	APIAddr, MeshAddr netip.AddrPort

	settings      settings.Settings
	boot          cluster.BootID
	name, release string
	restart       func() error
	log           *slog.Logger
	recent        *console.Recent
	// skippedCards is nil until the custom cards have been read.
	skippedCards atomic.Pointer[[]string]

	eventLog    *eventlog.Log
	mesh        *transport.Mesh
	models      *models.Store
	engine      *engine.Engine
	runners     *runner.Supervisor
	runnerPorts runner.PortHolder
	diskCache   runner.DiskCache
	certificate *trust.Certificate // nil without HTTPS
	keys        *http.Keyring
	machine     machine
	keeper      *awake.Keeper

	// background is the context of the goroutines in tasks.
	background  context.Context
	tasks       sync.WaitGroup
	fetches     map[effect.FetchID]*fetch // used only on the loop
	inventoryMu sync.Mutex                // keeps scans in order
	templateMu  sync.Mutex                // a GGUF header takes many MiB to read, and any key may ask
	closers     []func()
}

// Start starts a node. The key may be nil. It calls restart when a user asks for that.
func Start(s settings.Settings, key *trust.Key, release string, out *console.Console, restart func() error) (_ *Node, err error) {
	n := &Node{
		settings: s, release: release, restart: restart, log: out.Log, recent: out.Recent,
		fetches: map[effect.FetchID]*fetch{}, models: OpenModels(s, out.Log), keeper: awake.New(out.Log),
	}
	defer func() {
		if err != nil {
			n.close()
		}
	}()
	guard, err := newGuard(s, key)
	if err != nil {
		return nil, err
	}
	n.keys = guard.Keys
	n.onClose(n.runnerPorts.Close)
	n.openMachine()
	identity, err := transport.LoadIdentity(s.Identity)
	if err != nil {
		return nil, err
	}
	listener, err := n.listen()
	if err != nil {
		return nil, err
	}
	if err := n.openCore(identity.ID, key); err != nil {
		return nil, err
	}
	if err := n.openMesh(identity, key, guard); err != nil {
		return nil, err
	}
	n.openWorker(identity)
	n.tasks.Go(func() { n.keeper.Run(n.background) })
	go n.run()
	n.tasks.Go(n.watchMachine)
	if listener != nil {
		n.serve(listener, guard, out.Requests)
	}
	return n, nil
}

// Stop shuts down gracefully, and returns when every goroutine and runner has ended.
func (n *Node) Stop() {
	n.emit(input.Shutdown{})
	<-n.stopped
	n.close()
}

func (n *Node) close() {
	for _, undo := range slices.Backward(n.closers) {
		undo()
	}
}

func (n *Node) onClose(do func()) { n.closers = append(n.closers, do) }

func listenError(what, flag string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot start %s: %w; stop the other program, or choose another %s", what, err, flag)
	}
	return fmt.Errorf("cannot start %s: %w", what, err)
}

func (n *Node) openCore(id cluster.NodeID, key *trust.Key) error {
	memory, err := n.memory()
	if err != nil {
		return fmt.Errorf("cannot measure memory: %w", err)
	}
	eventLog, contents, err := eventlog.Open(n.settings.EventLog, n.log)
	if err != nil {
		return err
	}
	n.eventLog = eventLog
	n.onClose(func() {
		if err := eventLog.Close(); err != nil {
			n.log.Warn("cannot close the event log", "error", err)
		}
	})
	profile := n.profile()
	n.name, n.boot = profile.Name, cluster.BootID(rand.Uint64()|1)
	n.loop = newLoop(core.Config{
		Self:        cluster.Member{Node: id, Boot: n.boot},
		Entropy:     cryptorand.Text(),
		ClusterKey:  key.Fingerprint(),
		Open:        n.settings.Open,
		ForceMaster: n.settings.ForceMaster,
		Profile:     profile,
		Memory:      memory,
		KeepAlive:   n.settings.KeepAlive,
		Library:     catalog.Library(),
		Snapshot:    contents.Snapshot,
		Entries:     contents.Entries,
	}, metrics.New(n.release), n.perform)
	return nil
}

func (n *Node) openMesh(identity transport.Identity, key *trust.Key, guard http.Guard) (err error) {
	s := n.settings
	n.mesh, err = transport.Listen(transport.Config{
		Identity: identity, Bind: s.Bind, Port: int(s.MeshPort), Namespace: s.Namespace, Release: n.release,
		Peers: s.Peers, Discovery: !s.NoDiscovery, DiscoveryPort: int(s.DiscoveryPort),
		Name: n.name, Gate: n.loop, Key: key.Mesh(), Local: guard.Local, Open: guard.Open,
		Log: n.log, Emit: n.emit, Receive: n.receive, Files: n.models.Serve, KVChunks: n.receiveKVChunks, Channel: n.dialChannel,
	})
	if err != nil {
		return listenError("the mesh", "--mesh-port", err)
	}
	n.onClose(n.mesh.Close)
	n.MeshAddr = n.mesh.Addr()
	return nil
}

func (n *Node) openWorker(identity transport.Identity) {
	s := n.settings
	// Another release may compute or lay out KV differently.
	derive := func(model string) []byte { return identity.Derive("exo disk cache " + n.release + " " + model) }
	if n.diskCache = (runner.DiskCache{Dir: s.DiskCacheDir, Bytes: int64(s.DiskCache), Derive: derive}); s.DiskCache == 0 {
		n.clearDiskCache()
	}
	n.engine = engine.New(engine.Config{
		Dir: s.Engine, Backend: hardware.Backend(), Accelerator: n.machine.llama.Accelerator, NeedsGPU: s.GPUOnly || s.GGUFDevice != "", Log: n.log,
	})
	n.runners = runner.New(runner.Config{
		CommandFor: n.engine.CommandFor, Threads: s.Threads, MaxBatch: s.MaxBatch, FastSynch: s.FastSynch,
		NoPrefixCache: s.NoPrefixCache, NoSpeculation: s.NoSpeculation, CheckRDMA: n.checkRDMA, SendKV: n.sendKVChunks,
		DiskCache: n.diskCache, Tunnel: n.mesh.Tunnel, Log: n.log, Emit: n.emit,
	})
	n.onClose(n.runners.Close)

	var cancel context.CancelFunc
	n.background, cancel = context.WithCancel(context.Background())
	n.onClose(func() {
		cancel()
		n.tasks.Wait()
	})
}

func (n *Node) clearDiskCache() {
	if err := n.diskCache.Clear(); err != nil {
		n.log.Warn("cannot clear the disk cache", "error", err)
	}
}

// PrepareEngine builds a Python environment now, instead of when the first shard needs it.
func (n *Node) PrepareEngine(ctx context.Context, environment cluster.Environment) error {
	format := cluster.Safetensors
	if environment == cluster.LlamaEnvironment {
		format = cluster.GGUF
	}
	if (environment == cluster.ImageEnvironment && !n.settings.ImageModels) || !n.machine.Profile().Runs(format) {
		return nil // Other nodes may hold the model.
	}
	return n.prepareEngine(ctx, environment)
}
