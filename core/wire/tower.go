package wire

// NameTower gives a model without a tower the repository in which its listing says that one is.
func (c Catalog) NameTower(s State, card Card) Card {
	if listing, ok := c.Find(s, card.Model); ok && !card.Sees {
		card.TowerRepo = ""
		if listing.Vision != nil && listing.Vision.WeightsRepo != card.Model {
			card.TowerRepo = listing.Vision.WeightsRepo
		}
	}
	return card
}

// LacksTower reports whether the model would see, given the card of its TowerRepo.
func (c Card) LacksTower() bool { return !c.Sees && c.TowerRepo != "" }

// WithTower returns the card of the model and its tower together. Rank 0 holds the tower, and no
// token reads it. Any other card adds nothing, since a listing may name a whole model's repository.
func (c Card) WithTower(tower Card) Card {
	if c.LacksTower() && tower.IsTower {
		c.Sees, c.Tower = true, &tower
		c.Bytes, c.EdgeBytes, c.LookupBytes = c.Bytes+tower.Bytes, c.EdgeBytes+tower.Bytes, c.LookupBytes+tower.Bytes
	}
	return c
}
