package planner

import (
	"fmt"
	"slices"

	"exo/core/wire"
)

// maxCustomCards keeps a snapshot far below the size of a message.
const maxCustomCards = 1024

func (p *Planner) addCard(add *wire.AddCard, by wire.CommandID) wire.Answer {
	if err := add.Listing.Card.Check(); err != nil {
		return refuse(wire.Invalid, err.Error())
	}
	state := p.log.State()
	card, _ := state.CustomCard(add.Listing.Key())
	switch {
	case card.By == by || (add.File != nil && slices.Contains(card.Files, *add.File)):
		return wire.Answer{}
	case card.Listing == nil && listed(state) >= maxCustomCards:
		return refuse(wire.Invalid, fmt.Sprintf("the cluster has %d custom cards already: remove one", maxCustomCards))
	case add.File != nil:
		card.Files = slices.DeleteFunc(slices.Clone(card.Files), func(f wire.CardFile) bool { return f.Node == add.File.Node })
		card.Files = append(card.Files, *add.File)
	}
	card.Model, card.Listing = add.Listing.Key(), &add.Listing
	p.writeCard(card, by)
	return wire.Answer{}
}

func (p *Planner) removeCard(model wire.ModelID, by wire.CommandID) wire.Answer {
	if card, _ := p.log.State().CustomCard(model); card.Listing != nil {
		card.Listing = nil
		p.writeCard(card, by)
	} else if card.By != by {
		return refuse(wire.NotFound, fmt.Sprintf("there is no custom card for %q", model))
	}
	return wire.Answer{}
}

func (p *Planner) writeCard(card wire.CustomCard, by wire.CommandID) {
	card.By, card.Version = by, wire.Version{Counter: card.Version.Counter + 1, Master: p.log.State().Session.Master}
	p.log.Append(wire.Entry{CustomCard: &card})
}

func listed(state wire.State) (count int) {
	for _, card := range state.CustomCards {
		if card.Listing != nil {
			count++
		}
	}
	return count
}
