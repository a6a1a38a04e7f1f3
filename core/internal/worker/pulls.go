package worker

import (
	"fmt"
	"slices"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
)

// maxPulls bounds the pulls that one node has unanswered.
const maxPulls = 256

// Pull takes on a download that no rank needs. The next Review starts it.
func (w *Worker) Pull(pull input.Pull) {
	if len(w.pulls) >= maxPulls {
		w.answer(pull, &wire.Refusal{Code: wire.Busy, Reason: fmt.Sprintf("%d pulls are under way already", maxPulls)})
		return
	}
	w.pulls = append(w.pulls, pull)
}

// CancelPull ends a pull. Its download goes on if another pull or a rank needs it.
func (w *Worker) CancelPull(id wire.CommandID) {
	w.endPulls(func(pull input.Pull) bool { return pull.Pull == id }, "the pull was cancelled")
}

func (w *Worker) reviewPulls(state wire.State) {
	w.endPulls(func(pull input.Pull) bool {
		_, shelved := w.peers.Shelved(state, pull.Card.Model)
		return shelved
	}, "")
	for _, pull := range w.pulls {
		w.fetch(pull.Card)
	}
}

func (f *fetch) serves(pull input.Pull) bool { return pull.Card.Model == f.model }

// endPulls answers the pulls that match. Err is empty on success.
func (w *Worker) endPulls(matches func(input.Pull) bool, err string) {
	var refusal *wire.Refusal
	if err != "" {
		refusal = &wire.Refusal{Code: wire.Unavailable, Reason: err}
	}
	w.pulls = slices.DeleteFunc(w.pulls, func(pull input.Pull) bool {
		ends := matches(pull)
		if ends {
			w.answer(pull, refusal)
		}
		return ends
	})
}

func (w *Worker) answer(pull input.Pull, refusal *wire.Refusal) {
	w.out.Emit(effect.Answer{Command: pull.Pull, Answer: wire.Answer{Refusal: refusal, Card: pull.Card}})
}
