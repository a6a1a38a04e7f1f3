package cluster

// A Command is a management call. Exactly one field after ID is set.
type Command struct {
	ID     CommandID  `cbor:"1,keyasint"`
	Place  *Place     `cbor:"2,keyasint,omitempty"`
	Delete InstanceID `cbor:"3,keyasint,omitempty"`
	// Get is a linearizable read of an instance.
	Get InstanceID `cbor:"4,keyasint,omitempty"`
	// Unload ends a model's on-demand instances as soon as they are idle. There need not be any.
	Unload     ModelID  `cbor:"5,keyasint,omitempty"`
	AddCard    *AddCard `cbor:"6,keyasint,omitempty"`
	RemoveCard ModelID  `cbor:"7,keyasint,omitempty"`
	// Link makes or replaces a link, or removes it if both sides are empty. The master gives it its version.
	Link *InstanceLink `cbor:"8,keyasint,omitempty"`
	// Alias makes or replaces an alias, or removes it if it has no Spec. The master gives it its version.
	Alias *Alias `cbor:"100,keyasint,omitempty"`
}

// Place creates an instance spec, if it fits now.
type Place struct {
	Card     Card `cbor:"1,keyasint"`
	MinNodes int  `cbor:"2,keyasint,omitempty"`
	// Reuse accepts an existing instance of the model instead of a new one. That instance is replaced if it
	// lacks the requested draft model, context or KV bits, and becomes permanent if it was on demand.
	Reuse bool `cbor:"3,keyasint,omitempty"`
	Options
	// Instance, if set, is the spec's id. If a spec has it already, nothing is done.
	Instance InstanceID `cbor:"7,keyasint,omitempty"`
	// Layout, if set, is the first placement, in rank order.
	Layout []Pin `cbor:"8,keyasint,omitempty"`
}

// A Pin is a shard that a caller has chosen: layers [StartLayer, EndLayer) on a node.
type Pin struct {
	Node       NodeID `cbor:"1,keyasint"`
	StartLayer int    `cbor:"2,keyasint"`
	EndLayer   int    `cbor:"3,keyasint"`
	// Runner is the caller's name for the rank.
	Runner string `cbor:"4,keyasint,omitempty"`
}

// An Answer is the outcome of a Command: an error, or the instance that it concerned.
type Answer struct {
	Err      *StatusError `cbor:"1,keyasint,omitempty"`
	Instance Instance     `cbor:"2,keyasint"`
	Card     Card         `cbor:"3,keyasint"`
	// Runners are the rank names in the instance's spec.
	Runners []string `cbor:"4,keyasint,omitempty"`
	// Code is an invitation code. It never leaves the node.
	Code string `cbor:"-"`
	// Results answer a [Query].
	Results []QueryResult `cbor:"-"`
}

// A NodeCommand has one node act on its copy of a model, or drains it.
type NodeCommand struct {
	ID     CommandID `cbor:"1,keyasint"`
	Action Action    `cbor:"2,keyasint"`
	// Card needs only its Model, except to start a download.
	Card Card `cbor:"3,keyasint"`
}

// An Action is what a NodeCommand asks for.
type Action string

// The actions.
const (
	StartDownload  Action = "start"
	CancelDownload Action = "cancel"
	DeleteFiles    Action = "delete"
	Drain          Action = "drain"
	Undrain        Action = "undrain"
)
