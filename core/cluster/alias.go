package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"exo/core/inference"
)

// MaxAliasBytes bounds an alias's system prompt and stop strings together, which every snapshot carries.
const MaxAliasBytes = 32 << 10

// aliasPattern admits the names of vendors' models, and every model id.
var aliasPattern = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.:/@+-]{0,199}$`)

// An Alias is another name for a model, or a tombstone if Spec is nil. The higher version wins a merge.
type Alias struct {
	// Name is as [AliasName] gives it.
	Name    string     `cbor:"1,keyasint"`
	Version Version    `cbor:"2,keyasint"`
	By      CommandID  `cbor:"3,keyasint,omitempty"`
	Spec    *AliasSpec `cbor:"4,keyasint,omitempty"`
}

// An AliasSpec is what an alias stands for. Its other fields fill in what a request leaves unset.
type AliasSpec struct {
	// Model is never taken for an alias, so aliases form no chain.
	Model     ModelID            `cbor:"1,keyasint"`
	System    string             `cbor:"2,keyasint,omitempty"`
	Sampling  inference.Sampling `cbor:"3,keyasint"`
	MaxTokens int                `cbor:"4,keyasint,omitempty"`
	Stop      []string           `cbor:"5,keyasint,omitempty"`
	// Context limits a request's prompt and answer together.
	Context int `cbor:"6,keyasint,omitempty"`
}

// Key returns the name that aliases are sorted by.
func (a Alias) Key() string { return a.Name }

// Limit returns the lesser of a model's context and the alias's. Zero is no limit.
func (s AliasSpec) Limit(context int) int {
	return min(cmp.Or(s.Context, context), cmp.Or(context, s.Context))
}

// AliasName returns the one spelling of a name: in lower case, and without the tag that Ollama's clients add.
func AliasName(name string) string { return strings.TrimSuffix(strings.ToLower(name), ":"+LatestTag) }

// Alias returns the alias of a name in any spelling, tombstones included.
func (s State) Alias(name string) (Alias, bool) {
	return find(s.Aliases, AliasName(name), (*Alias).Key)
}

// LiveAliases leaves out the tombstones.
func (s State) LiveAliases() (live []Alias) {
	for _, alias := range s.Aliases {
		if alias.Spec != nil {
			live = append(live, alias)
		}
	}
	return live
}

// CheckAliasName rejects what cannot name an alias in any spelling.
func CheckAliasName(name string) error {
	if name = AliasName(name); !aliasPattern.MatchString(name) || name != AliasName(name) {
		return fmt.Errorf("%.40q cannot name an alias: use up to 200 letters, digits and _ . : / @ + -, and begin with a letter or a digit", name)
	}
	return nil
}

// Validate implements [codec.Validator]. The API checks the ranges of the sampling defaults.
func (a Alias) Validate() error {
	if err := CheckAliasName(a.Name); err != nil || a.Spec == nil {
		return err
	}
	size := len(a.Spec.System)
	for _, stop := range a.Spec.Stop {
		size += max(len(stop), 1)
	}
	switch {
	case a.Spec.Model == "":
		return errors.New("an alias needs a model")
	case size > MaxAliasBytes:
		return fmt.Errorf("an alias's system prompt and stop strings may have %d KiB together, and these have %d bytes", MaxAliasBytes>>10, size)
	case a.Spec.MaxTokens < 0 || a.Spec.Context < 0 || a.Spec.Context > MaxContext:
		return fmt.Errorf("an alias cannot limit the answer to %d tokens and the context to %d", a.Spec.MaxTokens, a.Spec.Context)
	}
	return nil
}
