package world

import (
	"bytes"
	"fmt"
	"slices"

	"exo/core/input"
	"exo/core/wire"
)

// ImageModel returns the card of a model that draws, with 30 blocks.
func ImageModel(name, family string, bytes int64) wire.Card {
	card := Model(name, bytes)
	card.Family, card.Dimensions, card.UsesCFG = family, nil, family == wire.QwenImage || family == wire.QwenImageEdit
	return card
}

// Draw asks for pictures through a node that is up. A partial one follows each of the first steps.
func (n *Node) Draw(card wire.Card, d wire.Drawing) *Stream {
	return n.Chat(Chat{Model: card, Drawing: &d, Answer: d.Count * (d.Partials + 1)})
}

// pictureAt returns the picture that a request has at a position, whoever draws it. It takes a
// byte a pixel.
func pictureAt(c context, d *wire.Drawing, position int) *wire.Picture {
	p := &wire.Picture{Index: position / (d.Partials + 1), Partial: (position + 1) % (d.Partials + 1)}
	p.Data = append(fmt.Append(nil, c, position), make([]byte, d.Width*d.Height)...)
	return p
}

func (r *Runner) commission(j wire.Job) {
	if !r.Card.Draws() {
		r.node.world.broken("node %s asks %s for pictures", r.node.Name, r.Card.Model)
	}
	r.jobs = append(r.jobs, &job{Job: j, context: newContext(j.Request, j.Prompt.Seed), position: len(j.Replay)})
	r.after(0, r.beginPicture)
}

// beginPicture starts on the first job's unfinished picture, from its first step.
func (r *Runner) beginPicture() {
	if r.stepping {
		return
	}
	if len(r.jobs) == 0 {
		r.phase = wire.Idle
		return
	}
	r.stepping, r.phase = true, wire.Prefilling
	r.block(r.jobs[0], 0, 0)
}

// block runs one block of one step. Only the counter of the rank that holds it moves.
func (r *Runner) block(j *job, step, layer int) {
	d := j.Prompt.Drawing
	switch {
	case !slices.Contains(r.jobs, j) || step == d.Steps:
		r.stepping = false
		r.beginPicture()
	case j.position == d.Count*(d.Partials+1):
		r.report(j, wire.Output{Finish: &wire.Finish{Reason: wire.Stopped}})
		r.jobs = slices.DeleteFunc(r.jobs, func(other *job) bool { return other == j })
		r.block(j, step, layer)
	case !r.ring.flows():
		r.after(poll, func() { r.block(j, step, layer) })
	case layer == r.Card.Layers:
		r.endDrawingStep(j, step)
		r.block(j, step+1, 0)
	default:
		holder := r.ring.ranks[slices.IndexFunc(r.Assignment.Shards, func(s wire.Shard) bool { return layer < s.EndLayer })]
		r.after(holder.node.Pace.Block, func() {
			holder.progress++
			r.block(j, step, layer+1)
		})
	}
}

func (r *Runner) endDrawingStep(j *job, step int) {
	d := j.Prompt.Drawing
	next := pictureAt(j.context, d, j.position)
	r.report(j, wire.Output{Prefill: &wire.Prefill{Done: next.Index*d.Steps + step + 1, Total: d.Count * d.Steps}})
	if next.Partial == step+1 || step == d.Steps-1 {
		r.report(j, wire.Output{Tokens: []int32{int32(next.Index)}, Picture: next})
		j.position++
	}
}

func (r *Runner) report(j *job, output wire.Output) {
	output.Request, output.Attempt, output.Position = j.Request, j.Attempt, j.position
	r.say(input.RunnerStepped{Runner: r.Runner, Outputs: []wire.Output{output}})
}

func (s *Stream) takePicture(output wire.Output) {
	w := s.process.world
	switch {
	case output.Prefill != nil:
		s.Steps = output.Prefill.Done
	case output.Picture != nil:
		if !bytes.Equal(output.Picture.Data, pictureAt(s.context, s.Drawing, s.Tokens).Data) {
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
