package hardware

import (
	"cmp"
	"encoding/json"
	"errors"
	"os/exec"

	"exo/core/cluster"
)

// macmonCommand is nil if no path is given and the program is not installed.
func macmonCommand(path string) []string {
	onPath, _ := exec.LookPath("macmon")
	brewed, _ := exec.LookPath("/opt/homebrew/bin/macmon") // A service's PATH leaves this out.
	if path = cmp.Or(path, onPath, brewed); path == "" {
		return nil
	}
	return []string{path, "pipe", "--interval", "1000"}
}

func parseMacmon(line string) (cluster.Usage, error) {
	var sample struct {
		// Each usage is a frequency and a ratio.
		GPU         [2]float64 `json:"gpu_usage"`
		Performance [2]float64 `json:"pcpu_usage"`
		Efficiency  [2]float64 `json:"ecpu_usage"`
		Watts       *float64   `json:"sys_power"`
		Temp        struct {
			GPU float64 `json:"gpu_temp_avg"`
		} `json:"temp"`
	}
	if err := json.Unmarshal([]byte(line), &sample); err != nil {
		return cluster.Usage{}, err
	}
	if sample.Watts == nil {
		return cluster.Usage{}, errors.New("its output has no sys_power")
	}
	return cluster.Usage{
		GPUUsage: milli(sample.GPU[1]), PerformanceCPUUsage: milli(sample.Performance[1]), EfficiencyCPUUsage: milli(sample.Efficiency[1]),
		MilliCelsius: milli(sample.Temp.GPU), Milliwatts: milli(*sample.Watts),
	}, nil
}

func milli(value float64) int { return int(value*1000 + 0.5) }
