// Package icon draws exo's logo with a badge for each status. The badges differ in shape as well as in colour,
// and every colour is a mid-tone, which shows on a light panel and on a dark one.
package icon

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math"

	"exo/cmd/exo-app/internal/menu"
)

// Shapes are on the logo's grid. The panel smooths their edges as it scales them down, because the tray library
// garbles the colour of pixels that are partly transparent.
const (
	grid = 24
	size = 4 * grid
)

// The badge is in the corner that the logo leaves free.
const badgeX, badgeY, badgeRadius = 17.8, 6.2, 6.2

var (
	white = color.RGBA{0xff, 0xff, 0xff, 0xff}
	bars  = []color.RGBA{{0x0e, 0x9f, 0x8e, 0xff}, {0x5b, 0x7c, 0xfa, 0xff}, {0xe0, 0x8a, 0x1e, 0xff}}
)

// A badge is a disc with a glyph, whose origin is the disc's centre.
type badge struct {
	fill  color.RGBA
	glyph func(x, y float64) bool
}

var badges = map[menu.Status]badge{
	menu.Working:        {color.RGBA{0x1f, 0x9d, 0x4d, 0xff}, play},
	menu.Recovering:     {color.RGBA{0xcf, 0x72, 0x00, 0xff}, hourglass},
	menu.NeedsAttention: {color.RGBA{0xe5, 0x37, 0x3d, 0xff}, exclamation},
}

func play(x, y float64) bool { return x > -2.2 && math.Abs(y) < (4-x)*0.58 }

func hourglass(x, y float64) bool { return math.Abs(y) < 3.7 && math.Abs(x) < 0.3+0.75*math.Abs(y) }

func exclamation(x, y float64) bool {
	return inLine(y, x, -3.2, -0.2, 1.15) || math.Hypot(x, y-3.2) < 1.25
}

// inLine reports whether a point is on a stroke with round ends, along the first axis.
func inLine(along, across, from, to, radius float64) bool {
	return math.Hypot(along-min(max(along, from), to), across) < radius
}

func colourAt(status menu.Status, x, y float64) color.RGBA {
	b, badged := badges[status]
	switch distance := math.Hypot(x-badgeX, y-badgeY); {
	case badged && b.glyph(x-badgeX, y-badgeY):
		return white
	case badged && distance < badgeRadius:
		return b.fill
	case badged && distance < badgeRadius+1:
		return color.RGBA{}
	}
	for i, fill := range bars {
		left := 4.5 + 3.5*float64(i)
		if inLine(x, y-5.5-6.5*float64(i), left, left+8, 2.5) {
			return fill
		}
	}
	return color.RGBA{}
}

// Draw returns the icon in colour.
func Draw(status menu.Status) *image.RGBA {
	img := image.NewRGBA(image.Rect(0, 0, size, size))
	for y := range size {
		for x := range size {
			img.SetRGBA(x, y, colourAt(status, (float64(x)+0.5)*grid/size, (float64(y)+0.5)*grid/size))
		}
	}
	return img
}

// PNG returns the icon as a template, of which macOS uses only the outline, and in colour.
func PNG(status menu.Status) (template, coloured []byte) {
	img := Draw(status)
	mask := image.NewRGBA(img.Rect)
	for y := range size {
		for x := range size {
			if c := img.RGBAAt(x, y); c != white {
				mask.SetRGBA(x, y, color.RGBA{A: c.A})
			}
		}
	}
	return encode(mask), encode(img)
}

func encode(img image.Image) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, img) // A buffer cannot fail.
	return file.Bytes()
}
