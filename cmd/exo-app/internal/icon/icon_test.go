package icon

import (
	"image/color"
	"math"
	"testing"

	"exo/cmd/exo-app/internal/menu"
)

// contrast is WCAG's ratio between a colour and a grey.
func contrast(c color.RGBA, grey uint8) float64 {
	linear := func(v uint8) float64 { return math.Pow((float64(v)/255+0.055)/1.055, 2.4) }
	a, b := 0.2126*linear(c.R)+0.7152*linear(c.G)+0.0722*linear(c.B)+0.05, linear(grey)+0.05
	return max(a, b) / min(a, b)
}

func TestStatusesDifferWithoutColourAndShowOnAnyPanel(t *testing.T) {
	templates := map[string]bool{}
	for status := range menu.NeedsAttention + 1 {
		template, _ := PNG(status)
		templates[string(template)] = true
	}
	if len(templates) != 4 {
		t.Errorf("there are %d outlines", len(templates))
	}
	for status, b := range badges {
		if light, dark := contrast(b.fill, 0xf4), contrast(b.fill, 0x30); light < 3 || dark < 3 {
			t.Errorf("the badge of status %d has a contrast of %.1f on light and %.1f on dark", status, light, dark)
		}
	}
}
