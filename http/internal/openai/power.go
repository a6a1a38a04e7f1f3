package openai

import (
	"maps"
	"slices"
	"time"

	"exo/core"
	"exo/core/cluster"
)

// A powerSample is the watts that a node drew at one time.
type powerSample struct {
	at    time.Time
	watts float64
}

// A powerLog has the samples of each node that measures its power, in order.
type powerLog map[cluster.NodeID][]powerSample

// logPower samples now, each second, and once more when stop is called.
func logPower(view func() core.View) (stop func() powerLog) {
	log, stopped := powerLog{}, make(chan struct{})
	log.sample(view())
	go func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				log.sample(view())
			case <-stopped:
				return
			}
		}
	}()
	return func() powerLog {
		stopped <- struct{}{}
		log.sample(view())
		return log
	}
}

func (log powerLog) sample(view core.View) {
	for _, node := range view.Members() {
		if node.Usage != nil && node.Usage.Milliwatts > 0 {
			log[node.Node] = append(log[node.Node], powerSample{time.Now(), float64(node.Usage.Milliwatts) / 1000})
		}
	}
}

// joules integrates power over an interval, interpolating linearly between samples.
func joules(samples []powerSample, from, to time.Time) (energy float64) {
	for i, next := range samples[1:] {
		last := samples[i]
		start, end := max(from.Sub(last.at), 0), min(to.Sub(last.at), next.at.Sub(last.at))
		if start < end {
			midway := (start + end).Seconds() / 2 / next.at.Sub(last.at).Seconds()
			energy += (last.watts + midway*(next.watts-last.watts)) * (end - start).Seconds()
		}
	}
	return energy
}

// usage reports a run's energy, split into prefill and decode at the first token.
func (log powerLog) usage(began, firstToken, ended time.Time) object {
	prefillTime, generationTime := firstToken.Sub(began).Seconds(), ended.Sub(firstToken).Seconds()
	watts := func(energy, seconds float64) float64 { return energy / max(seconds, 1e-9) }
	nodes, allPrefill, allGeneration := []object{}, 0.0, 0.0
	for _, id := range slices.Sorted(maps.Keys(log)) {
		prefill, generation := joules(log[id], began, firstToken), joules(log[id], firstToken, ended)
		allPrefill, allGeneration = allPrefill+prefill, allGeneration+generation
		nodes = append(nodes, object{
			"node_id": id, "samples": len(log[id]), "avg_sys_power": watts(prefill+generation, prefillTime+generationTime),
			"prefill_energy_joules": prefill, "prefill_avg_sys_power": watts(prefill, prefillTime),
			"generation_energy_joules": generation, "generation_avg_sys_power": watts(generation, generationTime),
		})
	}
	return object{
		"nodes": nodes, "elapsed_seconds": prefillTime + generationTime, "prefill_seconds": prefillTime, "generation_seconds": generationTime,
		"total_energy_joules": allPrefill + allGeneration, "total_avg_sys_power_watts": watts(allPrefill+allGeneration, prefillTime+generationTime),
		"prefill_energy_joules": allPrefill, "prefill_avg_sys_power_watts": watts(allPrefill, prefillTime),
		"generation_energy_joules": allGeneration, "generation_avg_sys_power_watts": watts(allGeneration, generationTime),
	}
}
