package overview

// Settings are the part of one node's config.toml that the dashboard edits.
type Settings struct {
	File string `json:"file"`
	// Values has each key. A token is only true or false.
	Values map[string]any `json:"values"`
	// Overridden names, for a key, the flag or variable that wins over the file.
	Overridden map[string]string `json:"overridden"`
	// DefaultModelsDir is where models go if the file does not say.
	DefaultModelsDir string `json:"default_models_dir"`
	// RestartNeeded says that the values are not those that the node started with.
	RestartNeeded bool `json:"restart_needed"`
}
