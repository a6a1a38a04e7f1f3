package agents

func opencode(t Target, env variables) []string {
	models := object{}
	for _, m := range []Model{t.Small, t.Main} {
		inputs := []string{"text"}
		if m.Vision {
			inputs = append(inputs, "image")
		}
		models[m.Name] = object{
			"limit": object{"context": m.Context, "output": m.output()}, "modalities": object{"input": inputs, "output": []string{"text"}},
			"tool_call": true, "reasoning": m.Thinks, "attachment": m.Vision,
		}
	}
	env[keyVariable] = t.Key
	// It is merged over the user's files.
	env["OPENCODE_CONFIG_CONTENT"] = quote(object{
		"model": "exo/" + t.Main.Name, "small_model": "exo/" + t.Small.Name, "enabled_providers": []string{"exo"}, "share": "disabled",
		"provider": object{"exo": object{
			"npm": "@ai-sdk/openai-compatible", "name": "exo", "models": models,
			"options": object{"baseURL": t.URL + "/v1", "apiKey": "{env:" + keyVariable + "}", "timeout": false},
		}},
	})
	env.suggest(variables{"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"})
	return nil
}
