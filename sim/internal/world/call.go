package world

import (
	"fmt"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
)

// A Call is one management command, from the caller's side.
type Call struct {
	Command cluster.Command
	// Answer is nil until the call ends. One whose node went down counts as timed out.
	Answer             *cluster.Answer
	StartedAt, EndedAt time.Duration

	world   *World
	process *process
	what    string // describes anything but a command
	then    func(cluster.Answer)
}

// Calls returns every call so far.
func (w *World) Calls() []*Call { return w.calls }

// Submit starts a call through a node that is up.
func (n *Node) Submit(command cluster.Command) *Call {
	call := &Call{Command: command}
	return n.call(call, func() input.Input { return input.Command{Command: call.Command} })
}

// Pull asks a node that is up to download a model.
func (n *Node) Pull(card cluster.Card) *Call {
	call := &Call{what: "pull " + string(card.Model)}
	return n.call(call, func() input.Input { return input.Pull{Pull: call.Command.ID, Card: card} })
}

// NodeCommand has a node that is up tell another, or itself, what to do with its copy of a model.
func (n *Node) NodeCommand(target *Node, verb cluster.Action, card cluster.Card) *Call {
	call := &Call{what: string(verb) + " " + string(card.Model) + " on " + target.Name}
	return n.call(call, func() input.Input {
		return input.NodeCommand{Node: target.id, Command: cluster.NodeCommand{ID: call.Command.ID, Action: verb, Card: card}}
	})
}

// Query has a node that is up ask another or itself, or all nodes if the target is empty.
func (n *Node) Query(target cluster.NodeID, query cluster.Query) *Call {
	call := &Call{what: "query"}
	return n.call(call, func() input.Input {
		query.ID = call.Command.ID
		return input.Query{Node: target, Query: query}
	})
}

// Cancel has the caller of a pull leave.
func (c *Call) Cancel() { c.process.feed(0, input.CancelPull{Pull: c.Command.ID}) }

func (n *Node) call(call *Call, asInput func() input.Input) *Call {
	w := n.world
	call.Command.ID = cluster.CommandID(fmt.Sprintf("i%d", len(w.calls)+1))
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
func (n *Node) Unload(card cluster.Card) *Call { return n.Submit(cluster.Command{Unload: card.Model}) }

// Place asks for a model on at least so many nodes.
func (n *Node) Place(card cluster.Card, minNodes int) *Call {
	return n.PlaceWith(card, minNodes, cluster.Options{})
}

// PlaceWith is [Node.Place] with options.
func (n *Node) PlaceWith(card cluster.Card, minNodes int, options cluster.Options) *Call {
	return n.Submit(cluster.Command{Place: &cluster.Place{Card: card, MinNodes: minNodes, Options: options}})
}

// Delete asks for an instance to be deleted.
func (n *Node) Delete(id cluster.InstanceID) *Call { return n.Submit(cluster.Command{Delete: id}) }

// Get asks whether an instance exists.
func (n *Node) Get(id cluster.InstanceID) *Call { return n.Submit(cluster.Command{Get: id}) }

// Instance returns the id that the call is about.
func (c *Call) Instance() cluster.InstanceID {
	if c.Command.Place != nil {
		return cluster.InstanceID(c.Command.ID)
	}
	return c.Command.Delete + c.Command.Get
}

// Code returns the kind of the call's error, or nothing if it succeeded.
func (c *Call) Code() cluster.ErrorCode {
	if c.Answer.Err == nil {
		return ""
	}
	return c.Answer.Err.Code
}

// Uncertain reports whether the call has ended without saying if its effect lasts.
func (c *Call) Uncertain() bool { return c.Code() == cluster.TimedOut || c.Code() == cluster.NotStored }

// Want lets the call end, and wants the given error, or success if that is empty.
func (c *Call) Want(code cluster.ErrorCode) cluster.Answer {
	c.world.t.Helper()
	c.world.RunUntil("the call is answered", func() bool { return c.Answer != nil })
	if c.Code() != code {
		c.world.t.Fatalf("%s: got %+v, want error %q", c, c.Answer.Err, code)
	}
	return *c.Answer
}

// WantDone lets the call end, wants it to succeed, and returns the instance that it concerned.
func (c *Call) WantDone() cluster.InstanceID {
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
	case c.Command.Alias != nil:
		return "alias " + c.Command.Alias.Name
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
	p.world.tell(p.Name, "call %s ends: %v", e.Command, e.Answer.Err)
}

func (c *Call) end(answer cluster.Answer) {
	if c.Answer == nil {
		c.Answer, c.EndedAt = &answer, c.world.now
		if c.then != nil {
			c.then(answer)
		}
	}
}
