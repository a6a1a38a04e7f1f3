package agents

import (
	"maps"
	"strconv"
	"strings"
)

// otherProviders would each send the requests somewhere else.
var otherProviders = []string{"BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "GATEWAY"}

func claude(t Target, env variables) []string {
	maps.DeleteFunc(env, func(name, _ string) bool {
		return strings.HasPrefix(name, "ANTHROPIC_") || name == "CLAUDE_CODE_OAUTH_TOKEN"
	})
	for _, provider := range otherProviders {
		delete(env, "CLAUDE_CODE_USE_"+provider)
	}
	maps.Copy(env, variables{
		"ANTHROPIC_BASE_URL": t.URL, "ANTHROPIC_AUTH_TOKEN": t.Key,
		// Otherwise the "env" of a settings file would win over these.
		"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",

		"ANTHROPIC_MODEL": t.Main.Name, "CLAUDE_CODE_SUBAGENT_MODEL": t.Main.Name,
		"ANTHROPIC_DEFAULT_FABLE_MODEL": t.Main.Name, "ANTHROPIC_DEFAULT_OPUS_MODEL": t.Main.Name, "ANTHROPIC_DEFAULT_SONNET_MODEL": t.Main.Name,
		"ANTHROPIC_DEFAULT_HAIKU_MODEL":  t.Small.Name,
		"CLAUDE_CODE_MAX_CONTEXT_TOKENS": strconv.Itoa(t.Main.Context),
	})
	wait := strconv.FormatInt(patience.Milliseconds(), 10)
	env.suggest(variables{
		"CLAUDE_CODE_MAX_OUTPUT_TOKENS":            strconv.Itoa(t.Main.output()),
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
		"API_TIMEOUT_MS": wait, "CLAUDE_STREAM_IDLE_TIMEOUT_MS": wait,
	})
	return []string{"--settings", quote(object{
		"skipWebFetchPreflight": true, // It would ask the vendor about each host.
		// A local model would approve commands in the user's place, after a prompt of 32,000 tokens.
		"disableAutoMode": "disable",
	})}
}
