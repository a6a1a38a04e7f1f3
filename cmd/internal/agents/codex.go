package agents

import "fmt"

func codex(t Target, env variables) (flags []string) {
	env[keyVariable] = t.Key
	for _, setting := range []string{
		`model_provider="exo"`,
		fmt.Sprintf(`model_providers.exo={name="exo",base_url=%s,env_key=%q,wire_api="responses",stream_idle_timeout_ms=%d}`,
			quote(t.URL+"/v1"), keyVariable, patience.Milliseconds()),
		"model=" + quote(t.Main.Name), "review_model=" + quote(t.Main.Name),
		fmt.Sprint("model_context_window=", t.Main.Context), fmt.Sprint("model_auto_compact_token_limit=", t.Main.Context-t.Main.output()),
		`web_search="disabled"`, "analytics.enabled=false", "feedback.enabled=false", "check_for_update_on_startup=false",
		"features.plugins=false", "features.apps=false", // Both fetch lists from the vendor.
	} {
		flags = append(flags, "--config", setting)
	}
	return flags
}
