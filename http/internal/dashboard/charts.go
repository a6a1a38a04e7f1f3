package dashboard

import (
	"fmt"
	"math"
	"strings"

	"exo/core/cluster"
	"exo/http/overview"
)

// A chart's coordinates run from 0 to 100 on both axes. The page scales it.
type chart struct {
	Title, Top string
	Lines      []line
}

type line struct {
	Name, Hue, Latest string
	// Points is for an SVG polyline, and Area for the polygon beneath it.
	Points, Area string
}

// Speed returns an instance's current tokens a second.
func (s liveData) Speed(id cluster.InstanceID) float64 {
	return speedAt(s.Samples, len(s.Samples)-1, id)
}

func (s liveData) Charts() []chart {
	var fastest float64
	for _, instance := range s.Instances {
		for i := range s.Samples {
			fastest = max(fastest, speedAt(s.Samples, i, instance.ID))
		}
	}
	top := roundUp(max(fastest, 10))
	speeds, memory := chart{Title: "Speed", Top: speed(top)}, chart{Title: "Memory in use", Top: "100%"}
	for index, instance := range s.Instances {
		l := s.plot(func(i int) (float64, bool) { return speedAt(s.Samples, i, instance.ID) / top, true })
		l.Name, l.Hue, l.Latest = overview.ShortName(instance.Model), instanceHue(index), speed(s.Speed(instance.ID))
		speeds.Lines = append(speeds.Lines, l)
	}
	for index, node := range s.Nodes {
		l := s.plot(func(i int) (float64, bool) {
			share, present := s.Samples[i].memory[node.ID]
			return share, present
		})
		l.Name, l.Hue, l.Latest = node.Name, hue(index), overview.Size(node.MemoryUsedBytes)
		memory.Lines = append(memory.Lines, l)
	}
	return []chart{speeds, memory}
}

// plot takes each sample's height, from 0 to 1. The latest is at the right edge.
func (s liveData) plot(height func(sample int) (float64, bool)) line {
	var points []string
	var first, last float64
	for i := range s.Samples {
		if y, ok := height(i); ok {
			last = tenths(100 * float64(keptSamples-len(s.Samples)+i) / (keptSamples - 1))
			if points = append(points, fmt.Sprintf("%g,%g", last, tenths(100-100*y))); len(points) == 1 {
				first = last
			}
		}
	}
	joined := strings.Join(points, " ")
	return line{Points: joined, Area: fmt.Sprintf("%g,100 %s %g,100", first, joined, last)}
}

// roundUp returns 1, 2 or 5 times a power of ten.
func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, step := range []float64{1, 2, 5} {
		if step*power >= x {
			return step * power
		}
	}
	return 10 * power
}
