// Package host runs a node: it builds the adapters, feeds the core their inputs, and routes its
// effects to them. It decides nothing, for the simulator would not see it.
package host

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	nethttp "net/http"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/core"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
	"exo/http"
	"exo/http/metrics"
	"exo/native/engine"
	"exo/native/hardware"
	"exo/native/runner"
	"exo/storage/eventlog"
	"exo/storage/models"
	"exo/transport"
)

// A Host is a running node.
type Host struct {
	*loop
	// APIAddr is not valid if the node serves no API.
	APIAddr, MeshAddr netip.AddrPort

	settings      settings.Settings
	name, release string
	log           *slog.Logger

	eventLog    *eventlog.Log
	mesh        *transport.Mesh
	models      *models.Store
	engine      *engine.Engine
	runners     *runner.Supervisor
	server      *nethttp.Server
	certificate *trust.Certificate // nil without HTTPS
	keys        *http.Keyring
	machine     machine
	stayAwake   func(bool)

	// background is the context of everything that tasks waits for.
	background context.Context
	tasks      sync.WaitGroup
	fetches    map[effect.FetchID]*fetch // the loop's
	shelfMu    sync.Mutex                // keeps an old scan from overtaking a newer one
	closers    []func()
}

// Start starts a node. The key may be nil, and the logs must never block.
func Start(s settings.Settings, key *trust.Key, release string, log, requestLog *slog.Logger) (_ *Host, err error) {
	h := &Host{settings: s, release: release, log: log, fetches: map[effect.FetchID]*fetch{}, models: OpenModels(s, log)}
	defer func() {
		if err != nil {
			h.close()
		}
	}()
	gate, err := newGate(s, key)
	if err != nil {
		return nil, err
	}
	h.keys = gate.Keys
	h.openMachine()
	identity, err := transport.LoadIdentity(s.Identity)
	if err != nil {
		return nil, err
	}
	listener, err := h.listen()
	if err != nil {
		return nil, err
	}
	if err := h.openCore(identity.ID, key); err != nil {
		return nil, err
	}
	if err := h.openMesh(identity, key, gate); err != nil {
		return nil, err
	}
	h.openWorker()
	h.startKeeper()
	go h.run()
	h.tasks.Go(h.watchMachine)
	if listener != nil {
		h.serve(listener, gate, requestLog)
	}
	return h, nil
}

// Stop hands the node's work over, and returns when nothing of it is left.
func (h *Host) Stop() {
	h.emit(input.Shutdown{})
	<-h.stopped
	h.close()
}

func (h *Host) close() {
	for _, undo := range slices.Backward(h.closers) {
		undo()
	}
}

func (h *Host) onClose(do func()) { h.closers = append(h.closers, do) }

func listenError(what, flag string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot start %s: %w; stop the other program, or choose another %s", what, err, flag)
	}
	return fmt.Errorf("cannot start %s: %w", what, err)
}

func (h *Host) openCore(id wire.NodeID, key *trust.Key) error {
	memory, err := h.memory()
	if err != nil {
		return fmt.Errorf("cannot measure memory: %w", err)
	}
	eventLog, contents, err := eventlog.Open(h.settings.EventLog, h.log)
	if err != nil {
		return err
	}
	h.eventLog = eventLog
	h.onClose(func() {
		if err := eventLog.Close(); err != nil {
			h.log.Warn("cannot close the event log", "error", err)
		}
	})
	profile := h.profile()
	h.name = profile.Name
	h.loop = newLoop(core.Config{
		Self:        wire.Member{Node: id, Boot: wire.BootID(rand.Uint64() | 1)},
		Entropy:     cryptorand.Text(),
		ClusterKey:  key.Fingerprint(),
		Open:        h.settings.Open,
		ForceMaster: h.settings.ForceMaster,
		Profile:     profile,
		Memory:      memory,
		KeepAlive:   h.settings.KeepAlive,
		Snapshot:    contents.Snapshot,
		Entries:     contents.Entries,
	}, metrics.New(h.release), h.perform)
	return nil
}

func (h *Host) openMesh(identity transport.Identity, key *trust.Key, gate http.Guard) (err error) {
	s := h.settings
	h.mesh, err = transport.Listen(transport.Config{
		Identity: identity, Bind: s.Bind, Port: int(s.MeshPort), Namespace: s.Namespace, Release: h.release,
		Peers: s.Peers, Discovery: !s.NoDiscovery, DiscoveryPort: int(s.DiscoveryPort),
		Name: h.name, Gate: h.loop, Key: key.Mesh(), Local: gate.Local, Open: gate.Open,
		Log: h.log, Emit: h.emit, Files: h.models.Serve, Parcels: h.takeParcels,
	})
	if err != nil {
		return listenError("the mesh", "--mesh-port", err)
	}
	h.onClose(h.mesh.Close)
	h.MeshAddr = h.mesh.Addr()
	return nil
}

func (h *Host) openWorker() {
	s := h.settings
	h.engine = engine.New(engine.Config{Dir: s.Engine, Backend: hardware.Backend(), Log: h.log})
	h.runners = runner.New(runner.Config{
		CommandFor: h.engine.CommandFor, Threads: s.Threads, MaxBatch: s.MaxBatch, FastSynch: s.FastSynch,
		NoPrefixCache: s.NoPrefixCache, NoSpeculation: s.NoSpeculation, CheckRDMA: h.checkRDMA, Ship: h.ship, Log: h.log, Emit: h.emit,
	})
	h.onClose(h.runners.Close)

	var cancel context.CancelFunc
	h.background, cancel = context.WithCancel(context.Background())
	h.onClose(func() {
		cancel()
		h.tasks.Wait()
	})
}

// PrepareEngine builds a stack's environment now, and not when the first shard needs it.
func (h *Host) PrepareEngine(ctx context.Context, stack wire.Stack) error {
	if stack == wire.ImageStack && !h.settings.ImageModels {
		return nil // Other nodes may hold the model.
	}
	return h.engine.PrepareFor(ctx, stack)
}
