// Package figures summarises measurements, and shows them beside their targets.
package figures

import (
	"fmt"
	"slices"
	"strings"
)

// Times is the unit of a ratio.
const Times = "×"

// Median returns the middle of some samples, of which there must be at least one.
func Median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A Target is what a figure should reach. The zero value is for a figure that is only shown.
type Target struct {
	Relation string
	Limit    float64
}

const under, atMost, atLeast = "under", "at most", "at least"

// Under is met by less than limit.
func Under(limit float64) Target { return Target{under, limit} }

// AtMost is met by limit or less.
func AtMost(limit float64) Target { return Target{atMost, limit} }

// AtLeast is met by limit or more.
func AtLeast(limit float64) Target { return Target{atLeast, limit} }

func (t Target) isSet() bool { return t != Target{} }

func (t Target) metBy(value float64) bool {
	switch t.Relation {
	case under:
		return value < t.Limit
	case atMost:
		return value <= t.Limit
	default:
		return value >= t.Limit
	}
}

// A Figure is one thing that is measured, once in each run.
type Figure struct {
	Name, Unit string
	// Target is what must hold, and Aim what is hoped for.
	Target, Aim Target `json:",omitzero"`
}

// Format writes a value with the figure's unit.
func (f Figure) Format(value float64) string {
	return strings.TrimSpace(number(value) + " " + f.Unit)
}

// number keeps three significant digits, without going over to an exponent.
func number(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
