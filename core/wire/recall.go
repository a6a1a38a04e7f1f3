package wire

// A Recall decodes one peer's messages. Most of a reading is the same as in the one before, and
// comparing bytes costs far less than decoding them, so it keeps those of the parts that seldom change.
type Recall struct {
	version               uint64 // of the reading that they are from
	profile, links, shelf string
}

// Decode gives what [Decode] does. A reading may share memory with held, the peer's latest, which
// the caller must replace with any newer one that is returned.
func (r *Recall) Decode(data []byte, held *Reading) (BootID, Message, error) {
	var parts *readingParts
	from, m, err := decode(data, func(body []byte, m Message) error {
		reading, ok := m.(*Reading)
		if !ok {
			return decoder.Unmarshal(body, m)
		}
		parts = &readingParts{Reading: reading}
		parts.Profile.into, parts.Links.into, parts.Shelf.into = &reading.Profile, &reading.Links, &reading.Shelf
		if r.version == held.Version {
			parts.Profile.expect(r.profile, &held.Profile)
			parts.Links.expect(r.links, &held.Links)
			parts.Shelf.expect(r.shelf, &held.Shelf)
		}
		return decoder.Unmarshal(body, parts)
	})
	if err == nil && parts != nil && parts.Version > held.Version {
		*r = Recall{parts.Version, parts.Profile.bytes, parts.Links.bytes, parts.Shelf.bytes}
	}
	return from, m, err
}

// readingParts hides some fields of a Reading behind others of the same numbers.
type readingParts struct {
	*Reading
	Profile part[Profile] `cbor:"2,keyasint"`
	Links   part[[]Link]  `cbor:"3,keyasint"`
	Shelf   part[Shelf]   `cbor:"4,keyasint"`
}

type part[T any] struct {
	into, former       *T
	bytes, formerBytes string
}

func (p *part[T]) expect(bytes string, value *T) { p.formerBytes, p.former = bytes, value }

func (p *part[T]) UnmarshalCBOR(data []byte) error {
	if string(data) == p.formerBytes {
		*p.into, p.bytes = *p.former, p.formerBytes
		return nil
	}
	p.bytes = string(data)
	return decoder.Unmarshal(data, p.into)
}
