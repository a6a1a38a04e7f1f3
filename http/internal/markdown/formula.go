package markdown

import (
	"bytes"
	"html"
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"exo/http/internal/mathml"
)

// Markdown cuts a text into blocks and table cells before it looks for inline syntax, and so do goldmark's math
// extensions. A line of a formula that is "=" would make a heading. So formulas are found first, and the parser
// reads a copy in which each is one line without a bar.

const maxFormula = 4096

var (
	kindFormula = ast.NewNodeKind("Formula")
	// formulasKey holds a document's formulas, by offset.
	formulasKey = parser.NewContextKey()
)

// A formula is TeX between a pair of delimiters.
type formula struct {
	ast.BaseInline
	delimiters
	tex string
	// size counts the bytes of the source, delimiters included.
	size int
}

type delimiters struct {
	open, close string
	display     bool
}

var allDelimiters = []delimiters{{"$$", "$$", true}, {`\[`, `\]`, true}, {`\(`, `\)`, false}, {"$", "$", false}}

func (*formula) Kind() ast.NodeKind { return kindFormula }

func (f *formula) Dump(source []byte, level int) { ast.DumpHelper(f, source, level, nil, nil) }

// mathML falls back on the source, which a reader can still make sense of.
func (f *formula) mathML() string {
	if markup, ok := mathml.FromTeX(f.tex, f.display); ok {
		return markup
	}
	return "<code>" + html.EscapeString(f.open+f.tex+f.close) + "</code>"
}

// parseWithFormulas returns a document whose offsets hold for source.
func parseWithFormulas(p parser.Parser, source []byte) ast.Node {
	document := p.Parse(text.NewReader(source))
	formulas, masked := map[int]*formula{}, bytes.Clone(source)
	for _, prose := range outsideCode(document, len(source)) {
		for at := prose.Start; at < prose.Stop; at++ {
			if f := formulaAt(source[:prose.Stop], at); f != nil {
				formulas[at] = f
				at += copy(masked[at:], mask.Replace(string(source[at:at+f.size]))) - 1
			} else if source[at] == '\\' || bytes.HasPrefix(source[at:], []byte("$$")) {
				at++
			}
		}
	}
	if len(formulas) == 0 {
		return document
	}
	context := parser.NewContext()
	context.Set(formulasKey, formulas)
	return p.Parse(text.NewReader(masked), parser.WithContext(context))
}

var mask = strings.NewReplacer("\n", " ", "\r", " ", "|", "!")

// outsideCode returns the parts of a document between its fenced blocks and code spans. Indented lines do not count as
// code, since those of a formula may look like it.
func outsideCode(document ast.Node, size int) (parts []text.Segment) {
	from := 0
	skip := func(code text.Segment) {
		if code.Start >= from {
			parts, from = append(parts, text.NewSegment(from, code.Start)), code.Stop
		}
	}
	_ = ast.Walk(document, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if span, isText := n.(*ast.Text); entering && isText && n.Parent().Kind() == ast.KindCodeSpan {
			skip(span.Segment)
		} else if entering && n.Kind() == ast.KindFencedCodeBlock {
			for i := range n.Lines().Len() {
				skip(n.Lines().At(i))
			}
		}
		return ast.WalkContinue, nil
	})
	return append(parts, text.NewSegment(from, size))
}

var (
	blankLine = regexp.MustCompile(`\n[ \t>]*\r?\n`)
	quoteMark = regexp.MustCompile(`\n(?: *>)+`)
)

// formulaAt returns the formula that begins at an offset, or nil.
func formulaAt(source []byte, at int) *formula {
	for _, d := range allDelimiters {
		rest, opens := bytes.CutPrefix(source[at:], []byte(d.open))
		if !opens {
			continue
		}
		tex, after, closed := d.cut(rest)
		if !closed || len(bytes.TrimSpace(tex)) == 0 || (d.open == "$" && isMoney(tex, after)) {
			return nil
		}
		// Only an opener that ends its line may reach across paragraphs.
		if firstLine, _, _ := bytes.Cut(tex, []byte("\n")); len(bytes.TrimSpace(firstLine)) > 0 && blankLine.Match(tex) {
			return nil
		}
		size := len(d.open) + len(tex) + len(d.close)
		if quoteMark.Match(tex) && isQuoted(source, at) {
			tex = quoteMark.ReplaceAll(tex, []byte("\n"))
		}
		return &formula{delimiters: d, tex: string(tex), size: size}
	}
	return nil
}

func isQuoted(source []byte, at int) bool {
	line := source[bytes.LastIndexByte(source[:at], '\n')+1:]
	return bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte(">"))
}

// cut splits a text at the closing delimiter. Only a displayed formula may span lines.
func (d delimiters) cut(rest []byte) (tex, after []byte, closed bool) {
	for i := 0; i < min(len(rest), maxFormula) && (d.display || rest[i] != '\n'); i++ {
		if after, closed = bytes.CutPrefix(rest[i:], []byte(d.close)); closed {
			return rest[:i], after, true
		} else if bytes.HasPrefix(rest[i:], []byte(d.open)) {
			break
		} else if rest[i] == '\\' {
			i++
		}
	}
	return nil, nil, false
}

var (
	// notTeX matches what lies between the dollars of "$5 or $10", "Net ($) | Tax ($)" and "$5 | 10$".
	notTeX = regexp.MustCompile(`^[\s)\]]|\s$|^[\d.,]+ *\|`)
	suffix = regexp.MustCompile(`^(?:st|nd|rd|th|s)\b`)
)

// isMoney tells "$5-$10" and "$HOME/$USER" from "$x$" and "the $n$th".
func isMoney(between, after []byte) bool {
	return notTeX.Match(between) || (len(after) > 0 && util.IsAlphaNumeric(after[0]) && !suffix.Match(after))
}

type formulaParser struct{}

func (formulaParser) Trigger() []byte { return []byte{'$', '\\'} }

func (formulaParser) Parse(_ ast.Node, block text.Reader, context parser.Context) ast.Node {
	formulas, _ := context.Get(formulasKey).(map[int]*formula)
	line, position := block.PeekLine()
	f := formulas[position.Start]
	if f == nil || f.size > len(line) {
		return nil
	}
	block.Advance(f.size)
	return f
}
