package world

import (
	"fmt"
	"time"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
)

// A Call is one management command, from the caller's side.
type Call struct {
	Command wire.Command
	// Answer is nil until the call ends. One whose node went down counts as timed out.
	Answer             *wire.Answer
	StartedAt, EndedAt time.Duration

	world *World
}

// Calls returns every call so far.
func (w *World) Calls() []*Call { return w.calls }

// Submit starts a call through a node that is up.
func (n *Node) Submit(command wire.Command) *Call {
	w := n.world
	command.ID = wire.CommandID(fmt.Sprintf("i%d", len(w.calls)+1))
	call := &Call{Command: command, StartedAt: w.now, world: w}
	w.calls = append(w.calls, call)
	w.tell(n.Name, "CALL %s: %s", command.ID, call)
	n.process.calls = append(n.process.calls, call)
	n.process.after(0, func(p *process) {
		p.commands[command.ID] = call
		p.step(input.Command{Command: command})
	})
	return call
}

// Place asks for a model on at least so many nodes.
func (n *Node) Place(card wire.Card, minNodes int) *Call {
	return n.PlaceWith(card, minNodes, wire.Options{})
}

// PlaceWith is [Node.Place] with options.
func (n *Node) PlaceWith(card wire.Card, minNodes int, options wire.Options) *Call {
	return n.Submit(wire.Command{Place: &wire.Place{Card: card, MinNodes: minNodes, Options: options}})
}

// Delete asks for an instance to be deleted.
func (n *Node) Delete(id wire.InstanceID) *Call { return n.Submit(wire.Command{Delete: id}) }

// Get asks whether an instance exists.
func (n *Node) Get(id wire.InstanceID) *Call { return n.Submit(wire.Command{Get: id}) }

// Instance returns the id that the call is about.
func (c *Call) Instance() wire.InstanceID {
	if c.Command.Place != nil {
		return wire.InstanceID(c.Command.ID)
	}
	return c.Command.Delete + c.Command.Get
}

// Code returns the kind of the call's refusal, or nothing if it succeeded.
func (c *Call) Code() wire.RefusalCode {
	if c.Answer.Refusal == nil {
		return ""
	}
	return c.Answer.Refusal.Code
}

// Want lets the call end, and wants the given refusal, or success if that is empty.
func (c *Call) Want(code wire.RefusalCode) wire.Answer {
	c.world.t.Helper()
	c.world.RunUntil("the call is answered", func() bool { return c.Answer != nil })
	if c.Code() != code {
		c.world.t.Fatalf("%s: got %+v, want refusal %q", c, c.Answer.Refusal, code)
	}
	return *c.Answer
}

// WantDone lets the call end, wants it to succeed, and returns the instance that it concerned.
func (c *Call) WantDone() wire.InstanceID {
	c.world.t.Helper()
	return c.Want("").Instance.ID
}

func (c *Call) String() string {
	switch {
	case c.Command.Place != nil:
		return fmt.Sprintf("place %s on %d", c.Command.Place.Card.Model, c.Command.Place.MinNodes)
	case c.Command.Delete != "":
		return "delete " + string(c.Command.Delete)
	}
	return "get " + string(c.Command.Get)
}

func (p *process) answer(e effect.Answer) {
	call := p.commands[e.Command]
	if call == nil {
		p.world.broken("node %s answered call %s twice", p.Name, e.Command)
	}
	delete(p.commands, e.Command)
	call.end(e.Answer)
	p.world.tell(p.Name, "call %s ends: %v", e.Command, e.Answer.Refusal)
}

func (c *Call) end(answer wire.Answer) {
	if c.Answer == nil {
		c.Answer, c.EndedAt = &answer, c.world.now
	}
}
