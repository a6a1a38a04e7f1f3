// Package agents points coding agents at a cluster, by variables and flags alone. A key goes only in a
// variable, since other users can read a command line.
package agents

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"exo/cmd/internal/trust"
)

const (
	// patience is how long an agent waits for a token. A long prompt can take many minutes to prefill.
	patience = time.Hour
	// keyVariable holds the key, for the agents that are told a variable's name.
	keyVariable = "EXO_API_KEY"
)

// A Target is what an agent is to use.
type Target struct {
	URL, Key    string
	Main, Small Model
}

// A Model is a name for requests, and its limits in tokens. MaxTokens may be zero.
type Model struct {
	Name               string
	Context, MaxTokens int
	Vision, Thinks     bool
}

// output is the longest answer. Agents keep that much of the context free.
func (m Model) output() int {
	return min(cmp.Or(m.MaxTokens, min(max(m.Context/8, 8192), 32000)), max(m.Context/4, 1))
}

// An Agent is a program that exo can start.
type Agent struct {
	// Package is its name on npm.
	Package string
	// LeastContext leaves room to work after its own prompt.
	LeastContext int
	// configure edits the variables, and returns the flags.
	configure func(Target, variables) []string
}

// All has the agents by their commands.
var All = map[string]Agent{
	"claude":   {"@anthropic-ai/claude-code", 65536, claude},
	"codex":    {"@openai/codex", 32768, codex},
	"opencode": {"opencode-ai", 32768, opencode},
}

// Names lists the agents' commands.
func Names() []string { return slices.Sorted(maps.Keys(All)) }

// Launch returns the flags to put before the user's, and the whole environment.
func (a Agent) Launch(target Target, inherited []string) (flags, environment []string) {
	env := variables{}
	for _, variable := range inherited {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	delete(env, trust.KeyVariable)
	if address, err := url.Parse(target.URL); err == nil { // A proxy would see the key and the prompts.
		direct := strings.TrimPrefix(cmp.Or(env["no_proxy"], env["NO_PROXY"])+","+address.Hostname(), ",")
		if !strings.HasPrefix(direct, "*,") { // The star counts only when it stands alone.
			env["no_proxy"], env["NO_PROXY"] = direct, direct
		}
	}
	flags = a.configure(target, env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		environment = append(environment, name+"="+env[name])
	}
	return flags, environment
}

type variables map[string]string

// suggest sets the variables that the user has not.
func (v variables) suggest(defaults variables) {
	for name, value := range defaults {
		if _, chosen := v[name]; !chosen {
			v[name] = value
		}
	}
}

type object = map[string]any

// quote returns JSON, which for a string is TOML too.
func quote(value any) string {
	text, _ := json.Marshal(value) // It holds only strings, integers and booleans.
	return string(text)
}
