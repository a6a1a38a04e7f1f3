package models

import "testing"

func TestOnlyTheTemplateSaysThatAModelThinks(t *testing.T) {
	for _, c := range []struct {
		file, content string
		want          bool
	}{
		{templateFile, "{{ m.content }}<think>", true},
		{templateFile, "{{ m.content }}", false},
		{tokenizerFile, `{"chat_template": [{"template": "{% if enable_thinking %}"}]}`, true},
		{tokenizerFile, `{"chat_template_type": "deepseek_v32"}`, true},
		{tokenizerFile, `{"chat_template": "{{ m.content }}", "extra_special_tokens": ["<think>"]}`, false},
		{tokenizerFile, `[]`, false},
	} {
		store := New(Config{ReadOnlyDirs: []string{rootWith(t, with(tinyModel(), c.file, c.content))}, Offline: true})
		if card, err := store.Card(t.Context(), tinyID); err != nil || card.Thinks != c.want {
			t.Errorf("%s: thinks is %v, error %v", c.content, card.Thinks, err)
		}
	}
}
