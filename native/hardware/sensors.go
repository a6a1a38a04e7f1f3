package hardware

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// temperatureDrivers are the names of Linux's drivers for a processor's temperature.
var temperatureDrivers = []string{"coretemp", "k10temp", "cpu_thermal"}

// sensors are the CPU's temperature and energy counters on Linux. Most kernels show energy only to root.
type sensors struct {
	root        fs.FS
	temperature string
	// microjoules has each energy counter's file, and its value at readAt.
	microjoules map[string]int64
	readAt      time.Time
}

func findSensors(root fs.FS) *sensors {
	s := &sensors{root: root, microjoules: map[string]int64{}}
	monitors, _ := fs.Glob(root, "sys/class/hwmon/*")
	for _, dir := range monitors {
		if slices.Contains(temperatureDrivers, readText(root, path.Join(dir, "name"))) {
			s.temperature = path.Join(dir, "temp1_input")
		}
	}
	zones, _ := fs.Glob(root, "sys/class/powercap/intel-rapl:*") // AMD's have this name too.
	for _, dir := range zones {
		if counter := path.Join(dir, "energy_uj"); strings.HasPrefix(readText(root, path.Join(dir, "name")), "package") && readText(root, counter) != "" {
			s.microjoules[counter] = 0
		}
	}
	return s
}

func (s *sensors) milliCelsius() int { return int(number(readText(s.root, s.temperature))) }

// milliwatts returns the mean since the last call, and zero from the first.
func (s *sensors) milliwatts(now time.Time) int {
	var used int64
	for counter, was := range s.microjoules {
		is := number(readText(s.root, counter))
		if s.microjoules[counter] = is; is < was {
			is += number(readText(s.root, path.Join(path.Dir(counter), "max_energy_range_uj")))
		}
		used += is - was
	}
	last := s.readAt
	if s.readAt = now; last.IsZero() {
		return 0
	}
	return int(max(used, 0) / max(now.Sub(last).Milliseconds(), 1))
}
