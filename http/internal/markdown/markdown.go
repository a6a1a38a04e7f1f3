// Package markdown turns a model's answer into HTML that can run nothing and load nothing.
//
// HTML in the text stays text, an image becomes a link, and no element has a style of its own, which
// the dashboard's content security policy would refuse.
package markdown

import (
	"html"
	"html/template"
	"net/url"
	"slices"
	"time"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
)

var converter = goldmark.New(
	goldmark.WithExtensions(
		extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
		extension.Strikethrough, extension.Linkify, extension.TaskList),
	goldmark.WithParserOptions(parser.WithInlineParsers(util.Prioritized(formulaParser{}, 50))),
	goldmark.WithRendererOptions(goldmarkhtml.WithHardWraps(), renderer.WithNodeRenderers(util.Prioritized(safeRenderer{}, 100))),
)

// Render formats Markdown, or shows it as plain text if it exceeds the limits.
func Render(answer string) template.HTML {
	if source := []byte(answer); withinLimits(answer) {
		var out boundedMarkup
		document := parseWithFormulas(converter.Parser(), source)
		document.OwnerDocument().AddMeta(deadlineKey, time.Now().Add(highlightTimeout))
		if converter.Renderer().Render(&out, source, document) == nil {
			return template.HTML(out.markup.String())
		}
	}
	return template.HTML(`<p class="plain">` + html.EscapeString(answer) + "</p>")
}

// deadlineKey holds the highlighting deadline that a document's code blocks share.
const deadlineKey = "deadline"

// safeRenderer replaces the renderers of the nodes that could run or load something.
type safeRenderer struct{}

func (safeRenderer) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	r.Register(ast.KindRawHTML, leaf(func(source []byte, n ast.Node) string {
		return html.EscapeString(string(n.(*ast.RawHTML).Segments.Value(source)))
	}))
	r.Register(ast.KindHTMLBlock, leaf(func(source []byte, n ast.Node) string {
		lines := n.Lines().Value(source)
		if block := n.(*ast.HTMLBlock); block.HasClosure() {
			lines = append(lines, block.ClosureLine.Value(source)...)
		}
		return `<p class="plain">` + html.EscapeString(string(lines)) + "</p>"
	}))
	r.Register(ast.KindFencedCodeBlock, leaf(func(source []byte, n ast.Node) string {
		deadline := n.OwnerDocument().Meta()[deadlineKey].(time.Time)
		return codeBlock(string(n.(*ast.FencedCodeBlock).Language(source)), string(n.Lines().Value(source)), deadline)
	}))
	r.Register(ast.KindCodeBlock, leaf(func(source []byte, n ast.Node) string {
		return string(Code("", string(n.Lines().Value(source))))
	}))
	r.Register(ast.KindAutoLink, leaf(func(source []byte, n ast.Node) string {
		link := n.(*ast.AutoLink)
		return anchor(link.URL(source)) + html.EscapeString(string(link.Label(source))) + "</a>"
	}))
	r.Register(ast.KindLink, around(func(n ast.Node) []byte { return n.(*ast.Link).Destination }))
	r.Register(ast.KindImage, around(func(n ast.Node) []byte { return n.(*ast.Image).Destination }))
	r.Register(kindFormula, leaf(func(_ []byte, n ast.Node) string { return n.(*formula).mathML() }))
}

func leaf(render func(source []byte, n ast.Node) string) renderer.NodeRendererFunc {
	return func(w util.BufWriter, source []byte, n ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		_, err := w.WriteString(render(source, n))
		return ast.WalkSkipChildren, err
	}
}

func around(destination func(ast.Node) []byte) renderer.NodeRendererFunc {
	return func(w util.BufWriter, _ []byte, n ast.Node, entering bool) (ast.WalkStatus, error) {
		tag := "</a>"
		if entering {
			tag = anchor(util.URLEscape(destination(n), true))
		}
		_, err := w.WriteString(tag)
		return ast.WalkContinue, err
	}
}

// anchor opens a link. Only http, https and mailto URLs get an href.
func anchor(destination []byte) string {
	target, err := url.Parse(string(destination))
	if err != nil || !slices.Contains([]string{"http", "https", "mailto"}, target.Scheme) {
		return "<a>"
	}
	return `<a href="` + html.EscapeString(target.String()) + `" target="_blank" rel="noopener noreferrer">`
}
