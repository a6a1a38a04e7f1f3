package inspect

import (
	"testing"

	"exo/storage/models/internal/modeltest"
)

func TestOnlyTheTemplateSaysThatAModelThinks(t *testing.T) {
	for _, c := range []struct {
		name, content string
		want          bool
	}{
		{templateFile, "{{ m.content }}<think>", true},
		{templateFile, "{{ m.content }}", false},
		{tokenizerFile, `{"chat_template": [{"template": "{% if enable_thinking %}"}]}`, true},
		{tokenizerFile, `{"chat_template_type": "deepseek_v32"}`, true},
		{tokenizerFile, `{"chat_template": "{{ m.content }}", "extra_special_tokens": ["<think>"]}`, false},
		{tokenizerFile, `[]`, false},
	} {
		if card, err := cardOf(modeltest.With(modeltest.TinyModel(), c.name, c.content)); err != nil || card.Thinks != c.want {
			t.Errorf("%s: thinks is %v, error %v", c.content, card.Thinks, err)
		}
	}
}
