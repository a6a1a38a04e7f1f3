package planner

import (
	"fmt"

	"exo/core/cluster"
)

// maxAliases keeps a snapshot far below the size of a message.
const maxAliases = 256

// alias makes, replaces or removes an alias.
func (p *Planner) alias(alias cluster.Alias, by cluster.CommandID) cluster.Answer {
	state := p.log.State()
	held, _ := state.Alias(alias.Name)
	switch err := alias.Validate(); {
	case held.By == by:
		return cluster.Answer{}
	case alias.Spec == nil && held.Spec == nil:
		return refuse(cluster.NotFound, fmt.Sprintf("there is no alias %.200q", alias.Name))
	case err != nil:
		return refuse(cluster.Invalid, err.Error())
	case held.Spec == nil && len(state.LiveAliases()) >= maxAliases:
		return refuse(cluster.Invalid, fmt.Sprintf("the cluster has %d aliases already: remove one", maxAliases))
	}
	if hidden := p.hiddenBy(alias); hidden != "" {
		return refuse(cluster.Conflict, fmt.Sprintf("%s is a model of this cluster, so an alias of that name can stand only for it", hidden))
	}
	alias.Name, alias.By = cluster.AliasName(alias.Name), by
	alias.Version = cluster.Version{Counter: held.Version.Counter + 1, Master: state.Session.Master}
	p.log.Append(cluster.Entry{Alias: &alias})
	return cluster.Answer{}
}

// hiddenBy returns the model that would be left without a name, if any.
func (p *Planner) hiddenBy(alias cluster.Alias) cluster.ModelID {
	if alias.Spec == nil {
		return ""
	}
	var models []cluster.ModelID
	for _, spec := range p.log.State().Specs() {
		models = append(models, spec.Card.Model)
	}
	for peer := range p.peers.Members(p.log.State()) {
		for _, local := range peer.Status.Inventory.Models {
			models = append(models, local.Card.Model)
		}
	}
	for _, model := range models {
		if model != alias.Spec.Model && cluster.AliasName(string(model)) == cluster.AliasName(alias.Name) {
			return model
		}
	}
	return ""
}
