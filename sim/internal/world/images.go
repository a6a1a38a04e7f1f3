package world

import (
	"bytes"
	"fmt"
	"slices"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/input"
)

// ImageModel returns the card of a diffusion model with 30 blocks.
func ImageModel(name, family string, bytes int64) cluster.Card {
	card := Model(name, bytes)
	card.Family, card.Dimensions, card.UsesCFG = family, nil, family == cluster.QwenImage || family == cluster.QwenImageEdit
	card.Kind = cluster.KindOfFamily(family)
	return card
}

// GenerateImages asks for images through a node that is up. A partial one follows each of the first steps.
func (n *Node) GenerateImages(card cluster.Card, d inference.ImageRequest) *Stream {
	return n.Chat(Chat{Model: card, ImageRequest: &d, Answer: d.Count * (d.Partials + 1)})
}

// imageAt returns the image that a request has at a position, on any runner. It takes a byte a pixel.
func imageAt(c context, d *inference.ImageRequest, position int) *inference.GeneratedImage {
	p := &inference.GeneratedImage{Index: position / (d.Partials + 1), Partial: (position + 1) % (d.Partials + 1)}
	p.Data = append(fmt.Append(nil, c, position), make([]byte, d.Width*d.Height)...)
	return p
}

func (r *Runner) acceptImageJob(j inference.Job) {
	if !r.Card.Kind.Diffusion() {
		r.node.world.broken("node %s asks %s for pictures", r.node.Name, r.Card.Model)
	}
	r.jobs = append(r.jobs, &job{Job: j, context: newContext(j.Request, j.Prompt.Seed), position: len(j.Replay)})
	r.after(0, r.beginImage)
}

// beginImage starts on the first job's unfinished image, from its first step.
func (r *Runner) beginImage() {
	if r.stepping {
		return
	}
	if len(r.jobs) == 0 {
		r.phase = cluster.Idle
		return
	}
	r.stepping, r.phase = true, cluster.Prefilling
	r.block(r.jobs[0], 0, 0)
}

// block runs one block of one step. Only the counter of the rank that holds it moves.
func (r *Runner) block(j *job, step, layer int) {
	d := j.Prompt.ImageRequest
	switch {
	case !slices.Contains(r.jobs, j) || step == d.Steps:
		r.stepping = false
		r.beginImage()
	case j.position == d.Count*(d.Partials+1):
		r.report(j, inference.Output{Finish: &inference.Finish{Reason: inference.Stopped}})
		r.jobs = slices.DeleteFunc(r.jobs, func(other *job) bool { return other == j })
		r.block(j, step, layer)
	case !r.ring.flows():
		r.after(poll, func() { r.block(j, step, layer) })
	case layer == r.Card.Layers:
		r.endDenoisingStep(j, step)
		r.block(j, step+1, 0)
	default:
		holder := r.ring.ranks[slices.IndexFunc(r.Assignment.Shards, func(s cluster.Shard) bool { return layer < s.EndLayer })]
		r.after(holder.node.Pace.Block, func() {
			holder.progress++
			r.block(j, step, layer+1)
		})
	}
}

func (r *Runner) endDenoisingStep(j *job, step int) {
	d := j.Prompt.ImageRequest
	next := imageAt(j.context, d, j.position)
	r.report(j, inference.Output{Prefill: &inference.Prefill{Done: next.Index*d.Steps + step + 1, Total: d.Count * d.Steps}})
	if next.Partial == step+1 || step == d.Steps-1 {
		r.report(j, inference.Output{Tokens: []int32{int32(next.Index)}, Image: next})
		j.position++
	}
}

func (r *Runner) report(j *job, output inference.Output) {
	output.Request, output.Attempt, output.Position = j.Request, j.Attempt, j.position
	r.say(input.RunnerStepped{Runner: r.Runner, Outputs: []inference.Output{output}})
}

func (s *Stream) takeImage(output inference.Output) {
	w := s.process.world
	switch {
	case output.Prefill != nil:
		s.Steps = output.Prefill.Done
	case output.Image != nil:
		if !bytes.Equal(output.Image.Data, imageAt(s.context, s.ImageRequest, s.Tokens).Data) {
			w.broken("%s got a picture that does not follow its first %d", s, s.Tokens)
		}
		s.Tokens++
		s.LongestPause, s.lastAt = max(s.LongestPause, s.Silence()), w.now
	case s.Tokens != s.Answer:
		w.broken("%s ended after %d pictures of %d", s, s.Tokens, s.Answer)
	default:
		s.end(Finished)
	}
}
