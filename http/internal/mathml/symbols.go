package mathml

import (
	"slices"
	"strings"
)

var (
	letters = pairs(`alpha α beta β gamma γ delta δ epsilon ϵ varepsilon ε zeta ζ eta η theta θ vartheta ϑ iota ι kappa κ
		lambda λ mu μ nu ν xi ξ pi π rho ρ sigma σ tau τ upsilon υ phi ϕ varphi φ chi χ psi ψ omega ω ell ℓ hbar ℏ partial ∂
		varpi ϖ varrho ϱ varsigma ς imath ı jmath ȷ wp ℘`)
	uprights = pairs(`Gamma Γ Delta Δ Theta Θ Lambda Λ Xi Ξ Pi Π Sigma Σ Phi Φ Psi Ψ Omega Ω infty ∞ nabla ∇ emptyset ∅
		varnothing ∅ aleph ℵ angle ∠ triangle △ square □ Upsilon Υ Re ℜ Im ℑ bot ⊥ blacksquare ■ Box □ degree ° top ⊤ checkmark ✓ % % $ $ # # _ _`)
	operators = pairs(`times × cdot ⋅ div ÷ pm ± mp ∓ ast ∗ star ⋆ circ ∘ bullet ∙ oplus ⊕ otimes ⊗ odot ⊙ le ≤ leq ≤ ge ≥ geq ≥
		ne ≠ neq ≠ lt < gt > ll ≪ gg ≫ approx ≈ sim ∼ simeq ≃ cong ≅ equiv ≡ propto ∝ perp ⊥ parallel ∥ mid ∣ in ∈ notin ∉
		subset ⊂ subseteq ⊆ supset ⊃ supseteq ⊇ cup ∪ cap ∩ setminus ∖ forall ∀ exists ∃ neg ¬ land ∧ wedge ∧ lor ∨ vee ∨
		to → rightarrow → longrightarrow ⟶ leftarrow ← gets ← leftrightarrow ↔ Rightarrow ⇒ Leftarrow ⇐ Leftrightarrow ⇔
		implies ⟹ iff ⟺ mapsto ↦ therefore ∴ dots … ldots … cdots ⋯ vdots ⋮ ddots ⋱ prime ′ dagger † sum ∑ prod ∏ int ∫
		iint ∬ iiint ∭ oint ∮ bigcup ⋃ bigcap ⋂ langle ⟨ rangle ⟩ lfloor ⌊ rfloor ⌋ lceil ⌈ rceil ⌉ vert | lvert | rvert |
		Vert ‖ lVert ‖ rVert ‖ | ‖ { { } } & & lbrace { rbrace } lbrack [ rbrack ] backslash \ colon : coloneqq ≔ triangleq ≜
		leqslant ⩽ geqslant ⩾ prec ≺ succ ≻ preceq ⪯ succeq ⪰ nmid ∤ ni ∋ subsetneq ⊊ nexists ∄ lnot ¬ because ∵ vdash ⊢ models ⊨
		uparrow ↑ downarrow ↓ longleftarrow ⟵ Longrightarrow ⟹ Longleftarrow ⟸ Longleftrightarrow ⟺ impliedby ⟸ longmapsto ⟼
		hookrightarrow ↪ rightleftharpoons ⇌ bigoplus ⨁ bigotimes ⨂ bigvee ⋁ bigwedge ⋀ coprod ∐ diamond ⋄`)
	accents    = pairs(`hat ^ widehat ^ bar ¯ overline ¯ vec → tilde ~ widetilde ~ dot ˙ ddot ¨ check ˇ overrightarrow → overbrace ⏞`)
	underMarks = pairs(`underline _ underbrace ⏟`)
	spaces     = map[string]string{",": "0.17em", ":": "0.22em", ";": "0.28em", " ": "0.33em", "quad": "1em", "qquad": "2em"}

	functions = strings.Fields(`sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh exp log ln lg det dim gcd ker deg arg
		mod bmod lim max min sup inf Pr coth sech hom liminf limsup argmax argmin`)
	// stacked commands have their limits above and below in display mode.
	stacked = strings.Fields(`sum prod bigcup bigcap bigoplus bigotimes lim max min sup inf liminf limsup argmax argmin`)
	// ignored commands only adjust sizes and spacing.
	ignored = strings.Fields(`! displaystyle textstyle big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr scriptstyle hline nonumber notag
		mathop mathrel mathbin`)
)

var environments = map[string]struct{ open, close, class string }{
	"matrix": {}, "array": {}, "equation": {}, "gather": {}, "gathered": {}, "smallmatrix": {}, "multline": {},
	"pmatrix": {open: "(", close: ")"}, "bmatrix": {open: "[", close: "]"},
	"Bmatrix": {open: "{", close: "}"}, "vmatrix": {open: "|", close: "|"}, "Vmatrix": {open: "‖", close: "‖"},
	"dcases": {open: "{", class: "cases"}, "cases": {open: "{", class: "cases"},
	"align": {class: "aligned"}, "aligned": {class: "aligned"}, "split": {class: "aligned"},
}

// Browsers ignore mathvariant, so a font is a range of Unicode.
var fonts = map[string]func(rune) rune{
	"mathrm": alphabet('A', ""), "mathsf": alphabet('𝖠', ""), "mathtt": alphabet('𝙰', ""), "mathit": alphabet('𝐴', "hℎ"),
	"mathbf": alphabet('𝐀', ""), "boldsymbol": alphabet('𝑨', ""), "mathbb": alphabet('𝔸', "CℂHℍNℕPℙQℚRℝZℤ"),
	"mathcal": alphabet('𝒜', "BℬEℰFℱHℋIℐLℒMℳRℛeℯgℊoℴ"), "mathscr": alphabet('𝒜', "BℬEℰFℱHℋIℐLℒMℳRℛeℯgℊoℴ"),
	"mathfrak": alphabet('𝔄', "CℭHℌIℑRℜZℨ"), "bm": alphabet('𝑨', ""),
}

// alphabet maps letters to the Unicode range that starts at the given capital A. Exceptions are pairs of a
// letter and its replacement.
func alphabet(capitalA rune, exceptions string) func(rune) rune {
	images := []rune(exceptions)
	return func(r rune) rune {
		switch i := slices.Index(images, r); {
		case capitalA == 'A' || !isASCIILetter(r):
			return r
		case i >= 0:
			return images[i+1]
		case r >= 'a':
			return capitalA + 26 + r - 'a'
		}
		return capitalA + r - 'A'
	}
}

// symbol returns the markup of a command that takes no argument.
func symbol(name string) (string, bool) {
	switch {
	case letters[name] != "":
		return tag("mi", letters[name]), true
	case uprights[name] != "":
		return `<mi mathvariant="normal">` + uprights[name] + "</mi>", true
	case operators[name] != "":
		return operator(operators[name]), true
	case spaces[name] != "":
		return space(spaces[name]), true
	case slices.Contains(functions, name):
		return function(strings.TrimPrefix(name, "b")), true
	}
	return "<mrow></mrow>", slices.Contains(ignored, name)
}

func pairs(list string) map[string]string {
	table := map[string]string{}
	for pair := range slices.Chunk(strings.Fields(list), 2) {
		table[pair[0]] = pair[1]
	}
	return table
}
