// Package input lists everything that can happen to a node.
package input

import (
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/wire"
)

// An Input is one of the types of this package.
type Input interface{ input() }

// Wake says only that time has passed.
type Wake struct{}

// Shutdown asks the node to drain, and then to emit [effect.Exit].
type Shutdown struct{}

// From the mesh.
type (
	// Connected says that messages can now be sent to Peer, whose mesh is at Addr ("ip:port", or a
	// [cluster.RelayAddr]). It is repeated whenever the connection is replaced.
	Connected struct {
		Peer        cluster.NodeID
		Addr        string
		Credentials cluster.Credentials
	}
	// Disconnected undoes Connected. The peer counts as lost only once its heartbeats time out.
	Disconnected struct{ Peer cluster.NodeID }
	// Stalled says that what is sent to Peer has gone unacknowledged for a moment, or no longer does. A new
	// connection has not stalled.
	Stalled struct {
		Peer    cluster.NodeID
		Stalled bool
	}
	// Pinged answers an [effect.Ping]. Refused says that the machine answered, and nothing listens there.
	Pinged struct {
		Peer    cluster.NodeID
		Addr    string
		Refused bool
		Took    time.Duration
	}
	// Received is a message from an authenticated peer, as [wire.Decode] returned it.
	Received struct {
		From    cluster.Member
		Message wire.Message
	}
	// Unreadable says that a peer's message could not be decoded.
	Unreadable struct {
		From cluster.NodeID
		Err  string
	}
)

// From the machine.
type (
	// Profiled replaces the node's profile.
	Profiled struct{ Profile cluster.Profile }
	// UsageSampled replaces the node's figures for memory and usage. Usage is nil if there are none.
	UsageSampled struct {
		Memory cluster.Memory
		Usage  *cluster.Usage
	}
	// PowerSampled is sent only to a node that is to be drained while it runs on its battery.
	PowerSampled struct{ OnBattery bool }
	// BandwidthMeasured answers an [effect.MeasureBandwidth], in bytes a second: of MLX's device, of the CPU,
	// and of llama.cpp's GPUs. Each is zero if it cannot be measured yet.
	BandwidthMeasured struct{ BytesPerSecond, RAM, GPU int64 }
	// Probed answers an [effect.Probe], with zeros if the peer did not answer there.
	Probed struct {
		Latency        time.Duration
		BytesPerSecond int64
	}
	// Scanned replaces the node's list of models.
	Scanned struct{ Inventory cluster.Inventory }
	// Stored answers the oldest [effect.Store] that has no answer yet. Err is empty on success.
	Stored struct{ Err string }
)

// From the API.
type (
	// Command is answered by exactly one [effect.Answer].
	Command struct{ Command cluster.Command }
	// Generate starts a request. It ends with a delivered Finish or with an [effect.Refuse],
	// unless it is cancelled first.
	Generate struct {
		Request inference.RequestID
		Model   cluster.ModelID
		Prompt  inference.Prompt
		// PromptID, unless it is empty, is shared by requests whose prompts differ only in their seeds.
		PromptID string
		// KeepAlive is how long a model that was loaded on demand stays after this request, if not
		// the usual time. A negative one keeps it until its memory is needed.
		KeepAlive *time.Duration
		// Background is nil for a request that ends with its client.
		Background *Background
	}
	// Cancel ends a request that nobody listens to any more.
	Cancel struct{ Request inference.RequestID }
	// Pull downloads a model to this node or a better suited one, unless the members have it. It is
	// answered by exactly one [effect.Answer], even after a CancelPull.
	Pull struct {
		Pull cluster.CommandID
		Card cluster.Card
	}
	// CancelPull ends a pull that nobody waits for any more.
	CancelPull struct{ Pull cluster.CommandID }
	// NodeCommand is for the named node, which may be this one. It is answered by exactly one [effect.Answer].
	NodeCommand struct {
		Node    cluster.NodeID
		Command cluster.NodeCommand
	}
)

// A TransferFailure is zero on success.
type TransferFailure struct {
	Err string
	// Final says that the source would answer the same again, and Local that this node's disk is to blame.
	Final, Local bool
}

// From work on model files and runner environments.
type (
	// Listed answers an [effect.Fetch]. Files are sorted by path, and those in Held are complete in Dir. If
	// Dir is a complete copy, Files is empty and the requested shares have been checked.
	Listed struct {
		Fetch         effect.FetchID
		Dir, Revision string
		Files         []cluster.File
		Held          []string
		// Weights are the paths that a GGUF model's parts have or will have, in order.
		Weights []string
		Failure TransferFailure
	}
	// Downloading reports the progress of all the listed files.
	Downloading struct {
		Fetch    effect.FetchID
		Download cluster.Download
	}
	// Copied answers an [effect.Copy].
	Copied struct {
		Fetch   effect.FetchID
		Path    string
		Failure TransferFailure
	}
	// Fetched answers an [effect.EndFetch], after a Scanned. Err is set if the files are complete but are
	// not a valid model.
	Fetched struct {
		Fetch effect.FetchID
		Err   string
	}
	// Verified answers an [effect.Verify], after a Scanned. Err names a damaged file, if there is one.
	Verified struct {
		Runner effect.RunnerID
		Pull   cluster.CommandID
		Err    string
	}
	// Deleted answers an [effect.Delete], after a Scanned. Err is empty on success.
	Deleted struct {
		Model cluster.ModelID
		Err   string
	}
	// Preflighted answers an [effect.Preflight]. Problem is empty unless the model is known to be unable to
	// start.
	Preflighted struct {
		Fetch   effect.FetchID
		Problem string
	}
	// EnginePrepared answers an [effect.PrepareEngine]. Err is empty on success.
	EnginePrepared struct {
		Environment cluster.Environment
		Err         string
	}
)

// From runners. The node ignores any about a runner that it has stopped.
type (
	// RunnerBeat comes each second, and whenever the runner reaches another phase of start-up or a link of
	// its channel goes down or up.
	RunnerBeat struct {
		Runner       effect.RunnerID
		Phase        cluster.Phase
		Unreachable  []int // As in a [cluster.RunnerReport].
		Progress     uint64
		LayersLoaded int
		// Fallbacks and Slots are as in a [cluster.RunnerReport].
		Fallbacks []string
		Slots     []int
		// Restarts counts the [effect.RestartRunner]s that it has acted on.
		Restarts int
	}
	// RunnerStepped is the output of one step of rank 0.
	RunnerStepped struct {
		Runner  effect.RunnerID
		Outputs []inference.Output
	}
	// RunnerLoad comes from rank 0 whenever one of its figures, which are a [cluster.Workload]'s, changes.
	RunnerLoad struct {
		Runner                     effect.RunnerID
		Running, Waiting, CacheUse int
	}
	// RunnerPrefillRequest comes from rank 0, for a job that allows remote prefill.
	RunnerPrefillRequest struct {
		Runner effect.RunnerID
		inference.PrefillRequest
	}
	// RunnerLogged is one line of standard error. Its Kind is empty unless it is a known problem.
	RunnerLogged struct {
		Runner effect.RunnerID
		cluster.Diagnostic
	}
	// RunnerSampled comes each second from the operating system, not from the runner.
	// Activity changes whenever the process has used CPU time or taken page faults.
	RunnerSampled struct {
		Runner   effect.RunnerID
		Activity uint64
	}
	// RunnerRaised is a fatal error that the runner reports. Ring says that it lost the connection to
	// another rank.
	RunnerRaised struct {
		Runner effect.RunnerID
		Err    string
		Ring   bool
	}
	// RunnerExited comes after the process's last line of standard error, or when it could not be
	// started. Status is for people, as in "signal: killed".
	RunnerExited struct {
		Runner effect.RunnerID
		Status string
	}
)

func (Wake) input()                 {}
func (Shutdown) input()             {}
func (Connected) input()            {}
func (Disconnected) input()         {}
func (Stalled) input()              {}
func (Pinged) input()               {}
func (Unreadable) input()           {}
func (Received) input()             {}
func (Profiled) input()             {}
func (PowerSampled) input()         {}
func (UsageSampled) input()         {}
func (BandwidthMeasured) input()    {}
func (Probed) input()               {}
func (Scanned) input()              {}
func (Stored) input()               {}
func (Command) input()              {}
func (Generate) input()             {}
func (Cancel) input()               {}
func (Pull) input()                 {}
func (CancelPull) input()           {}
func (Downloading) input()          {}
func (NodeCommand) input()          {}
func (Listed) input()               {}
func (Copied) input()               {}
func (Verified) input()             {}
func (Deleted) input()              {}
func (Fetched) input()              {}
func (Preflighted) input()          {}
func (EnginePrepared) input()       {}
func (RunnerBeat) input()           {}
func (RunnerStepped) input()        {}
func (RunnerLoad) input()           {}
func (RunnerPrefillRequest) input() {}
func (RunnerLogged) input()         {}
func (RunnerSampled) input()        {}
func (RunnerRaised) input()         {}
func (RunnerExited) input()         {}
