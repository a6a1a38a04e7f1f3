package prompt

import (
	"exo/core/inference"
	"exo/http/internal/jsonio"
)

const maxGrammarChoices = 1 << 14

// SetRegex constrains the output to a regular expression.
func SetRegex(p *inference.Prompt, field string, data []byte) error {
	p.Grammar = &inference.Grammar{}
	return readGrammar(field, data, &p.Grammar.Regex)
}

// SetGrammar constrains the output to a grammar in GBNF or Lark.
func SetGrammar(p *inference.Prompt, field string, data []byte) error {
	p.Grammar = &inference.Grammar{}
	return readGrammar(field, data, &p.Grammar.Rules)
}

// SetChoices constrains the output to one of some texts.
func SetChoices(p *inference.Prompt, field string, data []byte) error {
	p.Grammar = &inference.Grammar{}
	if err := readGrammar(field, data, &p.Grammar.Choices); err != nil {
		return err
	}
	if n := len(p.Grammar.Choices); n == 0 || n > maxGrammarChoices {
		return jsonio.Invalid(field, "must have from 1 to %d texts", maxGrammarChoices)
	}
	return nil
}

func readGrammar(field string, data []byte, into any) error {
	if len(data) > maxSchemaBytes {
		return jsonio.Invalid(field, "has %d bytes, and the limit is %d", len(data), maxSchemaBytes)
	}
	return jsonio.Decode(data, field, into)
}
