package cluster

import "exo/core/codec"

// encodedCard is a card on the mesh and in the event log. Those formats give most kinds as a flag
// or by the family, so Kind itself is written only where these do not imply it.
type encodedCard struct {
	plainCard
	Embedding  bool `cbor:"18,keyasint,omitempty"`
	Multimodal bool `cbor:"30,keyasint,omitempty"`
	IsTower    bool `cbor:"33,keyasint,omitempty"`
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

// MarshalCBOR writes the fields in numerical order, on which a [CardFile]'s digest depends.
func (c Card) MarshalCBOR() ([]byte, error) {
	e := encodedCard{plainCard(c), c.Kind == EmbeddingModel, c.Kind == MultimodalModel, c.Kind == VisionTower}
	if e.impliedKind() == c.Kind {
		e.Kind = ""
	}
	return codec.MarshalSorted(e), nil
}

// UnmarshalCBOR is the reverse of [Card.MarshalCBOR].
func (c *Card) UnmarshalCBOR(data []byte) error {
	var e encodedCard
	if err := codec.Unmarshal(data, &e); err != nil {
		return err
	}
	if *c = Card(e.plainCard); c.Kind == "" {
		c.Kind = e.impliedKind()
	}
	return nil
}
