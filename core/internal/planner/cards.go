package planner

import (
	"fmt"
	"slices"

	"exo/core/cluster"
)

// maxCustomCards keeps a snapshot far below the size of a message.
const maxCustomCards = 1024

func (p *Planner) addCard(add *cluster.AddCard, by cluster.CommandID) cluster.Answer {
	if err := add.Entry.Card.Check(); err != nil {
		return refuse(cluster.Invalid, err.Error())
	}
	state := p.log.State()
	card, _ := state.CustomCard(add.Entry.Key())
	switch {
	case card.By == by || (add.File != nil && slices.Contains(card.Files, *add.File)):
		return cluster.Answer{}
	case card.Entry == nil && listed(state) >= maxCustomCards:
		return refuse(cluster.Invalid, fmt.Sprintf("the cluster has %d custom cards already: remove one", maxCustomCards))
	case add.File != nil:
		card.Files = slices.DeleteFunc(slices.Clone(card.Files), func(f cluster.CardFile) bool { return f.Node == add.File.Node })
		card.Files = append(card.Files, *add.File)
	}
	card.Model, card.Entry = add.Entry.Key(), &add.Entry
	p.writeCard(card, by)
	return cluster.Answer{}
}

func (p *Planner) removeCard(model cluster.ModelID, by cluster.CommandID) cluster.Answer {
	if card, _ := p.log.State().CustomCard(model); card.Entry != nil {
		card.Entry = nil
		p.writeCard(card, by)
	} else if card.By != by {
		return refuse(cluster.NotFound, fmt.Sprintf("there is no custom card for %q", model))
	}
	return cluster.Answer{}
}

func (p *Planner) writeCard(card cluster.CustomCard, by cluster.CommandID) {
	card.By, card.Version = by, cluster.Version{Counter: card.Version.Counter + 1, Master: p.log.State().Session.Master}
	p.log.Append(cluster.Entry{CustomCard: &card})
}

func listed(state cluster.State) (count int) {
	for _, card := range state.CustomCards {
		if card.Entry != nil {
			count++
		}
	}
	return count
}
