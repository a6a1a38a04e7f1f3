package planner

import (
	"cmp"
	"fmt"
	"slices"

	"exo/core/internal/reducer"
	"exo/core/wire"
)

// Execute decides a command. It may have been executed before, by an earlier master whose answer
// never arrived; the records then show that, and the answer is the same.
func (p *Planner) Execute(command wire.Command) wire.Answer {
	switch {
	case command.Place != nil:
		return p.create(command.ID, command.Place)
	case command.Delete != "":
		return p.delete(command.Delete, command.ID)
	case command.Get != "":
		return p.get(command.Get)
	case command.Unload != "":
		return p.dismiss(command.Unload)
	case command.AddCard != nil:
		return p.addCard(command.AddCard, command.ID)
	case command.RemoveCard != "":
		return p.removeCard(command.RemoveCard, command.ID)
	case command.Link != nil:
		return p.link(*command.Link, command.ID)
	}
	return refuse(wire.Invalid, "the master does not know this command; it may run an older release")
}

func (p *Planner) create(by wire.CommandID, place *wire.Place) wire.Answer {
	state, id := p.log.State(), cmp.Or(place.Instance, wire.InstanceID(by))
	switch {
	case state.Wish(id) != nil:
		return p.get(id)
	case state.Deleted(id) && place.Instance != "":
		return refuse(wire.Invalid, fmt.Sprintf("instance %q was deleted, and an id is used only once", id))
	case state.Deleted(id):
		return wire.Answer{Instance: p.instance(id), Card: place.Card}
	}
	wish := &wire.Wish{Card: place.Card, MinNodes: place.MinNodes, Options: place.Options}
	for _, pin := range place.Layout {
		wish.Runners = append(wish.Runners, pin.Runner)
	}
	if err := cmp.Or(wish.Check(wish.Card), p.checkRunners(wish.Runners)); err != nil {
		return refuse(wire.Invalid, err.Error())
	}
	old, suits := p.reusable(place)
	if suits {
		if old.OnDemand != nil {
			p.record(old.ID, old.OnDemand.Wish)
		}
		p.unpark(p.instance(old.ID))
		return p.get(old.ID)
	}

	var fit Fit
	var err error
	if former := state.Wish(old.ID); old.ID == "" {
		fit, err = p.room().Fit(Need{Instance: id, Card: wish.Card, Options: wish.Options, MinNodes: wish.MinNodes, Layout: place.Layout})
	} else {
		wish.MinNodes, wish.Options = max(former.MinNodes, place.MinNodes), former.Options
		wish.Draft = cmp.Or(place.Draft, former.Draft)
		if place.Limited {
			wish.Context, wish.Limited = place.Context, true
		}
		if err := wish.Check(wish.Card); err != nil { // What it keeps was checked against the former card.
			return refuse(wire.Invalid, err.Error())
		}
		fit, err = p.replace(wire.Instance{ID: old.ID}, wish)
	}
	if err != nil {
		return refuse(wire.NoFit, err.Error())
	}
	if old.ID != "" {
		p.delete(old.ID, by)
	}
	p.record(id, *wish)
	p.assign(wire.Instance{ID: id}, wish, fit)
	return p.get(id)
}

// record makes a wish last, with the members as its witnesses.
func (p *Planner) record(id wire.InstanceID, wish wire.Wish) {
	for _, member := range p.log.State().Members {
		wish.Witnesses = append(wish.Witnesses, member.Node)
	}
	p.log.Append(wire.Entry{Record: &wire.Record{ID: id, Version: reducer.NextVersion(p.log.State()), Wish: &wish}})
}

// checkRunners refuses names that are taken, since clients look runners up by name alone.
func (p *Planner) checkRunners(names []string) error {
	for instance, wish := range p.log.State().Wishes() {
		for _, name := range wish.Runners {
			if slices.Contains(names, name) {
				return fmt.Errorf("runner %q belongs to instance %q", name, instance.ID)
			}
		}
	}
	return nil
}

// reusable returns an instance of the same model, if the caller accepts one, and whether it has the
// draft and the context that are asked for. One that has is preferred.
func (p *Planner) reusable(place *wire.Place) (found wire.Instance, suits bool) {
	for instance, wish := range p.log.State().Wishes() {
		queued := instance.OnDemand != nil && instance.Assignment == nil
		if place.Reuse && wish.Card.Model == place.Card.Model && p.log.State().Witnessed(wish) && !queued {
			hasDraft := place.Draft == nil || (wish.Draft != nil && wish.Draft.Model == place.Draft.Model)
			if hasDraft && (!place.Limited || (wish.Limited && wish.Context == place.Context)) {
				return instance, true
			}
			found = instance
		}
	}
	return found, false
}

func (p *Planner) delete(id wire.InstanceID, by wire.CommandID) wire.Answer {
	record, _ := p.log.State().Record(id)
	if p.log.State().Wish(id) != nil {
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
	return wire.Answer{Instance: p.instance(id), Card: wish.Card, Runners: wish.Runners}
}

func notFound(id wire.InstanceID) wire.Answer {
	return refuse(wire.NotFound, fmt.Sprintf("there is no instance %q", id))
}

func refuse(code wire.RefusalCode, reason string) wire.Answer {
	return wire.Answer{Refusal: &wire.Refusal{Code: code, Reason: reason}}
}
