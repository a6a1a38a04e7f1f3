package mathml

import (
	"regexp"
	"runtime"
	"strings"
	"testing"
)

func TestFormulas(t *testing.T) {
	noise := regexp.MustCompile(`</?(math|mrow)[^>]*>| (stretchy|mathvariant|class|lspace|rspace)="[^"]*"`)
	for tex, want := range map[string]string{
		`x^2 - 10.5`:            `<msup><mi>x</mi><mn>2</mn></msup><mo>−</mo><mn>10.5</mn>`,
		`\frac12`:               `<mfrac><mn>1</mn><mn>2</mn></mfrac>`,
		`\sqrt[3]{\pi}`:         `<mroot><mi>π</mi><mn>3</mn></mroot>`,
		`\sum^n_i`:              `<munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover>`,
		`\mathbb{RA}x`:          `<mi>ℝ</mi><mi>𝔸</mi><mi>x</mi>`,
		`\left\{ a \right.`:     `<mo>{</mo><mi>a</mi><mo></mo>`,
		`\text{<b> if}`:         "<mtext>&lt;b&gt;\u00a0if</mtext>",
		`a<b \ln x`:             `<mi>a</mi><mo>&lt;</mo><mi>b</mi><mo>ln</mo><mi>x</mi>`,
		`\text{50\% {of} \$}`:   "<mtext>50%\u00a0of\u00a0$</mtext>",
		`\text{a$x$b}`:          `<mtext>a</mtext><mi>x</mi><mtext>b</mtext>`,
		`a \pmod n`:             `<mi>a</mi><mspace width="0.44em"></mspace><mo>(</mo><mo>mod</mo><mi>n</mi><mo>)</mo>`,
		`a\\[4pt]b\\[c]`:        `<mtable><mtr><mtd><mi>a</mi></mtd></mtr><mtr><mtd><mi>b</mi></mtd></mtr><mtr><mtd><mo>[</mo><mi>c</mi><mo>]</mo></mtd></mtr></mtable>`,
		`\underbrace{a}_n`:      `<munder><munder><mi>a</mi><mo>⏟</mo></munder><mi>n</mi></munder>`,
		`\overset{?}{=}\not\in`: "<mover><mo>=</mo><mo>?</mo></mover><mo>∈\u0338</mo>",
		`\operatorname*{<a}`:    `<mo>&lt;a</mo>`,
		`\begin{pmatrix}1&2\\3&4\end{pmatrix}`: `<mo>(</mo><mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr>` +
			`<mtr><mtd><mn>3</mn></mtd><mtd><mn>4</mn></mtd></mtr></mtable><mo>)</mo>`,
	} {
		if markup, ok := FromTeX(tex, true); !ok || noise.ReplaceAllString(markup, "") != want {
			t.Errorf("%s: got %s, %v", tex, markup, ok)
		}
	}
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	for _, tex := range []string{
		`\frac{1}`, `{x`, `x}`, `x^`, `\`, `\href{a}{b}`, `\left( x`, `\begin{matrix}1\end{cases}`, `\begin{x"y}1\end{x"y}`, `\text{x`, `\text{$\frac1$}`,
		strings.Repeat("{", 100) + strings.Repeat("}", 100), strings.Repeat(`\sqrt[`, 1000),
	} {
		if markup, ok := FromTeX(tex, false); ok {
			t.Errorf("%.40s: got %s", tex, markup)
		}
	}
}

func TestWorkIsInProportionToAFormulasSize(t *testing.T) {
	for _, tex := range []string{`\text{` + strings.Repeat("$a$", 1300) + "}", strings.Repeat("+", 4000), strings.Repeat(`a&b\\`, 800)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, ok := FromTeX(tex, true)
		runtime.ReadMemStats(&after)
		// The bound leaves room for the race detector, under which a regexp allocates anew for many matches.
		if each := int(after.TotalAlloc-before.TotalAlloc) / len(tex); !ok || each > 5000 {
			t.Errorf("%.20s: %d bytes were allocated for each of its own, %t", tex, each, ok)
		}
	}
}
