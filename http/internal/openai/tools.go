package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
)

// The client-side tool types that any model can call.
const (
	functionTool = "function"
	customTool   = "custom"
	searchTool   = "tool_search"
)

// A custom tool takes free text. Models know only functions, so it becomes one with this parameter.
const customParameters = `{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`

type toolRequest struct {
	Tools             json.RawMessage `json:"tools"`
	ToolChoice        json.RawMessage `json:"tool_choice"`
	ParallelToolCalls *bool           `json:"parallel_tool_calls"`
}

// A tool's definition is flat in Responses, and nested under its type in Chat Completions. Both routes
// accept both.
type tool struct {
	Type string `json:"type"`
	definition
	Function *definition `json:"function"`
	Custom   *definition `json:"custom"`
	// Execution says who runs a tool search. Tools are a namespace's members.
	Execution string          `json:"execution"`
	Tools     json.RawMessage `json:"tools"`
	Namespace string          `json:"namespace"`
}

type definition struct {
	prompt.Function
	Format struct {
		grammar
		Grammar grammar `json:"grammar"`
	} `json:"format"`
}

type grammar struct {
	Syntax     string `json:"syntax"`
	Definition string `json:"definition"`
}

// unwrap returns a tool's definition, and the field that has it.
func (t tool) unwrap(field string) (definition, string) {
	switch {
	case t.Function != nil:
		return *t.Function, field + ".function"
	case t.Custom != nil:
		return *t.Custom, field + ".custom"
	}
	return t.definition, field
}

// An origin is the client's type and name for a tool that the model sees as a function.
type origin struct {
	Kind      string `cbor:"1,keyasint"`
	Namespace string `cbor:"2,keyasint,omitempty"`
	Name      string `cbor:"3,keyasint"`
}

// A toolSet adds a request's tools to its prompt, and remembers their origins.
type toolSet struct {
	prompt  *inference.Prompt
	origins map[string]origin
}

func newToolSet(p *inference.Prompt) *toolSet { return &toolSet{p, map[string]origin{}} }

func flatName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "__" + name
}

// add flattens namespaces, and skips OpenAI's hosted and built-in tools.
func (b *toolSet) add(field, namespace string, data []byte) error {
	return jsonio.Each(data, field, prompt.MaxTools, func(field string, t tool) error {
		d, field := t.unwrap(field)
		kind := cmp.Or(t.Type, functionTool)
		switch {
		case kind == "namespace" && namespace == "" && d.Name != "":
			return b.add(field+".tools", d.Name, t.Tools)
		case kind == "namespace":
			return jsonio.Invalid(field, "a namespace must have a name, and cannot be inside another")
		case kind == customTool:
			d.Parameters = []byte(customParameters)
			if g := cmp.Or(d.Format.grammar, d.Format.Grammar); g.Definition != "" {
				d.Description = strings.TrimSpace(fmt.Sprintf("%s\nThe input follows this %s grammar:\n%s", d.Description, g.Syntax, g.Definition))
			}
		case kind == searchTool && t.Execution == "client":
			d.Name = searchTool
		case kind != functionTool:
			return nil
		}
		from := origin{kind, namespace, d.Name}
		if d.Name = flatName(namespace, d.Name); b.origins[d.Name] == from {
			return nil // A tool search can find a tool that the model has already.
		}
		b.origins[d.Name] = from
		return prompt.AddTool(b.prompt, field, d.Function)
	})
}

var toolUses = map[string]inference.ToolUse{"auto": inference.MayCall, "none": inference.MustNotCall, "required": inference.MustCall}

type allowedTools struct {
	Mode  string          `json:"mode"`
	Tools json.RawMessage `json:"tools"`
}

func (b *toolSet) choose(r toolRequest) error {
	const field = "tool_choice"
	b.prompt.SingleCall = !*cmp.Or(r.ParallelToolCalls, new(true))
	if mode, ok := jsonio.AsString(r.ToolChoice); ok || jsonio.IsNull(r.ToolChoice) {
		mode = cmp.Or(mode, "auto")
		return cmp.Or(jsonio.OneOf(field, mode, "auto", "none", "required"), prompt.ChooseTools(b.prompt, field, toolUses[mode]))
	}
	var named tool
	var list struct {
		allowedTools
		Nested *allowedTools `json:"allowed_tools"`
	}
	if err := cmp.Or(jsonio.Decode(r.ToolChoice, field, &named), jsonio.Decode(r.ToolChoice, field, &list)); err != nil {
		return err
	}
	if named.Type == "allowed_tools" {
		return b.allow(field, *cmp.Or(list.Nested, &list.allowedTools))
	}
	return prompt.ForceTool(b.prompt, field, cmp.Or(named.reference(), named.Type))
}

// reference returns the function name that a tool choice refers to, or "" for a hosted tool.
func (t tool) reference() string {
	d, _ := t.unwrap("")
	return flatName(t.Namespace, d.Name)
}

func (b *toolSet) allow(field string, allowed allowedTools) error {
	var names []string
	if err := cmp.Or(
		jsonio.OneOf(field+".mode", allowed.Mode, "auto", "required"),
		jsonio.Each(allowed.Tools, field+".tools", prompt.MaxTools, func(_ string, t tool) error {
			if name := t.reference(); name != "" && t.Type != "mcp" {
				names = append(names, name)
			}
			return nil
		}),
	); err != nil {
		return err
	}
	switch {
	case len(names) > 0:
		return prompt.ChooseTools(b.prompt, field, toolUses[allowed.Mode], names...)
	case allowed.Mode == "required":
		return jsonio.Invalid(field, "a call is required, but no tool that this model can call is allowed")
	}
	return prompt.ChooseTools(b.prompt, field, inference.MustNotCall)
}

func customArguments(input string) string { return string(jsonio.Marshal(object{"input": input})) }

// customInput undoes customArguments. If the model wrote something else, the client gets all of it.
func customInput(written string) string {
	var arguments struct{ Input *string }
	if json.Unmarshal([]byte(written), &arguments) != nil || arguments.Input == nil {
		return written
	}
	return *arguments.Input
}
