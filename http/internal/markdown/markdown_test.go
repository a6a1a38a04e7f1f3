package markdown

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"
)

func TestAnswersAreFormatted(t *testing.T) {
	for text, want := range map[string]string{
		"**a**\nb":                      "<strong>a</strong><br>\nb",
		"|a|\n|-:|\n|1|":                `<td align="right">1</td>`,
		"```go\nreturn \"<\" // x":      `<span class="keyword">return</span> <span class="string">&#34;&lt;&#34;</span> <span class="comment">// x</span></code>`,
		"```nothing\n<b>\n```":          "<code>&lt;b&gt;</code>",
		"so $x_1$ and $y_2$":            "so <math><mrow><msub><mi>x</mi>",
		"\\[\na*b*c\n\\]":               `<math display="block"><mrow><mi>a</mi>`,
		"from $5 to $10, or $5-$10":     "from $5 to $10, or $5-$10",
		`\(\unknown<\)`:                 `<code>\(\unknown&lt;\)</code>`,
		"`$x$`":                         "<code>$x$</code>",
		"a <b>tag</b>":                  "a &lt;b&gt;tag&lt;/b&gt;",
		"<script>\nx\n</script>":        "&lt;script&gt;\nx\n&lt;/script&gt;",
		"![cat](https://example.com/c)": `<a href="https://example.com/c" target="_blank" rel="noopener noreferrer">cat</a>`,
		"[x](javascript:alert(1))":      "<a>x</a>",
		strings.Repeat("*a* ", 1<<16):   `<p class="plain">*a* *a*`,
		strings.Repeat(">", 1<<14):      `<p class="plain">&gt;&gt;`,
	} {
		if got := string(Render(text)); !strings.Contains(got, want) {
			t.Errorf("%.60q: got %.300s, want %s", text, got, want)
		}
	}
}

func TestFormulasAreFoundBeforeBlocksAndCells(t *testing.T) {
	formulas, tags := regexp.MustCompile(`<math.*?</math>`), regexp.MustCompile(`<[^>]*>`)
	for text, want := range map[string]string{
		"$$\na\n=\nb\n+ c\n- d\n$$":                   "<p>[a=b+c−d]</p>",
		"So \\[ a\n=\nb \\] holds":                    "<p>So [a=b] holds</p>",
		"$$\r\na\r\n\r\n    = b\r\n$$\r\n# c":         "<p>[a=b]</p><h1>c</h1>",
		"1. a\n   $$\n   b\n   - c\n   $$\n2. d":      "<li>a<br>[b−c]</li><li>d</li>",
		"> $$\n> a\n> = b\n> $$":                      "<blockquote><p>[a=b]</p>",
		"|a|b|\n|-|-|\n|$P(A|B)$|$\\|x\\|$|":          "<td>[P(A|B)]</td><td>[‖x‖]</td>",
		"|Net ($)|Tax ($)|\n|-|-|\n| $5 | 10$ |":      "<th>Tax ($)</th></tr></thead><tbody><tr><td>$5</td><td>10$</td>",
		`\[ a \\[4pt] b \]`:                           "<p>[ab]</p>",
		`the $n$th, $\$5$, \$x$ and $HOME/$USER`:      "the [n]th, [$5], $x$ and $HOME/$USER",
		"```\n$$\n```\n# a\n```\n$$\n```":             "</figure><h1>a</h1><figure",
		"`$$` and\n- `$$`":                            "<li><code>$$</code></li>",
		"It is $$ or so.\n\n# a\n\nThat is $$ again.": "<h1>a</h1>",
		"    $a|b$": "<code>$a|b$</code>",
	} {
		got := formulas.ReplaceAllStringFunc(string(Render(text)), func(math string) string { return "[" + tags.ReplaceAllString(math, "") + "]" })
		if got = strings.ReplaceAll(got, "\n", ""); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestShapesThatCostTheSquareOfTheirSizeArePlain(t *testing.T) {
	times := strings.Repeat
	for name, text := range map[string]string{
		"padded table":    times("|a", 300) + "\n" + times("|-", 300) + "\n" + times("a\n", 300),
		"quoted table":    ">" + times("|a", 300) + "\r\n>" + times("|-", 300) + "\r\n" + times(">a\r\n", 300),
		"repeated link":   "[a]: http://x/" + times("a", 20_000) + "\n\n" + times("[a] ", 2000),
		"nested lists":    times("- 1. ", 100) + "a",
		"unpaired stress": times("_a ", 8000) + times("a* ", 8000),
	} {
		if got := string(Render(text)); !strings.HasPrefix(got, `<p class="plain">`) {
			t.Errorf("%s: got %d bytes of %.60s", name, len(got), got)
		}
	}
}

func TestCodeStaysWholeWhenItsTimeRunsOut(t *testing.T) {
	code := "return " + strings.Repeat("a ", 16_000) // A minute for this lexer.
	began := time.Now()
	got := highlight(lexerOf()["java"], code, began.Add(50*time.Millisecond))
	if took := time.Since(began); took > 10*time.Second || textOf(got) != code {
		t.Errorf("got %.80s after %v", got, took)
	}
}

func FuzzHighlightingEndsAndKeepsTheText(f *testing.F) {
	f.Add("x = \"a\" # <b> /* 1 */ {[(\\ $'`@\r\n\té?%")
	f.Fuzz(func(t *testing.T, code string) {
		for language := range strings.FieldsSeq(languages) {
			if got := highlight(lexerOf()[language], code, time.Now().Add(highlightTimeout)); textOf(got) != code {
				t.Errorf("%s: got %q", language, got)
			}
		}
	})
}

func textOf(markup string) string {
	return html.UnescapeString(regexp.MustCompile(`</?span[^>]*>`).ReplaceAllString(markup, ""))
}

func FuzzNothingRunsOrLoads(f *testing.F) {
	for _, seed := range []string{
		`<img src=x onerror=alert(1)>`, `[a](JaVaScRiPt:x) <javascript:x> [b](&#106;avascript:x) [c](/state) ![d](data:image/png,x)`,
		"```\"><script>\nx\n```", `$\text{</math><script>}$ $$\left<\right>$$ $\begin{"onload=x}\end{"onload=x}$`, "[a](http://a\"onclick=x 'b\"')",
		"- [x] <svg/onload=x>\n\n<!-- x --><style>", "<a@b.c> www.example.com",
	} {
		f.Add(seed)
	}
	elements := strings.Fields(`p br hr em strong del a code pre figure figcaption span button blockquote ul ol li input table thead tbody
		tr th td h1 h2 h3 h4 h5 h6 math mrow mi mn mo mtext mspace mfrac msqrt mroot msub msup msubsup munder mover munderover mtable mtr mtd mphantom`)
	attributes := strings.Fields(`class href target rel align start type checked disabled tabindex data-action display stretchy
		mathvariant accent linethickness width lspace rspace`)
	f.Fuzz(func(t *testing.T, text string) {
		markup := string(Render(text))
		for tokens := html.NewTokenizer(strings.NewReader(markup)); tokens.Next() != html.ErrorToken; {
			token := tokens.Token()
			if token.Type != html.TextToken && !slices.Contains(elements, token.Data) {
				t.Fatalf("%s in %s", token, markup)
			}
			for _, a := range token.Attr {
				if !slices.Contains(attributes, a.Key) || (a.Key == "href" && !strings.HasPrefix(a.Val, "http") && !strings.HasPrefix(a.Val, "mailto:")) {
					t.Fatalf("%s in %s", token, markup)
				}
			}
		}
	})
}
