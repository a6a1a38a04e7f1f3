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

	world   *World
	process *process
	what    string // describes anything but a command
	then    func(wire.Answer)
}

// Calls returns every call so far.
func (w *World) Calls() []*Call { return w.calls }

// Submit starts a call through a node that is up.
func (n *Node) Submit(command wire.Command) *Call {
	call := &Call{Command: command}
	return n.call(call, func() input.Input { return input.Command{Command: call.Command} })
}

// Pull asks a node that is up to download a model.
func (n *Node) Pull(card wire.Card) *Call {
	call := &Call{what: "pull " + string(card.Model)}
	return n.call(call, func() input.Input { return input.Pull{Pull: call.Command.ID, Card: card} })
}

// Order has a node that is up tell another, or itself, what to do with its copy of a model.
func (n *Node) Order(target *Node, verb wire.Verb, card wire.Card) *Call {
	call := &Call{what: string(verb) + " " + string(card.Model) + " on " + target.Name}
	return n.call(call, func() input.Input {
		return input.Order{Node: target.id, Order: wire.Order{ID: call.Command.ID, Verb: verb, Card: card}}
	})
}

// Cancel has the caller of a pull leave.
func (c *Call) Cancel() { c.process.feed(0, input.CancelPull{Pull: c.Command.ID}) }

func (n *Node) call(call *Call, asInput func() input.Input) *Call {
	w := n.world
	call.Command.ID = wire.CommandID(fmt.Sprintf("i%d", len(w.calls)+1))
	call.StartedAt, call.world, call.process = w.now, w, n.process
	w.calls = append(w.calls, call)
	w.tell(n.Name, "CALL %s: %s", call.Command.ID, call)
	n.process.calls = append(n.process.calls, call)
	n.process.after(0, func(p *process) {
		p.commands[call.Command.ID] = call
		p.step(asInput())
	})
	return call
}

// Unload asks for a model's on-demand instances to go.
func (n *Node) Unload(card wire.Card) *Call { return n.Submit(wire.Command{Unload: card.Model}) }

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

// Uncertain reports whether the call has ended without saying if its effect lasts.
func (c *Call) Uncertain() bool { return c.Code() == wire.TimedOut || c.Code() == wire.NotStored }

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
	case c.Command.Unload != "":
		return "unload " + string(c.Command.Unload)
	case c.Command.Link != nil:
		return "link " + c.Command.Link.ID
	case c.what != "":
		return c.what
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
		if c.then != nil {
			c.then(answer)
		}
	}
}
