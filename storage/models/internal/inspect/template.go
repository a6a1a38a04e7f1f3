package inspect

import (
	"encoding/json"
	"regexp"

	"exo/storage/models/internal/manifest"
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

// Template returns a model's chat template, or of several the default. It is empty if there is none.
func Template(src Source) (string, error) {
	if f, alone := src.find(templateFile); alone {
		data, err := src.readText(f)
		return string(data), err
	}
	var settings struct {
		Template json.RawMessage `json:"chat_template"`
	}
	err := src.readJSON(tokenizerFile, &settings)
	var only string
	var named []struct{ Name, Template string }
	if json.Unmarshal(settings.Template, &only) != nil && json.Unmarshal(settings.Template, &named) == nil {
		for _, each := range named {
			if each.Name == "default" {
				only = each.Template
			}
		}
	}
	return only, err
}

// GGUFTemplate is [Template] for the first part of a GGUF model.
func GGUFTemplate(src Source, first manifest.File) (string, error) {
	header, err := readGGUFHeader(src, first)
	return GGUF{headers: []ggufHeader{header}}.text("tokenizer.chat_template"), err
}
