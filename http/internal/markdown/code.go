package markdown

import (
	"html"
	"html/template"
	"strings"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
)

const (
	maxHighlighted = 32 << 10
	maxLanguage    = 32
)

// Code returns a block of code with a button that copies it. An unknown language is not highlighted.
func Code(language, code string) template.HTML {
	if len(language) > maxLanguage {
		language = ""
	}
	return template.HTML(`<figure class="code"><figcaption><span>` + html.EscapeString(language) +
		`</span><button type="button" class="quiet" data-action="copy-code">Copy</button></figcaption><pre tabindex="0"><code>` +
		highlight(language, strings.TrimSuffix(code, "\n")) + "</code></pre></figure>")
}

func highlight(language, code string) string {
	if language == "" || len(code) > maxHighlighted {
		return html.EscapeString(code)
	}
	lexer := lexers.Get(language)
	if lexer == nil {
		return html.EscapeString(code)
	}
	tokens, err := chroma.Tokenise(chroma.Coalesce(lexer), nil, code)
	if err != nil {
		return html.EscapeString(code)
	}
	var out strings.Builder
	for i, token := range tokens {
		if i == len(tokens)-1 {
			token.Value = strings.TrimSuffix(token.Value, "\n") // Some lexers add one.
		}
		if class := classOf(token.Type); class != "" {
			out.WriteString(`<span class="` + class + `">` + html.EscapeString(token.Value) + "</span>")
		} else {
			out.WriteString(html.EscapeString(token.Value))
		}
	}
	return out.String()
}

// classOf folds the lexers' many types into the five that the style sheet colours.
func classOf(t chroma.TokenType) string {
	switch {
	case t.InCategory(chroma.Comment):
		return "comment"
	case t.InCategory(chroma.Keyword), t == chroma.OperatorWord, t == chroma.GenericDeleted:
		return "keyword"
	case t.InSubCategory(chroma.LiteralString), t == chroma.GenericInserted:
		return "string"
	case t.InCategory(chroma.Literal):
		return "number"
	case t == chroma.NameFunction, t == chroma.NameClass, t == chroma.NameBuiltin, t == chroma.NameTag, t == chroma.NameVariable:
		return "name"
	}
	return ""
}
