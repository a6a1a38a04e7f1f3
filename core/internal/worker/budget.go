package worker

import (
	"slices"

	"exo/core/cluster"
	"exo/core/effect"
)

// slackBytes is held back for each runner, in case it uses more working memory than was reserved.
const slackBytes = 256 << 20

// reconcileBudget tells a runner how much cache each rank may hold, unless that has hardly changed.
func (w *Worker) reconcileBudget(r *rank, state cluster.State) {
	budget := make([]int64, len(r.Assignment.Shards))
	for index, shard := range r.Assignment.Shards {
		budget[index] = shard.CacheBytes + w.burstBudget(shard, state)
	}
	near := func(is, was int64) bool { return max(is-was, was-is) <= was/16 }
	if !slices.EqualFunc(budget, r.budget, near) {
		r.budget = budget
		w.out.Emit(effect.Budget{Runner: r.runner, Bytes: budget})
	}
}

func (w *Worker) burstBudget(shard cluster.Shard, state cluster.State) int64 {
	peer, alive := w.peers.Alive(shard.Member)
	if !alive {
		return 0
	}
	return BurstBudget(shard, state, peer.Heartbeat.Memory, &peer.Status)
}

// BurstBudget is the unreserved memory that each shard on a node may use for KV cache. Placement still
// counts it as free, so it shrinks when another model is placed or another program grows.
func BurstBudget(shard cluster.Shard, state cluster.State, memory cluster.Memory, status *cluster.NodeStatus) int64 {
	var promised cluster.Reservations
	var shards int64
	reserve := func(reserved []cluster.Shard) {
		for i := range reserved {
			if reserved[i].Member == shard.Member {
				promised.Add(&reserved[i], slackBytes)
				shards++
			}
		}
	}
	for _, instance := range state.Instances {
		reserve(state.Reserved(instance))
	}
	for _, former := range status.Detached {
		if instance, _ := state.Instance(former.Instance); instance.Assignment == nil {
			reserve(former.Shards)
		}
	}
	spare, onGPU := memory.Unreserved(status.Profile.Llama, shard.Format, promised)
	return shard.Burstable(spare, onGPU) / max(shards, 1)
}
