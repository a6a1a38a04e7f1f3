package planner

import (
	"fmt"

	"exo/core/internal/reducer"
	"exo/core/wire"
)

// Execute decides a command. It may have been executed before, by an earlier master whose answer
// never arrived; the records then show that, and the answer is the same.
func (p *Planner) Execute(command wire.Command) wire.Answer {
	switch {
	case command.Place != nil:
		return p.create(wire.InstanceID(command.ID), command.Place)
	case command.Delete != "":
		return p.delete(command.Delete, command.ID)
	case command.Get != "":
		return p.get(command.Get)
	}
	return refuse(wire.Invalid, "the master does not know this command; it may run an older release")
}

func (p *Planner) create(id wire.InstanceID, place *wire.Place) wire.Answer {
	state := p.log.State()
	if _, retried := state.Record(id); retried {
		return wire.Answer{Instance: p.instance(id), Card: place.Card}
	}
	if err := place.Check(place.Card); err != nil {
		return refuse(wire.Invalid, err.Error())
	}
	old, suits := p.reusable(place)
	if suits {
		p.unpark(p.instance(old.ID))
		return p.get(old.ID)
	}

	wish := &wire.Wish{Card: place.Card, MinNodes: place.MinNodes, Options: place.Options}
	var shards []wire.Shard
	var err error
	if old.Wish == nil {
		shards, err = p.place(id, wish, wish.MinNodes, "")
	} else {
		wish.MinNodes, wish.Tensor, wish.RDMA = old.Wish.MinNodes, old.Wish.Tensor, old.Wish.RDMA
		shards, err = p.replace(wire.Instance{ID: old.ID}, wish)
	}
	if err != nil {
		return refuse(wire.NoFit, err.Error())
	}
	if old.Wish != nil {
		p.delete(old.ID, wire.CommandID(id))
	}
	for _, member := range state.Members {
		wish.Witnesses = append(wish.Witnesses, member.Node)
	}
	p.log.Append(wire.Entry{Record: &wire.Record{ID: id, Version: reducer.NextVersion(p.log.State()), Wish: wish}})
	p.assign(wire.Instance{ID: id}, wish, shards)
	return p.get(id)
}

// reusable returns a wish for the same model, if the caller accepts one, and whether it has the
// draft that is asked for. One that has is preferred.
func (p *Planner) reusable(place *wire.Place) (found wire.Record, suits bool) {
	for _, record := range p.log.State().Records {
		if wish := record.Wish; place.Reuse && wish != nil && wish.Card.Model == place.Card.Model && p.witnessed(wish) {
			if place.Draft == nil || (wish.Draft != nil && wish.Draft.Model == place.Draft.Model) {
				return record, true
			}
			found = record
		}
	}
	return found, false
}

func (p *Planner) delete(id wire.InstanceID, by wire.CommandID) wire.Answer {
	record, _ := p.log.State().Record(id)
	if record.Wish != nil {
		p.log.Append(wire.Entry{Record: &wire.Record{ID: id, Version: reducer.NextVersion(p.log.State()), DeletedBy: by}})
	} else if record.DeletedBy != by {
		return notFound(id)
	}
	return wire.Answer{Instance: wire.Instance{ID: id}}
}

func (p *Planner) get(id wire.InstanceID) wire.Answer {
	wish := p.log.State().Wish(id)
	if wish == nil {
		return notFound(id)
	}
	return wire.Answer{Instance: p.instance(id), Card: wish.Card}
}

func notFound(id wire.InstanceID) wire.Answer {
	return refuse(wire.NotFound, fmt.Sprintf("there is no instance %q", id))
}

func refuse(code wire.RefusalCode, reason string) wire.Answer {
	return wire.Answer{Refusal: &wire.Refusal{Code: code, Reason: reason}}
}
