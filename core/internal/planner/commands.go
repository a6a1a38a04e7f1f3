package planner

import (
	"cmp"
	"fmt"
	"slices"

	"exo/core/cluster"
	"exo/core/internal/reducer"
)

// Execute decides a command. It may have been executed before, by an earlier master whose answer
// never arrived; the records then show that, and the answer is the same.
func (p *Planner) Execute(command cluster.Command) cluster.Answer {
	switch {
	case command.Place != nil:
		return p.create(command.ID, command.Place)
	case command.Delete != "":
		return p.delete(command.Delete, command.ID)
	case command.Get != "":
		return p.get(command.Get)
	case command.Unload != "":
		return p.requestUnload(command.Unload)
	case command.AddCard != nil:
		return p.addCard(command.AddCard, command.ID)
	case command.RemoveCard != "":
		return p.removeCard(command.RemoveCard, command.ID)
	case command.Link != nil:
		return p.link(*command.Link, command.ID)
	case command.Alias != nil:
		return p.alias(*command.Alias, command.ID)
	}
	return refuse(cluster.Invalid, "the command is empty")
}

func (p *Planner) create(by cluster.CommandID, place *cluster.Place) cluster.Answer {
	state, id := p.log.State(), cmp.Or(place.Instance, cluster.InstanceID(by))
	switch {
	case state.Spec(id) != nil:
		return p.get(id)
	case state.Deleted(id) && place.Instance != "":
		return refuse(cluster.Invalid, fmt.Sprintf("instance %q was deleted, and an id is used only once", id))
	case state.Deleted(id):
		return cluster.Answer{Instance: p.instance(id), Card: place.Card}
	}
	spec := &cluster.InstanceSpec{Card: place.Card, MinNodes: place.MinNodes, Options: place.Options}
	for _, pin := range place.Layout {
		spec.Runners = append(spec.Runners, pin.Runner)
	}
	if err := cmp.Or(spec.Check(spec.Card), p.checkRunners(spec.Runners)); err != nil {
		return refuse(cluster.Invalid, err.Error())
	}
	old, suits := p.reusable(place)
	if suits {
		if old.OnDemand != nil {
			p.record(old.ID, old.OnDemand.Spec)
		}
		p.unpark(p.instance(old.ID))
		return p.get(old.ID)
	}

	var fit Fit
	var err error
	if former := state.Spec(old.ID); old.ID == "" {
		fit, err = p.capacity().Fit(Request{Instance: id, Card: spec.Card, Options: spec.Options, MinNodes: spec.MinNodes, Layout: place.Layout})
	} else {
		spec.MinNodes, spec.Options = max(former.MinNodes, place.MinNodes), former.Options
		spec.Draft, spec.KVBits = cmp.Or(place.Draft, former.Draft), cmp.Or(place.KVBits, former.KVBits)
		if place.Limited {
			spec.Context, spec.Limited = place.Context, true
		}
		if err := spec.Check(spec.Card); err != nil { // The options that it inherits were checked only against the former card.
			return refuse(cluster.Invalid, err.Error())
		}
		fit, err = p.findFit(cluster.Instance{ID: old.ID}, spec)
	}
	if err != nil {
		return refuse(cluster.NoFit, err.Error())
	}
	if old.ID != "" {
		p.delete(old.ID, by)
	}
	p.record(id, *spec)
	p.assign(cluster.Instance{ID: id}, spec, fit)
	return p.get(id)
}

// record makes a spec permanent, with the current members as its home nodes.
func (p *Planner) record(id cluster.InstanceID, spec cluster.InstanceSpec) {
	for _, member := range p.log.State().Members {
		spec.HomeNodes = append(spec.HomeNodes, member.Node)
	}
	p.log.Append(cluster.Entry{Record: &cluster.Record{ID: id, Version: reducer.NextVersion(p.log.State()), Spec: &spec}})
}

// checkRunners refuses names that are taken, since clients look runners up by name alone.
func (p *Planner) checkRunners(names []string) error {
	for instance, spec := range p.log.State().Specs() {
		for _, name := range spec.Runners {
			if slices.Contains(names, name) {
				return fmt.Errorf("runner %q belongs to instance %q", name, instance.ID)
			}
		}
	}
	return nil
}

// reusable returns an existing instance of the model, if the caller accepts one, and whether it has the
// requested draft model, KV bits and context. One that has them all is preferred.
func (p *Planner) reusable(place *cluster.Place) (found cluster.Instance, suits bool) {
	for instance, spec := range p.log.State().Specs() {
		queued := instance.OnDemand != nil && instance.Assignment == nil
		if place.Reuse && spec.Card.Model == place.Card.Model && p.log.State().Serves(spec) && !queued {
			hasDraft := place.Draft == nil || (spec.Draft != nil && spec.Draft.Model == place.Draft.Model)
			hasBits := place.KVBits == 0 || place.KVBits == spec.CacheBits()
			if hasDraft && hasBits && (!place.Limited || (spec.Limited && spec.Context == place.Context)) {
				return instance, true
			}
			found = instance
		}
	}
	return found, false
}

func (p *Planner) delete(id cluster.InstanceID, by cluster.CommandID) cluster.Answer {
	record, _ := p.log.State().Record(id)
	if p.log.State().Spec(id) != nil {
		p.log.Append(cluster.Entry{Record: &cluster.Record{ID: id, Version: reducer.NextVersion(p.log.State()), DeletedBy: by}})
	} else if record.DeletedBy != by {
		return notFound(id)
	}
	return cluster.Answer{Instance: cluster.Instance{ID: id}}
}

func (p *Planner) get(id cluster.InstanceID) cluster.Answer {
	spec := p.log.State().Spec(id)
	if spec == nil {
		return notFound(id)
	}
	return cluster.Answer{Instance: p.instance(id), Card: spec.Card, Runners: spec.Runners}
}

func notFound(id cluster.InstanceID) cluster.Answer {
	return refuse(cluster.NotFound, fmt.Sprintf("there is no instance %q", id))
}

func refuse(code cluster.ErrorCode, reason string) cluster.Answer {
	return cluster.Answer{Err: &cluster.StatusError{Code: code, Reason: reason}}
}
