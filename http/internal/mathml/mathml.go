// Package mathml converts the TeX that chat models write into MathML, which browsers render natively.
//
// TreeBlood, the Go library for this, prints the formulas that it fails on, and no answer may reach a log.
// It also sets inline styles, which the dashboard's content security policy forbids. Temml and KaTeX are
// JavaScript, which `go build` cannot fetch, and the dashboard loads nothing from the internet.
package mathml

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxDepth = 32

// FromTeX reports false if the formula is malformed, too deep, or has a command that is not known here.
func FromTeX(tex string, display bool) (markup string, ok bool) {
	p := parser{rest: tex, display: display}
	body, opening := p.table(""), "<math>"
	if display {
		opening = `<math display="block">`
	}
	return opening + body + "</math>", !p.failed && p.peek() == ""
}

type parser struct {
	rest    string
	display bool
	// font restyles letters.
	font   func(rune) rune
	depth  int
	failed bool
}

// peek returns the next command or character, and nothing at the end or after a failure.
func (p *parser) peek() string {
	if p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace); p.failed || p.rest == "" {
		return ""
	}
	_, size := utf8.DecodeRuneInString(p.rest)
	if p.rest[0] == '\\' {
		if size = len(p.rest) - len(strings.TrimLeftFunc(p.rest[1:], isASCIILetter)); size == 1 {
			_, escaped := utf8.DecodeRuneInString(p.rest[1:])
			size += escaped
		}
	}
	return p.rest[:size]
}

func (p *parser) next() string {
	token := p.peek()
	p.rest = p.rest[len(token):]
	return token
}

func (p *parser) accept(token string) bool { return p.peek() == token && p.next() != "" }

func (p *parser) expect(token string) { p.failed = !p.accept(token) }

// table reads rows of cells. One cell alone is not made a table.
func (p *parser) table(class string) string {
	var rows []string
	for {
		cells := []string{p.row()}
		for p.accept("&") {
			cells = append(cells, p.row())
		}
		if more := p.newRow(); !more && len(rows) == 0 && len(cells) == 1 {
			return cells[0]
		} else if rows = append(rows, "<mtr><mtd>"+strings.Join(cells, "</mtd><mtd>")+"</mtd></mtr>"); !more {
			return `<mtable class="` + class + `">` + strings.Join(rows, "") + "</mtable>"
		}
	}
}

// rowGap is the extra space that may follow a row, as in \\[4pt].
var rowGap = regexp.MustCompile(`^\*?\[ *-?[\d.]+ *[a-z]{2} *\]`)

func (p *parser) newRow() bool {
	found := p.accept(`\\`)
	if found {
		p.rest = p.rest[len(rowGap.FindString(p.rest)):]
	}
	return found
}

func (p *parser) row(closers ...string) string {
	var terms strings.Builder
	closers = append(closers, "", "}", "&", `\\`, `\right`, `\end`)
	for !slices.Contains(closers, p.peek()) {
		terms.WriteString(p.term())
	}
	return tag("mrow", terms.String())
}

// term parses an atom with its subscript and superscript.
func (p *parser) term() string {
	first, base := p.peek(), "<mrow></mrow>"
	if first != "^" && first != "_" {
		base = p.atom(true)
	}
	_ = p.accept(`\limits`) || p.accept(`\nolimits`)
	var below, above string
	for range 2 { // They come in either order.
		if below == "" && p.accept("_") {
			below = p.atom(false)
		} else if above == "" && p.accept("^") {
			above = p.atom(false)
		}
	}
	names := [...]string{"msub", "msup", "msubsup"}
	if first == `\overbrace` || first == `\underbrace` || (p.display && slices.Contains(stacked, strings.TrimPrefix(first, `\`))) {
		names = [...]string{"munder", "mover", "munderover"}
	}
	switch {
	case below != "" && above != "":
		return tag(names[2], base+below+above)
	case above != "":
		return tag(names[1], base+above)
	case below != "":
		return tag(names[0], base+below)
	}
	return base
}

// atom reads several digits as one number only outside an argument: \frac12 is a half.
func (p *parser) atom(wholeNumber bool) string {
	p.depth++
	defer func() { p.depth-- }()
	token := p.next()
	first, _ := utf8.DecodeRuneInString(token)
	switch {
	case token == "" || token == "}" || p.depth > maxDepth:
		p.failed = true
		return ""
	case token == "{":
		defer p.expect("}")
		return p.row()
	case first == '\\':
		return p.command(token[1:])
	case unicode.IsDigit(first):
		if wholeNumber {
			after := strings.TrimLeft(p.rest, "0123456789.")
			token, p.rest = token+p.rest[:len(p.rest)-len(after)], after
		}
		return tag("mn", token)
	case unicode.IsLetter(first) && p.font != nil:
		return `<mi mathvariant="normal">` + string(p.font(first)) + "</mi>"
	case unicode.IsLetter(first):
		return tag("mi", token)
	}
	return operator(typeset.Replace(token))
}

var typeset = strings.NewReplacer("-", "−", "'", "′", "*", "∗", "~", "\u00a0")

func (p *parser) command(name string) string {
	if markup, ok := symbol(name); ok {
		return markup
	}
	if mark, ok := accents[name]; ok {
		return `<mover accent="true">` + p.atom(false) + tag("mo", mark) + "</mover>"
	}
	if mark, ok := underMarks[name]; ok {
		return tag("munder", p.atom(false)+tag("mo", mark))
	}
	if font, ok := fonts[name]; ok {
		outer := p.font
		p.font = font
		defer func() { p.font = outer }()
		return p.atom(false)
	}
	switch name {
	case "frac", "dfrac", "tfrac", "cfrac":
		return tag("mfrac", p.atom(false)+p.atom(false))
	case "binom", "dbinom", "tbinom":
		return fenced("(", `<mfrac linethickness="0">`+p.atom(false)+p.atom(false)+"</mfrac>", ")")
	case "sqrt":
		if !p.accept("[") {
			return tag("msqrt", p.atom(false))
		}
		index := p.row("]")
		p.expect("]")
		return tag("mroot", p.atom(false)+index)
	case "boxed", "cancel":
		return `<mrow class="` + name + `">` + p.atom(false) + "</mrow>"
	case "phantom":
		return tag("mphantom", p.atom(false))
	case "text", "textbf", "textit", "textrm", "textsf", "texttt", "textnormal", "mbox":
		return p.text(p.braced())
	case "operatorname":
		p.accept("*")
		return function(html.EscapeString(unescape.Replace(p.braced())))
	case "pmod":
		return tag("mrow", space("0.44em")+operator("(")+function("mod")+p.atom(false)+operator(")"))
	case "tag":
		return tag("mrow", space("2em")+p.text("("+p.braced()+")"))
	case "not":
		return operator(p.fence() + "\u0338")
	case "overset", "stackrel":
		above := p.atom(false)
		return tag("mover", p.atom(false)+above)
	case "underset":
		below := p.atom(false)
		return tag("munder", p.atom(false)+below)
	case "xrightarrow", "xleftarrow":
		return tag("mover", tag("mo", operators[name[1:]])+p.atom(false))
	case "substack":
		p.expect("{")
		defer p.expect("}")
		return p.table("")
	case "hspace":
		p.braced()
		return space("1em")
	case "color", "textcolor", "label": // A page may set no styles, and has no references.
		p.braced()
		return "<mrow></mrow>"
	case "middle":
		return tag("mo", html.EscapeString(p.fence()))
	case "left":
		opening, body := p.fence(), p.row()
		p.expect(`\right`)
		return fenced(opening, body, p.fence())
	case "begin":
		return p.environment(p.braced())
	}
	p.failed = true
	return ""
}

func (p *parser) environment(name string) string {
	kind, known := environments[strings.TrimSuffix(name, "*")]
	if name == "array" {
		p.braced() // Skip the column spec: every column is centred.
	}
	body := p.table(kind.class)
	p.expect(`\end`)
	if p.braced() != name || !known {
		p.failed = true
	}
	return fenced(kind.open, body, kind.close)
}

// braced reads an argument as plain text.
func (p *parser) braced() string {
	p.expect("{")
	for i, depth := 0, 1; i < len(p.rest); i++ {
		switch p.rest[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				text := p.rest[:i]
				p.rest = p.rest[i+1:]
				return text
			}
		}
	}
	p.failed = true
	return ""
}

var (
	unescape = strings.NewReplacer(`\%`, "%", `\$`, "$", `\&`, "&", `\#`, "#", `\_`, "_", `\{`, "{", `\}`, "}",
		`\ `, "\u00a0", `\,`, "\u2009", "~", "\u00a0", " ", "\u00a0", "{", "", "}", "")
	// textThenMath matches the words before the first formula in a text, and that formula.
	textThenMath = regexp.MustCompile(`(?s)^((?:[^\\$]|\\.)*)\$([^$]+)\$`)
)

// text draws words, which may have formulas between them.
func (p *parser) text(words string) string {
	plain := func(words string) string { return tag("mtext", html.EscapeString(unescape.Replace(words))) }
	var parts strings.Builder
	for match := textThenMath.FindStringSubmatch(words); match != nil; match = textThenMath.FindStringSubmatch(words) {
		inner := parser{rest: match[2], depth: p.depth}
		parts.WriteString(plain(match[1]) + inner.row())
		p.failed = p.failed || inner.peek() != "" || inner.failed
		words = words[len(match[0]):]
	}
	if parts.Len() == 0 {
		return plain(words)
	}
	return tag("mrow", parts.String()+plain(words))
}

func (p *parser) fence() string {
	token := p.next()
	if name, isCommand := strings.CutPrefix(token, `\`); isCommand {
		return operators[name]
	}
	return strings.TrimPrefix(token, ".")
}

func fenced(opening, body, closing string) string {
	return tag("mrow", tag("mo", html.EscapeString(opening))+body+tag("mo", html.EscapeString(closing)))
}

// operator does not stretch: in TeX, brackets do so only after \left.
func operator(text string) string { return `<mo stretchy="false">` + html.EscapeString(text) + "</mo>" }

func function(name string) string { return `<mo lspace="0.1em" rspace="0.17em">` + name + "</mo>" }

func space(width string) string { return `<mspace width="` + width + `"></mspace>` }

func tag(name, body string) string { return "<" + name + ">" + body + "</" + name + ">" }

func isASCIILetter(r rune) bool { return r < utf8.RuneSelf && unicode.IsLetter(r) }
