package markdown

import (
	"html"
	"html/template"
	"strings"
	"sync"
	"time"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
)

const (
	maxHighlighted = 32 << 10
	maxLanguage    = 32
	// highlightTimeout bounds lexers that backtrack. The rest of the code is then left uncoloured.
	highlightTimeout = time.Second
)

// languages are those that are highlighted. Some of the library's rarer lexers loop for ever on text
// that they do not expect, and cannot be interrupted.
const languages = `bash batchfile c c# c++ clojure cmake console css dart diff docker elixir erlang fish fortran go graphql groovy haskell
	hcl html ini java javascript json julia kotlin lua makefile matlab nginx nix objective-c ocaml perl php powershell protobuf
	python r react ruby rust scala scss sql swift terraform tex toml typescript xml yaml zig`

// lexerOf maps aliases and file extensions to lexers. The library's own look-up takes milliseconds.
var lexerOf = sync.OnceValue(func() map[string]chroma.Lexer {
	byName := map[string]chroma.Lexer{}
	for language := range strings.FieldsSeq(languages) {
		lexer := lexers.Get(language)
		for _, pattern := range lexer.Config().Filenames {
			if ending := strings.TrimPrefix(pattern, "*."); byName[ending] == nil {
				byName[ending] = lexer
			}
		}
		for _, alias := range lexer.Config().Aliases {
			byName[alias] = lexer
		}
		byName[language] = lexer
	}
	return byName
})

// Code returns a block of code with a button that copies it. An unknown language is not highlighted.
func Code(language, code string) template.HTML {
	return template.HTML(codeBlock(language, code, time.Now().Add(highlightTimeout)))
}

func codeBlock(language, code string, deadline time.Time) string {
	if len(language) > maxLanguage {
		language = ""
	}
	return `<figure class="code"><figcaption><span>` + html.EscapeString(language) +
		`</span><button type="button" class="quiet" data-action="copy-code">Copy</button></figcaption><pre tabindex="0"><code>` +
		highlight(lexerOf()[strings.ToLower(language)], strings.TrimSuffix(code, "\n"), deadline) + "</code></pre></figure>"
}

func highlight(lexer chroma.Lexer, code string, deadline time.Time) string {
	if lexer == nil || len(code) > maxHighlighted || time.Now().After(deadline) {
		return html.EscapeString(code)
	}
	next, err := lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, code)
	if err != nil {
		return html.EscapeString(code)
	}
	var out strings.Builder
	open := ""
	turnTo := func(class string) {
		if class != open && open != "" {
			out.WriteString("</span>")
		}
		if class != open && class != "" {
			out.WriteString(`<span class="` + class + `">`)
		}
		open = class
	}
	for token := next(); token != chroma.EOF && time.Now().Before(deadline); token = next() {
		if len(token.Value) > len(code) { // Some lexers add a newline.
			token.Value = code
		}
		rest, follows := strings.CutPrefix(code, token.Value)
		if !follows {
			break
		}
		turnTo(classOf(token.Type))
		out.WriteString(html.EscapeString(token.Value))
		code = rest
	}
	turnTo("")
	return out.String() + html.EscapeString(code)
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
