package cluster

// NameTower gives a model without a tower the repository in which its catalogue entry says that one is.
func (c Catalog) NameTower(s State, card Card) Card {
	if entry, ok := c.Find(s, card.Model); ok && card.Kind != MultimodalModel {
		card.TowerRepo = ""
		if entry.Vision != nil && entry.Vision.WeightsRepo != card.Model {
			card.TowerRepo = entry.Vision.WeightsRepo
		}
	}
	return card
}

// LacksTower reports whether the model would see, given the card of its TowerRepo.
func (c Card) LacksTower() bool { return c.Kind == TextModel && c.TowerRepo != "" }

// WithTower returns the card of the model and its tower together. Rank 0 holds the tower, and no
// token reads it. Any other card adds nothing, since a catalogue entry may name a whole model's repository.
func (c Card) WithTower(tower Card) Card {
	if c.LacksTower() && tower.Kind == VisionTower {
		c.Kind, c.Tower = MultimodalModel, &tower
		c.Bytes, c.EdgeBytes, c.LookupBytes = c.Bytes+tower.Bytes, c.EdgeBytes+tower.Bytes, c.LookupBytes+tower.Bytes
	}
	return c
}
