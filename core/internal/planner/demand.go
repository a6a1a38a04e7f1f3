package planner

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"exo/core/effect"
	"exo/core/mono"
	"exo/core/wire"
)

// reviewOnDemand loads the models that members have requests for, and unloads them afterwards.
//
// A demand stands from a request's arrival to its end, and only an instance without one is evicted.
// So a model that has been loaded answers its waiters before it makes way for the next.
func (p *Planner) reviewOnDemand(now mono.Time) {
	for _, listed := range p.log.State().Instances {
		// Placing one may have evicted another.
		if instance := p.instance(listed.ID); instance.OnDemand != nil {
			p.tendOnDemand(now, instance)
		}
	}
	if len(p.log.State().Expected) > 0 {
		return // They may be running the model.
	}
	for peer := range p.peers.Members(p.log.State()) {
		for _, demand := range peer.Reading.Demands {
			if demand.Load && !p.wished(demand.Model, true) {
				p.load(demand)
			}
		}
	}
}

func (p *Planner) load(demand wire.Demand) {
	state := p.log.State()
	if card, ok := p.peers.Shelved(state, demand.Model); ok && card.Check() == nil {
		card = wire.Catalog{}.Restrict(state, card) // A shelf's card has the built-in limits already.
		onDemand := &wire.OnDemand{Wish: wire.Wish{Card: card, Options: wire.Options{Either: true}}, KeepAlive: demand.KeepAlive}
		p.seekRoom(wire.Instance{ID: newID(state), OnDemand: onDemand}, &onDemand.Wish)
	}
}

// newID has the form of a UUID, as clients expect. It begins with the log's length, so instances
// that wait for memory are reviewed in the order in which they came.
func newID(state wire.State) wire.InstanceID {
	hash := fnv.New128a()
	_, _ = hash.Write([]byte(strconv.FormatUint(state.Session.Spell, 16) + string(state.Session.Master)))
	sum := fmt.Sprintf("%x", hash.Sum(nil))
	return wire.InstanceID(fmt.Sprintf("%08x-%s-4%s-8%s-%s", uint32(state.Index), sum[:4], sum[4:7], sum[7:10], sum[20:]))
}

func (p *Planner) tendOnDemand(now mono.Time, instance wire.Instance) {
	if reason := p.reasonToUnload(now, instance); reason != "" && len(p.log.State().Expected) == 0 {
		p.unload(instance, reason)
		return
	}
	onDemand := *instance.OnDemand
	if keepAlive, demanded := p.demand(onDemand.Wish.Card.Model); demanded && keepAlive != onDemand.KeepAlive {
		onDemand.KeepAlive, instance.OnDemand = keepAlive, &onDemand
		p.log.Append(wire.Entry{Instance: new(instance)})
	}
	if instance.Assignment != nil {
		p.tend(now, instance, &onDemand.Wish)
	} else if !instance.Parked {
		p.restore(now, instance, &onDemand.Wish)
	}
}

// reasonToUnload is empty for an instance that is to stay.
func (p *Planner) reasonToUnload(now mono.Time, instance wire.Instance) string {
	model := instance.OnDemand.Wish.Card.Model
	if instance.Assignment == nil {
		// A parked one goes too, once its requests have been told why. The next one starts afresh.
		if _, demanded := p.demand(model); !demanded || p.wished(model, false) {
			return "no request waits for it"
		}
		return ""
	}
	since, isIdle := p.idle.Since(instance.ID)
	switch left, expires := instance.OnDemand.TimeLeft(now.Sub(since)); {
	case !isIdle:
		return ""
	case expires && left == 0:
		return fmt.Sprintf("it has been idle for %s", now.Sub(since).Round(time.Second))
	case p.diagnose(instance.Assignment) != nil || slices.ContainsFunc(instance.Assignment.Shards, p.leaving):
		return "it has lost a runner, and no request waits for it"
	}
	return ""
}

// demand reports whether members have requests for a model, and the longest that any would keep it.
func (p *Planner) demand(model wire.ModelID) (keepAlive time.Duration, demanded bool) {
	for peer := range p.peers.Members(p.log.State()) {
		for _, demand := range peer.Reading.Demands {
			if demand.Model != model {
				continue
			}
			if demanded = true; keepAlive >= 0 && (demand.KeepAlive < 0 || demand.KeepAlive > keepAlive) {
				keepAlive = demand.KeepAlive
			}
		}
	}
	return keepAlive, demanded
}

// wished reports whether a user of this cluster has placed a model, or else, if that counts,
// whether it is loaded on demand.
func (p *Planner) wished(model wire.ModelID, orOnDemand bool) bool {
	for instance, wish := range p.log.State().Wishes() {
		if wish.Card.Model == model && p.log.State().Witnessed(wish) && (orOnDemand || instance.OnDemand == nil) {
			return true
		}
	}
	return false
}

// dismiss has a model's on-demand instances unloaded as soon as they are idle.
func (p *Planner) dismiss(model wire.ModelID) wire.Answer {
	for instance, wish := range p.log.State().Wishes() {
		if instance.OnDemand == nil || wish.Card.Model != model {
			continue
		}
		if _, isIdle := p.idle.Since(instance.ID); isIdle {
			p.unload(instance, "a user asked for that")
		} else {
			instance.OnDemand = &wire.OnDemand{Wish: *wish, Dismissed: true}
			p.log.Append(wire.Entry{Instance: &instance})
		}
	}
	return wire.Answer{}
}

func (p *Planner) unload(instance wire.Instance, reason string) {
	delete(p.outages, instance.ID)
	p.log.Append(wire.Entry{Unloaded: instance.ID})
	if instance.Assignment != nil {
		p.out.Note(effect.NoteUnload, "unloading %s: %s", instance.OnDemand.Wish.Card.Model, reason)
	}
}
