// Package mono is the core's notion of time: a monotonic count that the host supplies.
package mono

import (
	"math"
	"time"
)

// Time is the time since some fixed moment. It means nothing on another node.
type Time time.Duration

// Never is later than every other Time.
const Never = Time(math.MaxInt64)

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns how long after u t is.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }
