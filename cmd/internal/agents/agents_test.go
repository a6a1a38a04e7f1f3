package agents

import (
	"slices"
	"strings"
	"testing"
)

var target = Target{URL: "http://studio:52415", Key: "exo-key-secret", Main: Model{Name: "org/large", Context: 131072}, Small: Model{Name: "org/small", Context: 8192}}

func TestTheKeyGoesOnlyInAVariableAndPastAnyProxy(t *testing.T) {
	for name, agent := range All {
		flags, env := agent.Launch(target, []string{"EXO_CLUSTER_KEY=fleet", "NO_PROXY=.lan", "EDITOR=vi=m"})
		holders := slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return !strings.Contains(variable, target.Key) })
		if len(holders) != 1 || strings.Contains(strings.Join(flags, " "), target.Key) || strings.Contains(strings.Join(env, " "), "fleet") ||
			!slices.Contains(env, "no_proxy=.lan,studio") || !slices.Contains(env, "EDITOR=vi=m") {
			t.Errorf("%s gets %q and %q", name, flags, env)
		}
	}
}

func TestClaudeCodeGetsEverySlotAndNoOtherProvider(t *testing.T) {
	_, env := All["claude"].Launch(target, []string{"ANTHROPIC_API_KEY=vendor", "ANTHROPIC_SMALL_FAST_MODEL=vendor", "CLAUDE_CODE_USE_BEDROCK=vendor", "API_TIMEOUT_MS=5"})
	for _, want := range []string{
		"ANTHROPIC_DEFAULT_HAIKU_MODEL=org/small", "ANTHROPIC_DEFAULT_OPUS_MODEL=org/large", "CLAUDE_CODE_SUBAGENT_MODEL=org/large",
		"CLAUDE_CODE_MAX_CONTEXT_TOKENS=131072", "CLAUDE_CODE_MAX_OUTPUT_TOKENS=16384", "API_TIMEOUT_MS=5",
	} {
		if !slices.Contains(env, want) {
			t.Errorf("%q lacks %s", env, want)
		}
	}
	if strings.Contains(strings.Join(env, " "), "vendor") {
		t.Errorf("the user's provider is left in %q", env)
	}
}
