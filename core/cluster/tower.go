package cluster

// NameTower sets the card's TowerRepo from its catalogue entry, unless the model has a vision tower of its
// own.
func (c Catalog) NameTower(s State, card Card) Card {
	if entry, ok := c.Find(s, card.Model); ok && card.Kind != MultimodalModel {
		card.TowerRepo = ""
		if entry.Vision != nil && entry.Vision.WeightsRepo != card.Model {
			card.TowerRepo = entry.Vision.WeightsRepo
		}
	}
	return card
}

// LacksTower reports whether the model would be multimodal once its TowerRepo is resolved.
func (c Card) LacksTower() bool { return c.Kind == TextModel && c.TowerRepo != "" }

// WithTower returns the card of the model with its vision tower added. Rank 0 holds the tower, and decode
// steps do not read it. A card that is not a tower's is ignored, since a catalogue entry may name a whole
// model's repository.
func (c Card) WithTower(tower Card) Card {
	if c.LacksTower() && tower.Kind == VisionTower {
		c.Kind, c.Tower = MultimodalModel, &tower
		c.Bytes, c.EdgeBytes, c.LookupBytes = c.Bytes+tower.Bytes, c.EdgeBytes+tower.Bytes, c.LookupBytes+tower.Bytes
	}
	return c
}
