package prompt

import (
	"encoding/json"
	"regexp"
	"slices"
	"unicode/utf8"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// toolName excludes the characters that end a name in some model's call syntax. The length is checked
// separately, since a counted repeat takes 10 ms to compile at every start.
var toolName = regexp.MustCompile(`^[\pL\pN_.:/-]+$`)

const noParameters = `{"type":"object","properties":{}}`

// A Function is a tool as OpenAI and Ollama describe it.
type Function struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict"`
}

// AddTool offers the model a function. field is its path in errors.
func AddTool(p *inference.Prompt, field string, f Function) (err error) {
	tool := inference.Tool{Name: f.Name, Description: f.Description, Parameters: noParameters, Strict: f.Strict}
	switch {
	case utf8.RuneCountInString(f.Name) > 256 || !toolName.MatchString(f.Name):
		return jsonio.Invalid(field+".name", "must be 1 to 256 letters, digits or any of _.:/-, not %.40q", f.Name)
	case HasTool(p, f.Name):
		return jsonio.Invalid(field+".name", "another tool is called %q too", f.Name)
	case len(p.Tools) == MaxTools:
		return jsonio.Invalid(field, "is one more than the limit of %d tools", MaxTools)
	case !jsonio.IsNull(f.Parameters):
		tool.Parameters, err = ReadSchema(field+".parameters", f.Parameters)
	}
	p.Tools = append(p.Tools, tool)
	return err
}

// HasTool reports whether the prompt offers a tool of that name.
func HasTool(p *inference.Prompt, name string) bool {
	return slices.ContainsFunc(p.Tools, func(t inference.Tool) bool { return t.Name == name })
}

// ChooseTools sets the tool choice. If names are given, only those tools may be called.
func ChooseTools(p *inference.Prompt, field string, use inference.ToolUse, names ...string) error {
	for _, name := range names {
		if !HasTool(p, name) {
			return jsonio.Invalid(field, "there is no tool %.40q that this model can call", name)
		}
	}
	if use == inference.MustCall && len(p.Tools) == 0 {
		return jsonio.Invalid(field, "a call is required, but there is no tool that this model can call")
	}
	p.ToolUse, p.Callable = use, names
	return nil
}

// ForceTool makes the answer one call of the named tool.
func ForceTool(p *inference.Prompt, field, name string) error {
	p.SingleCall = true
	return ChooseTools(p, field, inference.MustCall, name)
}
