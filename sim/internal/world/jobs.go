package world

import (
	"cmp"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
)

// echoBytes is far above what one token and its alternatives take, so that short prompts give large echoes.
const echoBytes = 64 << 10

type job struct {
	inference.Job
	context  context
	position int
	read     int // how much of the prompt and the replay has been prefilled
	toRead   int
	poisoned bool
	// held is how many tokens each rank had from an earlier generation.
	held []int
	// arrivals is set while the job waits for a linked instance: how far each layer's cache has come.
	arrivals []int
	// delivered is how many tokens of a remote prefill's KV have been sent.
	delivered int
}

func (r *Runner) accept(j inference.Job) {
	w := r.node.world
	if r.Rank != 0 || r.Standby || r.detached || r.restarting || r.ring.anyIn(cluster.Starting, cluster.Connecting, cluster.Loading, cluster.WarmingUp) {
		w.broken("node %s gave a job to rank %d, or before every rank was ready", r.node.Name, r.Rank)
	}
	if len(r.Budget) != len(r.Assignment.Shards) {
		w.broken("node %s gave a job to a runner that has no budget", r.node.Name)
	}
	if slices.ContainsFunc(r.jobs, func(other *job) bool { return other.Request == j.Request }) {
		w.broken("a runner on node %s holds request %s twice", r.node.Name, j.Request)
	}
	if j.Prompt.HasImages() && r.Card.Kind != cluster.MultimodalModel {
		w.broken("node %s gave an image to ranks that would not see it", r.node.Name)
	}
	if (j.Prompt.Adapter != nil) != (j.AdapterDir != "") {
		w.broken("node %s gave a job to a runner without its adapter", r.node.Name)
	}
	r.wantMembers(j.Request)
	if j.Prompt.ImageRequest != nil {
		r.acceptImageJob(j)
		return
	}
	r.Latest = j.Prompt
	text, tokens := readPrompt(j.Prompt)
	accepted := &job{
		Job: j, context: newContext(j.Request, j.Prompt.Seed),
		position: len(j.Replay), toRead: tokens + len(j.Replay), poisoned: text == poison,
	}
	for _, token := range j.Replay {
		accepted.context = accepted.context.then(token)
	}
	if task := j.Prompt.Task; task == inference.Count || task == inference.Load {
		// These need no other rank, and so end even when the ring is stuck.
		r.after(r.node.Pace.DecodeStep, func() { r.say(input.RunnerStepped{Runner: r.Runner, Outputs: []inference.Output{accepted.stop()}}) })
		return
	}
	for _, rank := range r.ring.ranks {
		accepted.held = append(accepted.held, min(rank.kv[j.Request], accepted.toRead))
	}
	accepted.read = slices.Min(accepted.held)
	r.jobs = append(r.jobs, accepted)
	r.after(0, func() {
		r.say(input.RunnerStepped{Runner: r.Runner, Outputs: []inference.Output{accepted.prefill()}})
		r.requestRemotePrefill(accepted)
		r.beginStep()
	})
}

func (r *Runner) cancel(e effect.StopJob) {
	r.jobs = slices.DeleteFunc(r.jobs, func(j *job) bool { return j.Request == e.Request && j.Attempt == e.Attempt })
}

// beginStep plans a step: one token for each job that decodes, and a chunk of the first that does not.
func (r *Runner) beginStep() {
	if r.stepping {
		return
	}
	batch := slices.Clone(r.jobs[:min(len(r.jobs), maxBatch)])
	r.reportLoad(batch)
	if len(batch) == 0 {
		r.phase = cluster.Idle
		return
	}
	r.stepping, r.phase = true, cluster.Decoding
	if slices.ContainsFunc(batch, func(j *job) bool { return j.arrivals != nil }) {
		r.phase = cluster.Prefilling
	}
	took := r.node.Pace.DecodeStep
	var reader *job
	if i := slices.IndexFunc(batch, func(j *job) bool { return j.read < j.toRead && j.arrivals == nil }); i >= 0 {
		reader, r.phase = batch[i], cluster.Prefilling
		for rank, shard := range r.Assignment.Shards {
			share := time.Duration(reader.lacks(rank) * (shard.EndLayer - shard.StartLayer))
			took += r.node.Pace.PrefillChunk * share / time.Duration(chunkTokens*r.ring.layers())
		}
	}
	r.after(took, func() { r.endStep(batch, reader) })
}

func (r *Runner) reportLoad(batch []*job) {
	load := input.RunnerLoad{Running: len(batch), Waiting: len(r.jobs) - len(batch)}
	var tokens int64
	for _, j := range batch {
		tokens += int64(j.toRead + j.position - len(j.Replay))
	}
	for rank, shard := range r.Assignment.Shards {
		var held int64
		for layer := shard.StartLayer; layer < shard.EndLayer; layer++ {
			held += tokens * max(r.Card.KVBytes(layer, cmp.Or(r.KVBits, cluster.PlainKVBits)), cacheNumberBytes)
		}
		budget := max(r.Budget[rank], 1)
		load.CacheUse = max(load.CacheUse, int(min((1000*held+budget-1)/budget, 1000)))
	}
	if load != r.reported {
		r.reported, load.Runner = load, r.Runner
		r.say(load)
	}
}

func (r *Runner) endStep(batch []*job, reader *job) {
	if !r.ring.flows() {
		r.after(poll, func() { r.endStep(batch, reader) })
		return
	}
	if reader != nil && reader.poisoned {
		r.Kill("signal: segmentation fault")
		return
	}
	if slices.ContainsFunc(batch, func(j *job) bool { return j.arrivals == nil }) {
		r.ring.advance() // Waiting is no progress.
	}
	outputs := make([]inference.Output, 0, len(batch))
	for _, j := range batch {
		if j == reader {
			for rank, runner := range r.ring.ranks {
				runner.Computed += j.lacks(rank)
			}
			chunk := min(chunkTokens, j.toRead-j.read)
			j.read, r.Prefilled = j.read+chunk, r.Prefilled+chunk
			outputs = append(outputs, j.prefill())
			r.sendKV(j)
		} else if j.arrivals != nil && r.adopt(j) {
			outputs = append(outputs, j.prefill())
		}
		if j.read == j.toRead && (r.Card.Kind.Pools() || j.Prompt.Task == inference.PrefillOnly) {
			outputs = append(outputs, j.stop())
		} else if j.read == j.toRead {
			outputs = append(outputs, j.decode(r.rounding))
		}
		r.ring.remember(j)
	}
	r.jobs = slices.DeleteFunc(r.jobs, (*job).done)
	r.say(input.RunnerStepped{Runner: r.Runner, Outputs: outputs})
	r.stepping = false
	r.beginStep()
}

// lacks returns how many tokens of the job's next chunk a rank has to compute.
func (j *job) lacks(rank int) int {
	return max(min(j.read+chunkTokens, j.toRead)-max(j.read, j.held[rank]), 0)
}

func (j *job) done() bool { return j.read == j.toRead && j.position >= j.Prompt.MaxTokens }

// stop ends a job that generates nothing.
func (j *job) stop() inference.Output {
	return inference.Output{Request: j.Request, Attempt: j.Attempt, Finish: &inference.Finish{Reason: inference.Stopped, PromptTokens: j.toRead}}
}

func (j *job) prefill() inference.Output {
	return inference.Output{Request: j.Request, Attempt: j.Attempt, Position: j.position, Prefill: &inference.Prefill{Done: j.read, Total: j.toRead}}
}

func (j *job) decode(rounding uint8) inference.Output {
	token := j.context.sample(rounding)
	output := inference.Output{Request: j.Request, Attempt: j.Attempt, Position: j.position, Tokens: []int32{token}}
	if j.Prompt.Echo && j.position == 0 {
		output.Echo = slices.Repeat([]inference.Logprob{{Bytes: make([]byte, echoBytes)}}, j.toRead)
	}
	j.context = j.context.then(token)
	if j.position++; j.done() {
		output.Finish = &inference.Finish{Reason: inference.Length, CompletionTokens: j.position}
	}
	return output
}
