package dashboard

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"text/template"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/access"
	"exo/http/internal/jsonio"
	"exo/http/overview"
)

// A snippet configures one program to use the cluster. Code starts as the name of its template.
type snippet struct{ Name, Where, Language, Code string }

var allSnippets = []snippet{
	{"curl", "In a shell.", "sh", "curl"},
	{"OpenAI SDK", "After pip install openai.", "python", "openai"},
	{"Anthropic SDK", "After pip install anthropic.", "python", "anthropic"},
	{"Ollama SDK", "After pip install ollama.", "python", "ollama"},
	{"LangChain with OpenAI", "After pip install langchain-openai. Without the last two options it sends OpenAI's token ids, and a long chunk is an error.", "python", "langchain-openai"},
	{"LangChain with Ollama", "After pip install langchain-ollama.", "python", "langchain-ollama"},
	{"Claude Code", `Run "exo launch claude", or this in a shell. It needs a model that calls tools well, and a long context.`, "sh", "claude"},
	{"Codex", `Run "exo launch codex", or put this in ~/.codex/config.toml.`, "toml", "codex"},
	{"OpenCode", `Run "exo launch opencode", or put this in opencode.json, in your project or in ~/.config/opencode.`, "json", "opencode"},
	{"Open WebUI", "In a shell, after pip install open-webui. Inside Docker, use host.docker.internal for localhost, and an API key.", "sh", "webui"},
	{"Pi", "In ~/.pi/agent/models.json.", "json", "pi"},
	{"OpenClaw", "In ~/.openclaw/openclaw.json.", "json", "openclaw"},
	{"n8n", "Create an OpenAI credential with these fields, and use it in an OpenAI Chat Model node.", "", "n8n"},
	{"Firefox", "Set these in about:config, and its sidebar asks this dashboard's chat.", "", "firefox"},
}

var snippetTemplates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"sh": overview.ShellWord,
		// A JSON string is also valid in Python and TOML.
		"str": func(text string) string { return string(jsonio.Marshal(text)) },
	}).ParseFS(files, "templates/snippets.txt"))
})

// integrations is the data for the snippets. They read the API key from a variable, so it never ends up in
// a file.
type integrations struct {
	Base, Model string
	// Embedder is an embedding model that is on a disk, or else a small one to download.
	Embedder string
	Context  int
	Keyed    bool
	Models   []cluster.ModelID
	Snippets []snippet
}

func (d *Dashboard) integrations(r *http.Request) (integrations, error) {
	// Behind a proxy only the browser knows the address that works.
	origin, err := url.Parse(r.URL.Query().Get("origin"))
	if err != nil || origin.Host == "" {
		return integrations{}, jsonio.Invalid("origin", "must be the page's own, such as http://localhost:52415")
	}
	page := integrations{Base: origin.Scheme + "://" + origin.Host, Model: "MODEL", Context: 32768, Keyed: access.CallerOf(r.Context()).ID != ""}
	view := d.cluster.Node.View()
	choices := d.modelChoices(view, func(o modelChoice) bool { return o.Can("text") && (o.Downloaded || o.State != "") })
	if len(choices) > 0 {
		asked := slices.IndexFunc(choices, func(o modelChoice) bool { return string(o.ID()) == r.URL.Query().Get("model") })
		if asked < 0 {
			asked = max(slices.IndexFunc(choices, func(o modelChoice) bool { return o.State == core.Ready }), 0)
		}
		page.Model, page.Context = string(choices[asked].ID()), cmp.Or(choices[asked].Card.ContextLength, page.Context)
		for _, loaded := range view.Loaded() { // Agents compact their history by this limit, so use the loaded instance's.
			if loaded.Card.Model == choices[asked].ID() {
				page.Context = cmp.Or(loaded.Card.ContextLength, page.Context)
			}
		}
	}
	page.Embedder = "sentence-transformers/all-MiniLM-L6-v2"
	if embedders := d.modelChoices(view, func(o modelChoice) bool { return o.Can("embedding") && (o.Downloaded || o.State != "") }); len(embedders) > 0 {
		page.Embedder = string(embedders[max(slices.IndexFunc(embedders, func(o modelChoice) bool { return o.State == core.Ready }), 0)].ID())
	}
	for _, o := range choices {
		page.Models = append(page.Models, o.ID())
	}
	for _, s := range allSnippets {
		var code strings.Builder
		if err := snippetTemplates().ExecuteTemplate(&code, s.Code, page); err != nil {
			return page, err
		}
		s.Code = strings.TrimSpace(code.String())
		page.Snippets = append(page.Snippets, s)
	}
	return page, nil
}

// Output is a limit on output tokens, for programs that require one.
func (i integrations) Output() int { return min(i.Context/4, 32768) }
