package runner

import (
	"time"

	osprocess "github.com/shirou/gopsutil/v4/process"

	"exo/core/input"
)

// sample reports the process's CPU activity and resident memory each second, until it exits.
func (r *runner) sample(p *process) {
	observed := osprocess.Process{Pid: int32(p.Pid())}
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-p.exited:
			return
		case <-ticks:
		}
		if memory, err := observed.MemoryInfo(); err == nil {
			r.residentBytes.Store(int64(memory.RSS))
		}
		if times, err := observed.Times(); err == nil {
			activity := uint64((times.User + times.System) * 1e6)
			// A process that is swapping takes page faults but no CPU time. Only Linux reports them.
			if faults, err := observed.PageFaults(); err == nil {
				activity += faults.MinorFaults + faults.MajorFaults
			}
			r.emit(input.RunnerSampled{Runner: r.id, Activity: activity})
		}
	}
}
