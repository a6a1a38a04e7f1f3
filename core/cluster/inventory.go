package cluster

import "slices"

// An Inventory lists the models on a node's disks, and the free space.
type Inventory struct {
	Models        []LocalModel   `cbor:"1,keyasint,omitempty"`
	DiskTotal     int64          `cbor:"2,keyasint,omitempty"`
	DiskAvailable int64          `cbor:"3,keyasint,omitempty"`
	Partial       []PartialModel `cbor:"4,keyasint,omitempty"`
	// An Offline node takes files from its peers only, and one with NoDownloads from nowhere.
	Offline     bool `cbor:"5,keyasint,omitempty"`
	NoDownloads bool `cbor:"6,keyasint,omitempty"`
	// Damage lists the damaged files of models that have no intact copy on the node.
	Damage []Damage `cbor:"7,keyasint,omitempty"`
	// Dir is the first directory that the node downloads to.
	Dir string `cbor:"100,keyasint,omitempty"`
}

// Damage is a corrupt file of a model. It counts as missing.
type Damage struct {
	Model ModelID `cbor:"1,keyasint"`
	Dir   string  `cbor:"2,keyasint"`
	Path  string  `cbor:"3,keyasint"`
	// Reason is what is wrong with it, as in "it does not match its hash".
	Reason string `cbor:"4,keyasint"`
}

func (d Damage) String() string { return d.Dir + "/" + d.Path + " is damaged: " + d.Reason }

// Remedy is what a user can do about damage that a node cannot repair by itself.
func (d Damage) Remedy() string {
	return `restore the file, or run "exo pull ` + string(d.Model) + `" on a node that can reach the hub`
}

// DamageOf returns the first damaged file of a model.
func (s Inventory) DamageOf(model ModelID) (Damage, bool) {
	if i := slices.IndexFunc(s.Damage, func(d Damage) bool { return d.Model == model }); i >= 0 {
		return s.Damage[i], true
	}
	return Damage{}, false
}

// Model returns the complete copy of a model.
func (s Inventory) Model(model ModelID) (LocalModel, bool) {
	if i := slices.IndexFunc(s.Models, func(local LocalModel) bool { return local.Card.Model == model }); i >= 0 {
		return s.Models[i], true
	}
	return LocalModel{}, false
}

// Card returns the card of a model that is complete in the inventory.
func (s Inventory) Card(model ModelID) (Card, bool) {
	local, ok := s.Model(model)
	return local.Card, ok
}

// Holds reports whether the model is complete in the inventory.
func (s Inventory) Holds(model ModelID) bool {
	_, ok := s.Model(model)
	return ok
}

// PartialModel returns the incomplete copy of a model.
func (s Inventory) PartialModel(model ModelID) (PartialModel, bool) {
	if i := slices.IndexFunc(s.Partial, func(part PartialModel) bool { return part.Card.Model == model }); i >= 0 {
		return s.Partial[i], true
	}
	return PartialModel{}, false
}

// A LocalModel is a complete copy of a model.
type LocalModel struct {
	Card Card   `cbor:"1,keyasint"`
	Dir  string `cbor:"2,keyasint"`
	// Bytes is the size of all its files.
	Bytes    int64 `cbor:"3,keyasint,omitempty"`
	ReadOnly bool  `cbor:"4,keyasint,omitempty"`
}

// A PartialModel is an incomplete copy of a model: a shard's files, or what a download has left.
type PartialModel struct {
	// Card has only the model and the revision while the configuration is missing.
	Card Card   `cbor:"1,keyasint"`
	Dir  string `cbor:"2,keyasint"`
	// Bytes of the model's Total are on disk. Total is zero if the folder has no list of its files.
	Bytes int64 `cbor:"3,keyasint,omitempty"`
	Total int64 `cbor:"4,keyasint,omitempty"`
	// Files counts the model's files, and Held names those that are complete.
	Held  []string `cbor:"5,keyasint,omitempty"`
	Files int      `cbor:"6,keyasint,omitempty"`
}

// FindModel returns the first complete copy of a model, or else one that the partial copies add up to.
func FindModel(inventories []Inventory, model ModelID) (LocalModel, bool) {
	var parts []PartialModel
	for _, inventory := range inventories {
		if local, ok := inventory.Model(model); ok {
			return local, true
		}
		if part, ok := inventory.PartialModel(model); ok {
			parts = append(parts, part)
		}
	}
	for _, part := range parts {
		var held []string
		for _, other := range parts {
			if other.Card.Revision == part.Card.Revision && other.Total == part.Total && !other.Card.Conflicts(part.Card) {
				held = append(held, other.Held...)
			}
		}
		if slices.Sort(held); part.Card.Layers > 0 && len(slices.Compact(held)) == part.Files {
			return LocalModel{Card: part.Card, Bytes: part.Total}, true
		}
	}
	return LocalModel{}, false
}

// StoredCard returns the card of a model whose files are all in some inventories, with its vision
// tower if that is there too.
func (s State) StoredCard(inventories []Inventory, model ModelID) (Card, bool) {
	local, ok := FindModel(inventories, model)
	card := Catalog{}.NameTower(s, local.Card) // An inventory has applied the built-in catalogue already.
	if card.LacksTower() {
		tower, _ := FindModel(inventories, card.TowerRepo)
		card = card.WithTower(tower.Card)
	}
	return card, ok
}

// BytesOf returns how much of a model is on the node's disks, whole or in part.
func (r NodeStatus) BytesOf(model ModelID) int64 {
	local, _ := r.Inventory.Model(model)
	part, _ := r.Inventory.PartialModel(model)
	download, _ := r.Download(model)
	return max(local.Bytes, local.Card.Bytes, part.Bytes, download.Done)
}
