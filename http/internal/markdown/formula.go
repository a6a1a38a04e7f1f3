package markdown

import (
	"bytes"
	"html"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"exo/http/internal/mathml"
)

const maxFormula = 4096

var kindFormula = ast.NewNodeKind("Formula")

// A formula is TeX between a pair of delimiters.
type formula struct {
	ast.BaseInline
	delimiters
	tex string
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

type formulaParser struct{}

func (formulaParser) Trigger() []byte { return []byte{'$', '\\'} }

func (formulaParser) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, _ := block.PeekLine()
	for _, d := range allDelimiters {
		if !bytes.HasPrefix(line, []byte(d.open)) {
			continue
		}
		row, position := block.Position()
		block.Advance(len(d.open))
		if tex, ok := d.read(block); ok {
			return &formula{delimiters: d, tex: tex}
		}
		block.SetPosition(row, position)
		break
	}
	return nil
}

// read goes up to the closing delimiter. Only a displayed formula may span lines.
func (d delimiters) read(block text.Reader) (string, bool) {
	var tex []byte
	for line, _ := block.PeekLine(); line != nil && len(tex) < maxFormula; line, _ = block.PeekLine() {
		line = line[:min(len(line), maxFormula)]
		if before, after, found := bytes.Cut(line, []byte(d.close)); found {
			block.Advance(len(before) + len(d.close))
			tex = append(tex, before...)
			return string(tex), len(bytes.TrimSpace(tex)) > 0 && (d.close != "$" || !isMoney(tex, after))
		}
		if !d.display {
			break
		}
		tex = append(tex, line...)
		block.AdvanceLine()
	}
	return "", false
}

// isMoney tells "$5 or $10" and "$5-$10" from "$x$".
func isMoney(between, after []byte) bool {
	return util.IsSpace(between[0]) || util.IsSpace(between[len(between)-1]) || (len(after) > 0 && util.IsAlphaNumeric(after[0]))
}
