package openai

import (
	"testing"
	"time"
)

func TestEnergyIsSplitAtTheFirstToken(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	usage := powerLog{
		"rising": {{at(0), 10}, {at(2), 30}, {at(4), 30}},
		"steady": {{at(0), 5}, {at(4), 5}},
	}.usage(at(0), at(1), at(4))
	for key, want := range map[string]float64{
		"prefill_energy_joules": 15 + 5, "generation_energy_joules": 25 + 60 + 15, "total_avg_sys_power_watts": 30,
	} {
		if usage[key] != want {
			t.Errorf("%s is %v, want %v", key, usage[key], want)
		}
	}
}
