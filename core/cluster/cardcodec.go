package cluster

import (
	"cmp"

	"exo/core/codec"
)

// encodedCard is a card on the mesh and in the event log. Those formats give most kinds as a flag
// or by the family, so Kind itself is written only where these do not imply it.
type encodedCard struct {
	plainCard
	Embedding  bool `cbor:"18,keyasint,omitempty"`
	Multimodal bool `cbor:"30,keyasint,omitempty"`
	IsTower    bool `cbor:"33,keyasint,omitempty"`
	// Tower hides the field of plainCard, so that nested cards are decoded in one pass.
	Tower *encodedCard `cbor:"32,keyasint,omitempty"`
}

// plainCard has the fields of a [Card] without its methods.
type plainCard Card

func (e encodedCard) impliedKind() Kind {
	switch {
	case e.Embedding:
		return EmbeddingModel
	case e.Multimodal:
		return MultimodalModel
	case e.IsTower:
		return VisionTower
	}
	return KindOfFamily(e.Family)
}

func (c Card) encoded() *encodedCard {
	e := &encodedCard{plainCard: plainCard(c), Embedding: c.Kind == EmbeddingModel, Multimodal: c.Kind == MultimodalModel, IsTower: c.Kind == VisionTower}
	if e.impliedKind() == c.Kind {
		e.Kind = ""
	}
	if c.Tower != nil {
		e.Tower = c.Tower.encoded()
	}
	return e
}

func (e encodedCard) card() Card {
	c := Card(e.plainCard)
	c.Kind = cmp.Or(c.Kind, e.impliedKind())
	if e.Tower != nil {
		c.Tower = new(e.Tower.card())
	}
	return c
}

// MarshalCBOR writes the fields in numerical order, on which a [CardFile]'s digest depends.
func (c Card) MarshalCBOR() ([]byte, error) { return codec.MarshalSorted(c.encoded()), nil }

// UnmarshalCBOR is the reverse of [Card.MarshalCBOR].
func (c *Card) UnmarshalCBOR(data []byte) error {
	var e encodedCard
	err := codec.Unmarshal(data, &e)
	*c = e.card()
	return err
}
