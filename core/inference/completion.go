package inference

// A Grammar constrains an answer's text. Exactly one field is set.
type Grammar struct {
	Regex   string   `cbor:"1,keyasint,omitempty" json:"regex,omitempty"`
	Choices []string `cbor:"2,keyasint,omitempty" json:"choices,omitempty"`
	// Rules are in GBNF or Lark.
	Rules string `cbor:"3,keyasint,omitempty" json:"rules,omitempty"`
}

// An Infill is the rest of what a model sees when it fills in the middle.
type Infill struct {
	Suffix string       `cbor:"1,keyasint,omitempty" json:"suffix,omitempty"`
	Files  []SourceFile `cbor:"2,keyasint,omitempty" json:"files,omitempty"`
	// MinIndent ends the middle at a line that is indented less.
	MinIndent int `cbor:"3,keyasint,omitempty" json:"min_indent,omitempty"`
}

// A SourceFile is context from elsewhere in a project.
type SourceFile struct {
	Name string `cbor:"1,keyasint,omitempty" json:"name"`
	Text string `cbor:"2,keyasint,omitempty" json:"text"`
}
