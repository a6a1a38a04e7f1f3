package cluster

import (
	"errors"

	"exo/core/codec"
)

// These methods check what a peer or a disk has supplied, before the core acts on it.

// Validate implements [codec.Validator].
func (s State) Validate() error {
	return errors.Join(codec.ValidateEach(s.Records), codec.ValidateEach(s.Instances), codec.ValidateEach(s.CustomCards), codec.ValidateEach(s.Aliases), s.Access.Validate())
}

// Validate implements [codec.Validator].
func (e Entry) Validate() error {
	return errors.Join(optional(e.Record), optional(e.Instance), optional(e.CustomCard), optional(e.Alias))
}

// Validate implements [codec.Validator].
func (r Record) Validate() error { return optional(r.Spec) }

// Validate implements [codec.Validator].
func (s InstanceSpec) Validate() error { return s.Check(s.Card) }

// Validate implements [codec.Validator].
func (i Instance) Validate() error {
	if i.OnDemand == nil {
		return errors.Join(optional(i.Assignment), optional(i.Next))
	}
	return errors.Join(optional(i.Assignment), optional(i.Next), i.OnDemand.Spec.Validate())
}

// Validate implements [codec.Validator].
func (a Assignment) Validate() error {
	if len(a.Shards) == 0 {
		return errors.New("an assignment has no shards")
	}
	return nil
}

// Validate implements [codec.Validator].
func (c CustomCard) Validate() error {
	if c.Entry == nil {
		return nil
	}
	return c.Entry.Card.Check()
}

// Validate implements [codec.Validator].
func (a Access) Validate() error { return codec.ValidateEach(a.Keys) }

// Validate implements [codec.Validator].
func (s NodeStatus) Validate() error {
	return errors.Join(codec.ValidateEach(s.Runners), codec.ValidateEach(s.Detached))
}

// Validate implements [codec.Validator].
func (r RunnerReport) Validate() error {
	if (r.Phase == Failed) != (r.Failure != nil) {
		return errors.New("a runner's phase and failure disagree")
	}
	return r.Assignment.Validate()
}

func optional[T codec.Validator](value *T) error {
	if value == nil {
		return nil
	}
	return (*value).Validate()
}
