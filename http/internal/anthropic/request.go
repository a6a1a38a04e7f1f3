package anthropic

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/prompt"
	"exo/http/internal/relay"
)

var fields = map[string]string{"schema": "output_config.format", "stop": "stop_sequences"}

// request lists every field that could change the answer, so that none is silently ignored.
type request struct {
	Model         string          `json:"model"`
	System        json.RawMessage `json:"system"`
	Messages      json.RawMessage `json:"messages"`
	Stream        bool            `json:"stream"`
	MaxTokens     *int            `json:"max_tokens"`
	StopSequences json.RawMessage `json:"stop_sequences"`
	prompt.Sampling

	Tools      json.RawMessage `json:"tools"`
	ToolChoice struct {
		Type                   string `json:"type"`
		Name                   string `json:"name"`
		DisableParallelToolUse bool   `json:"disable_parallel_tool_use"`
	} `json:"tool_choice"`
	Thinking struct {
		Type         string `json:"type"`
		BudgetTokens *int   `json:"budget_tokens"`
		Display      string `json:"display"`
	} `json:"thinking"`
	OutputConfig struct {
		Effort string  `json:"effort"`
		Format *format `json:"format"`
	} `json:"output_config"`
	// OutputFormat is the beta API's name for OutputConfig.Format.
	OutputFormat *format `json:"output_format"`

	Container  json.RawMessage `json:"container"`
	MCPServers json.RawMessage `json:"mcp_servers"`
	Thread     struct {
		Type string `json:"type"`
	} `json:"thread"`
}

type format struct {
	Type   string          `json:"type"`
	Schema json.RawMessage `json:"schema"`
}

type tool struct {
	Type          string          `json:"type"`
	Name          string          `json:"name"`
	Description   string          `json:"description"`
	InputSchema   json.RawMessage `json:"input_schema"`
	InputExamples json.RawMessage `json:"input_examples"`
	Strict        bool            `json:"strict"`
	DeferLoading  bool            `json:"defer_loading"`
}

func (r *request) translate() (relay.Request, error) {
	p := prompt.New()
	c := &conversation{prompt: &p, referenced: map[string]bool{r.ToolChoice.Name: true}, removed: map[string]bool{}}
	limit := r.MaxTokens
	if limit != nil && *limit == 0 {
		limit = new(1) // Only to fill the prefix cache. The reply leaves that token out.
	}
	if err := cmp.Or(
		jsonio.Unsupported("container", r.Container),
		jsonio.Unsupported("mcp_servers", r.MCPServers),
		r.checkThread(),
		jsonio.Required("messages", r.Messages),
		jsonio.Each(r.Messages, "messages", prompt.MaxMessages, c.add),
		prompt.CheckMessages(&p, "messages"),
		c.setSystem(r.System),
		r.Apply(&p),
		prompt.SetCount(&p.MaxTokens, "max_tokens", limit),
		prompt.SetStop(&p, "stop_sequences", r.StopSequences),
		r.applyThinking(&p, cmp.Or(c.effort, r.OutputConfig.Effort)),
		r.addTools(&p, c),
		r.chooseTools(&p),
		r.applyFormat(&p),
	); err != nil {
		return relay.Request{}, err
	}
	request := relay.NewRequest(r.Model, p)
	request.Fields = fields
	return request, nil
}

// checkThread accepts only a thread's first turn, which has the whole conversation. Threads are not stored,
// so later turns get thread_not_found, which makes the SDKs resend everything.
func (r *request) checkThread() error {
	if r.Thread.Type == "continue" {
		return &jsonio.Problem{Status: http.StatusNotFound, Code: threadNotFound, Message: "thread: none is kept here; send the whole conversation"}
	}
	return jsonio.OneOf("thread.type", cmp.Or(r.Thread.Type, "create"), "create", "continue")
}

// applyThinking leaves thinking off unless it is requested, as Anthropic does.
func (r *request) applyThinking(p *inference.Prompt, effort string) error {
	kind := cmp.Or(r.Thinking.Type, "disabled")
	on := kind != "disabled"
	err := cmp.Or(
		jsonio.OneOf("thinking.type", kind, "enabled", "adaptive", "between_tools", "disabled"),
		prompt.SetThinking(p, &on, "output_config.effort", effort),
	)
	if on && err == nil {
		return prompt.SetCount(&p.ThinkingBudget, "thinking.budget_tokens", r.Thinking.BudgetTokens)
	}
	return err
}

// addTools skips Anthropic's built-in tools, which have no schema. A deferred tool is left out until a
// search finds it, unless that search is Anthropic's hosted one, which cannot run here.
func (r *request) addTools(p *inference.Prompt, c *conversation) error {
	hostedSearch := false
	if err := jsonio.Each(r.Tools, "tools", prompt.MaxTools, func(_ string, t tool) error {
		hostedSearch = hostedSearch || strings.HasPrefix(t.Type, "tool_search_tool")
		return nil
	}); err != nil {
		return err
	}
	add := func(field string, t tool) error {
		if cmp.Or(t.Type, "custom") != "custom" || c.removed[t.Name] || (t.DeferLoading && !hostedSearch && !c.referenced[t.Name]) {
			return nil
		}
		if !jsonio.IsNull(t.InputSchema) {
			if _, err := prompt.ReadSchema(field+".input_schema", t.InputSchema); err != nil {
				return err
			}
		}
		if !jsonio.IsNull(t.InputExamples) {
			t.Description += "\nExamples of its input: " + prompt.Compact(t.InputExamples)
		}
		return prompt.AddTool(p, field, prompt.Function{Name: t.Name, Description: t.Description, Parameters: t.InputSchema, Strict: t.Strict})
	}
	if err := jsonio.Each(r.Tools, "tools", prompt.MaxTools, add); err != nil {
		return err
	}
	for _, t := range c.defined { // A later definition replaces an earlier one.
		p.Tools = slices.DeleteFunc(p.Tools, func(earlier inference.Tool) bool { return earlier.Name == t.Name })
		if err := add("messages.tool.definition", t); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) chooseTools(p *inference.Prompt) error {
	const field = "tool_choice"
	p.SingleCall = r.ToolChoice.DisableParallelToolUse
	switch r.ToolChoice.Type {
	case "tool":
		return prompt.ForceTool(p, field, r.ToolChoice.Name)
	case "any":
		return prompt.ChooseTools(p, field, inference.MustCall)
	case "none":
		return prompt.ChooseTools(p, field, inference.MustNotCall)
	}
	return jsonio.OneOf(field+".type", cmp.Or(r.ToolChoice.Type, "auto"), "auto", "any", "tool", "none")
}

func (r *request) applyFormat(p *inference.Prompt) error {
	field, f := "output_config.format", r.OutputConfig.Format
	if f == nil {
		field, f = "output_format", r.OutputFormat
	}
	if f == nil {
		return nil
	}
	return cmp.Or(jsonio.OneOf(field+".type", f.Type, "json_schema"), prompt.SetSchema(p, field+".schema", f.Schema))
}
