package dashboard

import (
	"fmt"
	"math"

	"exo/core/cluster"
	"exo/http/overview"
)

// The diagram's dimensions. Those inside a box are in the template.
const (
	boxWidth, boxHeight = 260, 116
	rowHeight, maxRows  = 34, 3
	labelSpace, margin  = 190, 12
	// In a larger cluster, only the links that carry a model get labels.
	labelAllUpTo = 3
)

type point struct{ X, Y float64 }

// A diagram is the cluster as boxes and lines. Its origin is the centre.
type diagram struct {
	ViewBox       string
	Width, Height float64
	Boxes         []box
	Cables        []cable
	Flows         []flow
}

type box struct {
	overview.Node
	point
	Width, Height float64
	Hue           string
	Master        bool
	Used          float64
	Rows          []row
	// More is how many shards have no row.
	More int
}

// A row is one shard in a box.
type row struct {
	segment
	Model string
	Y     int
	Ready bool
}

type cable struct {
	overview.Link
	A, B, Middle point
	Labelled     bool
}

// A flow is one hop of an instance's activations.
type flow struct {
	Path, Hue string
	Busy      bool
}

// Diagram puts the nodes on an ellipse. If upright is set, two nodes are stacked vertically.
func (s liveData) Diagram(upright bool) diagram {
	d, rows := diagram{Boxes: s.boxes()}, 0
	for _, b := range d.Boxes {
		rows = max(rows, len(b.Rows))
	}
	height, centres := float64(boxHeight+rows*rowHeight), map[cluster.NodeID]point{}
	for i, centre := range ellipse(len(d.Boxes), height, upright) {
		b := &d.Boxes[i]
		b.point, b.Width, b.Height = point{tenths(centre.X - boxWidth/2), tenths(centre.Y - height/2)}, boxWidth, height
		centres[b.ID] = centre
	}
	var left, top, right, bottom float64
	for _, b := range d.Boxes {
		left, top, right, bottom = min(left, b.X-margin), min(top, b.Y-margin), max(right, b.X+boxWidth+margin), max(bottom, b.Y+height+margin)
	}
	d.Width, d.Height = math.Ceil(right-left), math.Ceil(bottom-top)
	d.ViewBox = fmt.Sprintf("%.0f %.0f %.0f %.0f", left, top, d.Width, d.Height)

	carries := map[[2]cluster.NodeID]bool{}
	for index, instance := range s.Instances {
		for rank := 0; len(instance.Shards) > 1 && rank < len(instance.Shards); rank++ {
			from, to := instance.Shards[rank].Node, instance.Shards[(rank+1)%len(instance.Shards)].Node
			a, knowsFrom := centres[from]
			b, knowsTo := centres[to]
			if knowsFrom && knowsTo {
				carries[[2]cluster.NodeID{from, to}], carries[[2]cluster.NodeID{to, from}] = true, true
				d.Flows = append(d.Flows, flow{Path: arc(a, b, 80+16*float64(index%maxRows)), Hue: instanceHue(index), Busy: instance.Running > 0})
			}
		}
	}
	for _, link := range s.Links {
		a, b := centres[link.From], centres[link.To]
		d.Cables = append(d.Cables, cable{
			Link: link, A: a, B: b, Middle: point{tenths((a.X + b.X) / 2), tenths((a.Y + b.Y) / 2)},
			Labelled: len(s.Nodes) <= labelAllUpTo || carries[[2]cluster.NodeID{link.From, link.To}],
		})
	}
	return d
}

func (s liveData) boxes() []box {
	boxes := make([]box, len(s.Nodes))
	for i, node := range s.Nodes {
		b := box{Node: node, Hue: hue(i), Master: node.ID == s.Master}
		b.Used = tenths(100 * min(float64(node.MemoryUsedBytes)/float64(max(node.MemoryBytes, 1)), 1))
		for _, instance := range s.Instances {
			for _, part := range barOf(s.Cluster, instance) {
				if part.Node != node.ID {
					continue
				}
				if len(b.Rows) == maxRows {
					b.More++
					continue
				}
				b.Rows = append(b.Rows, row{part, overview.ShortName(instance.Model), boxHeight + len(b.Rows)*rowHeight, part.Phase.Ready()})
			}
		}
		boxes[i] = b
	}
	return boxes
}

// ellipse returns the centres of n boxes, far enough apart for a label between neighbours.
func ellipse(n int, height float64, upright bool) []point {
	centres := make([]point, n)
	if n == 1 {
		return centres
	}
	step, start := 2*math.Pi/float64(n), -math.Pi/2
	if n == 2 && !upright {
		start = math.Pi
	}
	// On a circle of this radius, neighbours are one unit apart.
	radius := 0.5 / math.Sin(step/2)
	if n > 2 {
		start, radius = start-step/2*float64(1-n%2), radius*1.05
	}
	for i := range centres {
		sin, cos := math.Sincos(start + step*float64(i))
		centres[i] = point{tenths(radius * (boxWidth + labelSpace) * cos), tenths(radius * (height + labelSpace*0.6) * sin)}
	}
	return centres
}

// arc bends to one side, so that the arcs for the two directions do not overlap.
func arc(from, to point, bend float64) string {
	dx, dy := to.X-from.X, to.Y-from.Y
	length := math.Hypot(dx, dy)
	// Labels are wider than they are high, so a vertical link needs more clearance.
	return fmt.Sprintf("M%g %g Q%g %g %g %g", from.X, from.Y,
		tenths((from.X+to.X)/2+2.4*bend*dy/length), tenths((from.Y+to.Y)/2-bend*dx/length), to.X, to.Y)
}
