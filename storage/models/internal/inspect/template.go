package inspect

import (
	"encoding/json"
	"regexp"
)

const (
	templateFile  = "chat_template.jinja"
	tokenizerFile = "tokenizer_config.json"
	// maxTemplateBytes keeps a look-up cheap. Gemma's tokenizer_config.json has over a megabyte.
	maxTemplateBytes = 4 << 20
)

// reasoningMarkers match those in the runner's template.py. The last names a template that is written in
// Python.
var reasoningMarkers = regexp.MustCompile(`think>|THINK]|enable_thinking|reasoning_content|reasoning_effort|deepseek_v32`)

// thinks reports whether the chat template supports reasoning. The vocabulary is no guide, since models
// that never reason have the same special tokens.
func thinks(src Source) (bool, error) {
	f, alone := src.find(templateFile)
	if !alone {
		f, _ = src.find(tokenizerFile)
	}
	if f.Size == 0 || f.Size > maxTemplateBytes {
		return false, nil
	}
	data, err := src.readText(f)
	if err != nil || alone {
		return reasoningMarkers.Match(data), err
	}
	var settings struct {
		Template json.RawMessage `json:"chat_template"`
		Type     json.RawMessage `json:"chat_template_type"`
	}
	_ = json.Unmarshal(data, &settings) // The runner reports a broken file, by name.
	return reasoningMarkers.Match(settings.Template) || reasoningMarkers.Match(settings.Type), nil
}
