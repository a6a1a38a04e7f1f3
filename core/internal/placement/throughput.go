package placement

import (
	"time"

	"exo/core/cluster"
)

// fullBatch is how many sequences a runner decodes in one step, unless its node is told otherwise.
const fullBatch = 8

// batchCost returns the cost of multiplying a batch by some weights on node i, as the bytes that the node
// could read in that time.
func (s *search) batchCost(i int, weights, rows int64) int64 {
	return weights + weights*(rows-1)/s.overheads(i).rowsPerRead
}

// layersCost is batchCost for some layers. The rows may each choose other experts.
func (s *search) layersCost(i, from, to int, rows int64) int64 {
	read := s.readBefore(to) - s.readBefore(from)
	return max(s.batchCost(i, read, rows), min(rows*read, s.weights[to]-s.weights[from]))
}

// stageTimes returns how long each stage works on a full batch. Rank 0 also runs the head.
func (s *search) stageTimes(ranks []int, shards []cluster.Shard) []time.Duration {
	times := make([]time.Duration, len(ranks))
	for rank, i := range ranks {
		from, to := shards[rank].StartLayer, shards[rank].EndLayer
		times[rank] = s.work(i, s.layersCost(i, from, to, fullBatch), to-from)
	}
	times[0] += s.work(ranks[0], s.batchCost(ranks[0], s.headBytes(), fullBatch), 0)
	return times
}

// batchInterval returns the time between full batches, with one in flight for each stage. The slowest stage
// or link sets it, unless network latency leaves every stage idle part of the time.
func (s *search) batchInterval(ranks []int, shards []cluster.Shard) time.Duration {
	if s.slowest == 0 {
		return 0
	}
	var slowest, work, travel time.Duration
	for rank, stage := range s.stageTimes(ranks, shards) {
		slowest, work = max(slowest, stage), work+stage
		if from, to := ranks[rank], ranks[(rank+1)%len(ranks)]; from != to {
			path := s.path(from, to)
			sending := cluster.TimeFor(fullBatch*s.hiddenBytes(), path.BytesPerSecond)
			slowest, travel = max(slowest, sending), travel+s.overheads(from).hop+path.Latency+sending
		}
	}
	if len(ranks) > 1 && s.shareAMachine(ranks) {
		slowest = max(slowest, work)
	}
	return max(slowest, (work+travel)/time.Duration(len(ranks)))
}
