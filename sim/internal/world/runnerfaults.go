package world

import (
	"fmt"
	"slices"
	"time"

	"exo/core/input"
)

const reaping = 50 * time.Millisecond

// Kill ends the process with the given status.
func (r *Runner) Kill(status string) {
	r.tell("ENDS: " + status)
	r.die()
	// Reaping a process can take longer than its neighbours need to miss it.
	r.node.after(reaping, func(*process) { r.say(input.RunnerExited{Runner: r.Runner, Status: status}) })
}

// Freeze stops the process for good, as SIGSTOP does.
func (r *Runner) Freeze() {
	r.tell("FREEZES")
	r.frozen = true
}

// Silence stops the runner's heartbeats, or lets them go on, while it keeps using the CPU.
func (r *Runner) Silence(silenced bool) { r.silenced = silenced }

// Wedge leaves all ranks waiting for each other in different collectives, with their heartbeats going.
func (r *Runner) Wedge() {
	r.tell("WEDGES ITS RING")
	r.ring.wedged = true
}

// AbortRing has the ring give up as older MLX does: it says so, and hangs alive.
func (r *Runner) AbortRing(errno int) {
	r.Wedge()
	r.Print(slices.Repeat([]string{fmt.Sprintf("[ring] Receiving from socket 51 failed with errno %d", errno)}, 10)...)
	r.Print("[ring] Too many send/recv errors. Aborting...")
}

// Print writes lines to the runner's standard error.
func (r *Runner) Print(lines ...string) {
	for _, line := range lines {
		r.say(input.RunnerLogged{Runner: r.Runner, Line: line})
	}
}
