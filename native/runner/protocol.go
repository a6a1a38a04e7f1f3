package runner

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
)

// The protocol is described in docs/internals/runner.md, and its other half is exo_runner.protocol.
const (
	protocolVersion = 1
	headerBytes     = 4
	maxFrameBytes   = 64 << 20
)

// A command goes to a runner. Exactly one field is set.
type command struct {
	Start          *start               `json:"start,omitempty"`
	Job            *inference.Job       `json:"job,omitempty"`
	Cancel         *cancel              `json:"cancel,omitempty"`
	Budget         *budget              `json:"budget,omitempty"`
	PrefillLocally *cancel              `json:"cancel_remote_prefill,omitempty"`
	Migrate        *inference.Migration `json:"migrate,omitempty"`
	Detach         bool                 `json:"detach,omitempty"`
	Route          *route               `json:"route,omitempty"`
}

type start struct {
	Version         int           `json:"version"`
	Dir             string        `json:"dir"`
	ContextLength   int           `json:"context_length"`
	Generation      string        `json:"generation"`
	Rank            int           `json:"rank"`
	Shards          []shard       `json:"shards"`
	Transfer        cluster.DType `json:"transfer"`
	Threads         int           `json:"threads"`
	MaxBatch        int           `json:"max_batch"`
	FastSynch       bool          `json:"fast_synch"`
	PrefixCache     bool          `json:"prefix_cache"`
	DiskCache       *diskCache    `json:"disk_cache,omitempty"`
	Speculation     bool          `json:"speculation"`
	DraftDir        string        `json:"draft_dir,omitempty"`
	Weights         []string      `json:"weights,omitempty"`
	DraftWeights    []string      `json:"draft_weights,omitempty"`
	KVBits          int           `json:"kv_bits,omitempty"`
	Tensor          bool          `json:"tensor,omitempty"`
	Multimodal      bool          `json:"multimodal,omitempty"`
	TowerDir        string        `json:"tower_dir,omitempty"`
	DiffusionFamily string        `json:"diffusion_family,omitempty"`
	Pooling         cluster.Kind  `json:"pooling,omitempty"`
	Secret          string        `json:"secret,omitempty"`
	Open            bool          `json:"open,omitempty"`
	Standby         bool          `json:"standby,omitempty"`
}

type shard struct {
	StartLayer  int      `json:"start_layer"`
	EndLayer    int      `json:"end_layer"`
	IP          string   `json:"ip"`
	RingPort    int      `json:"ring_port"`
	PlanPort    int      `json:"plan_port"`
	Devices     []string `json:"devices,omitempty"`
	Coordinator string   `json:"coordinator,omitempty"`
	CacheBytes  int64    `json:"cache_bytes,omitempty"`
}

type cancel struct {
	Request inference.RequestID `json:"request"`
	Attempt uint64              `json:"attempt"`
}

type budget struct {
	Bytes []int64 `json:"bytes"`
}

// A report comes from a runner. Exactly one field is set.
type report struct {
	Beat          *beat                     `json:"beat,omitempty"`
	Step          []inference.Output        `json:"step,omitempty"`
	Load          *load                     `json:"load,omitempty"`
	RemotePrefill *inference.PrefillRequest `json:"remote_prefill,omitempty"`
	Raised        *raised                   `json:"raised,omitempty"`
}

type beat struct {
	Phase        cluster.Phase `json:"phase"`
	Progress     uint64        `json:"progress"`
	LayersLoaded int           `json:"layers_loaded"`
	Unreachable  []int         `json:"unreachable,omitempty"`
	// GPUBytes is what MLX holds on a GPU, which the resident size leaves out.
	GPUBytes  int64    `json:"gpu_bytes"`
	Fallbacks []string `json:"fallbacks,omitempty"`
	Restarts  int      `json:"restarts,omitempty"`
	Slots     []int    `json:"slots,omitempty"`
}

// Fallbacks are bounded because they become metric labels, and travel in every node status.
const maxFallbacks, maxFallbackBytes = 16, 64

func (b beat) boundedFallbacks() (names []string) {
	for _, name := range b.Fallbacks[:min(len(b.Fallbacks), maxFallbacks)] {
		names = append(names, strings.ToValidUTF8(name[:min(len(name), maxFallbackBytes)], ""))
	}
	return names
}

type load struct {
	Running  int `json:"running"`
	Waiting  int `json:"waiting"`
	CacheUse int `json:"cache_use"`
}

type raised struct {
	Error string `json:"error"`
	Ring  bool   `json:"ring"`
}

// generationName is in full. Generation.String abbreviates, and ranks must not mistake one for another.
func generationName(g cluster.Generation) string {
	return fmt.Sprintf("%s.%d.%d", g.Session.Master, g.Session.Term, g.Index)
}

func startCommand(e effect.StartRunner, config Config) command {
	s := start{
		Version:       protocolVersion,
		Dir:           e.Dir,
		ContextLength: e.Card.ContextLength,
		Generation:    generationName(e.Assignment.Generation),
		Rank:          e.Rank,
		Transfer:      e.Assignment.Transfer,
		Threads:       config.Threads,
		MaxBatch:      config.MaxBatch,
		FastSynch:     config.FastSynch,
		PrefixCache:   !config.NoPrefixCache,
		DiskCache:     config.DiskCache.of(e.Card),
		Speculation:   !config.NoSpeculation,
		DraftDir:      e.DraftDir,
		Weights:       e.Weights,
		DraftWeights:  e.DraftWeights,
		KVBits:        e.KVBits,
		Tensor:        e.Assignment.Tensor,
		Multimodal:    e.Card.Kind == cluster.MultimodalModel,
		TowerDir:      e.TowerDir,
		Secret:        e.Secret,
		Open:          e.Open,
		Standby:       e.Standby,
	}
	if e.Card.Kind.Diffusion() {
		s.DiffusionFamily = e.Card.Family
	}
	if e.Card.Kind.Pools() {
		s.Pooling = e.Card.Kind
	}
	for _, each := range e.Assignment.Shards {
		s.Shards = append(s.Shards, shard{each.StartLayer, each.EndLayer, each.IP, each.RingPort, each.PlanPort, each.Devices, each.Coordinator, each.CacheBytes})
	}
	return command{Start: &s}
}

func (c command) frame() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // A prompt full of markup would grow sixfold.
	if err := encoder.Encode(c); err != nil {
		return nil, err
	}
	body := bytes.TrimSpace(text.Bytes())
	if len(body) > maxFrameBytes {
		return nil, fmt.Errorf("it takes %d bytes, and the limit is %d", len(body), maxFrameBytes)
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...), nil
}

// readReport returns io.EOF when the pipe closes, even within a frame: that is how a kill looks.
// No other error quotes the frame, which may hold a user's text.
func readReport(pipe io.Reader) (report, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(pipe, header[:]); err != nil {
		return report{}, io.EOF
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxFrameBytes {
		return report{}, fmt.Errorf("a frame of %d bytes", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(pipe, body); err != nil {
		return report{}, io.EOF
	}
	var r report
	if err := json.Unmarshal(body, &r); err != nil {
		return report{}, err
	}
	if r.Beat == nil && r.Step == nil && r.Load == nil && r.RemotePrefill == nil && r.Raised == nil {
		return report{}, errors.New("a report of no known kind")
	}
	return r, nil
}

func (r report) input(id effect.RunnerID) input.Input {
	switch {
	case r.Beat != nil:
		return input.RunnerBeat{
			Runner: id, Phase: r.Beat.Phase, Progress: r.Beat.Progress, LayersLoaded: r.Beat.LayersLoaded, Fallbacks: r.Beat.boundedFallbacks(),
			Unreachable: r.Beat.Unreachable, Restarts: r.Beat.Restarts, Slots: r.Beat.Slots,
		}
	case r.Load != nil:
		return input.RunnerLoad{Runner: id, Running: r.Load.Running, Waiting: r.Load.Waiting, CacheUse: r.Load.CacheUse}
	case r.RemotePrefill != nil:
		return input.RunnerPrefillRequest{Runner: id, PrefillRequest: *r.RemotePrefill}
	case r.Raised != nil:
		return input.RunnerRaised{Runner: id, Err: r.Raised.Error, Ring: r.Raised.Ring}
	default:
		return input.RunnerStepped{Runner: id, Outputs: r.Step}
	}
}
