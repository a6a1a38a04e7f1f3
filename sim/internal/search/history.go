package search

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

// wantAnswersKept checks what holds even across splits: an acknowledged change lasts, and a spec
// that was refused never appears.
func (r *run) wantAnswersKept(calls []*world.Call, final cluster.State) {
	r.t.Helper()
	for _, call := range calls {
		id := call.Instance()
		mayBeDeleted := slices.ContainsFunc(calls, func(c *world.Call) bool { return c.Command.Delete == id && c.Code() != cluster.NotFound })
		switch exists := final.Spec(id) != nil; {
		case call.Command.Delete != "" && call.Code() == "" && exists:
			r.t.Fatalf("instance %s was deleted, and has come back", id)
		case call.Command.Place != nil && call.Code() == "" && !exists && !mayBeDeleted:
			r.t.Fatalf("instance %s was placed, and has been lost", id)
		case call.Command.Place != nil && call.Code() == cluster.NoFit && exists:
			r.t.Fatalf("instance %s was refused, and exists", id)
		}
	}
}

// register is the model: one spec, which is made at most once and deleted at most once.
var register = porcupine.Model{
	Init: func() any { return false },
	Step: func(state, input, _ any) (legal bool, next any) {
		exists, call := state.(bool), input.(*world.Call)
		code := call.Code()
		switch {
		case call.Command.Place != nil:
			return true, code != cluster.NoFit
		case call.Uncertain():
			return true, exists && call.Command.Delete == ""
		default:
			return exists == (code == ""), exists && call.Command.Delete == ""
		}
	},
}

// wantLinearizable checks each spec's history. A call that timed out may take effect at any later time, or
// never.
func (r *run) wantLinearizable() {
	r.t.Helper()
	histories := map[cluster.InstanceID][]porcupine.Operation{}
	for _, call := range r.Calls() {
		operation := porcupine.Operation{Input: call, Call: int64(call.StartedAt), Return: int64(call.EndedAt)}
		if call.Uncertain() {
			operation.Return = math.MaxInt64
		}
		histories[call.Instance()] = append(histories[call.Instance()], operation)
	}
	for _, call := range r.Calls() {
		if history := histories[call.Instance()]; call.Command.Place != nil && !porcupine.CheckOperations(register, history) {
			r.t.Fatalf("the calls about %s are not linearizable:\n%s", call.Instance(), describe(history))
		}
	}
}

func describe(history []porcupine.Operation) string {
	var text strings.Builder
	for _, operation := range history {
		call := operation.Input.(*world.Call)
		fmt.Fprintf(&text, "  %s to %s: %s: %q\n", call.StartedAt, call.EndedAt, call, call.Code())
	}
	return text.String()
}
